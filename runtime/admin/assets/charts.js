import { html, show, swatch } from "./dom.js";
import { clock, count, number, seconds } from "./format.js";

const height = 150;
const font = "11px system-ui, sans-serif";
const dashed = { dash: [5, 4], width: 1.5 };

// Canvases know nothing of CSS, so colours are looked up at each drawing.
const colour = (name) => () => getComputedStyle(document.documentElement).getPropertyValue(`--${name}`);
const dark = matchMedia("(prefers-color-scheme: dark)");

const axis = (format, more) => ({
  font, stroke: colour("faint"), gap: 4, size: 52, space: 28, ticks: { show: false }, grid: { stroke: colour("grid"), width: 1 },
  values: (_, ticks) => ticks.map((tick) => (tick === null ? "" : format(tick))), ...more,
});
const timeOfDay = (unix) => clock(unix * 1000);
const timeAxis = () => axis(timeOfDay, { size: 24, space: 80, grid: { show: false } });
const fromZero = { range: (_, __, most) => [0, most > 0 ? most * 1.1 : 1] };
const decades = (_, __, least, most) => Array.from({ length: 20 }, (_, i) => 10 ** (i - 9)).filter((x) => x >= least * 0.99 && x <= most * 1.01);
const everyTick = (_, ticks) => ticks;

// A Chart has a title, and a legend that reads off the values under the pointer.
class Chart {
  // Each of lines is a uPlot series, with the name of its colour and a format.
  constructor(title, formatX, lines, options) {
    Object.assign(this, { title, formatX, lines, options });
    this.caption = html("figcaption");
    this.canvas = html("div", {
      class: "plot", tabindex: 0, role: "application", "aria-label": `${title}. The arrow keys read its values.`,
      onkeydown: (event) => this.step(event), onfocus: () => this.pointAt(Infinity), onblur: () => this.pointAt(),
    });
    this.root = html("figure", {}, this.caption, this.canvas);
    this.resizer = new ResizeObserver(() => this.canvas.clientWidth && this.plot?.setSize({ width: this.canvas.clientWidth, height }));
    this.resizer.observe(this.canvas);
    this.repaint = () => this.plot?.redraw(false, true);
    dark.addEventListener("change", this.repaint);
  }

  draw(data, ifEmpty) {
    this.data = data;
    this.canvas.dataset.empty = data.slice(1).some((values) => values.some((value) => value !== null)) ? "" : ifEmpty;
    this.plot ??= new uPlot({
      width: this.canvas.clientWidth, height, padding: [8, 26, 0, 0], legend: { show: false },
      cursor: { y: false, drag: { x: false }, points: { show: false } },
      series: [{}, ...this.lines.map((line) => ({ width: 2, points: { show: false }, stroke: colour(line.colour), ...line }))],
      hooks: { setCursor: [() => this.label()] }, ...this.options,
    }, data, this.canvas);
    this.plot.setData(data);
    if (this.keyedX === undefined) this.label();
    else this.pointAt(data[0].findIndex((x) => x >= this.keyedX));
  }

  step(event) {
    const by = { ArrowLeft: -1, ArrowRight: 1, PageUp: -10, PageDown: 10, Home: -Infinity, End: Infinity }[event.key];
    if (!by || !this.data) return;
    event.preventDefault();
    this.pointAt(this.data[0].indexOf(this.keyedX) + by);
  }

  // pointAt puts the cursor at the nearest place that there is, or with none takes it away.
  pointAt(place) {
    const xs = this.data?.[0] ?? [];
    this.keyedX = place === undefined ? undefined : xs[Math.min(Math.max(place, 0), xs.length - 1)];
    this.caption.ariaLive = this.keyedX === undefined ? "off" : "polite";
    this.plot?.setCursor({ left: this.keyedX === undefined ? -10 : this.plot.valToPos(this.keyedX, "x"), top: 10 });
  }

  label() {
    const at = this.keyedX === undefined ? this.plot?.cursor.idx ?? -1 : this.data[0].indexOf(this.keyedX);
    const x = this.data[0][at];
    show(this.caption, html("h3", {}, x === undefined ? this.title : this.formatX(x)), this.lines.map((line, i) => {
      const values = this.data[i + 1];
      return values.some((value) => value !== null) &&
        html("span", {}, swatch(`var(--${line.colour})`), line.label, values[at] != null && html("b", {}, ` ${line.format(values[at])}`));
    }));
  }

  destroy() {
    dark.removeEventListener("change", this.repaint);
    this.resizer.disconnect();
    this.plot?.destroy();
  }
}

// CostChart lays the recent delays under the cost curve.
export class CostChart extends Chart {
  constructor() {
    const bars = { width: 0, scale: "count", format: count, paths: uPlot.paths.bars({ size: [0.85, 12] }) };
    super("Delay against cost", seconds, [
      { ...bars, label: "messages", colour: "bars", fill: colour("bars") },
      { ...bars, label: "late", colour: "bad", fill: colour("bad") },
      { label: "cost", colour: "ink", format: number, width: 1.5 },
    ], {
      scales: { x: { time: false, distr: 3, range: (_, least, most) => uPlot.rangeLog(least ?? 1e-3, most ?? 1, 10, true) }, y: fromZero, count: fromZero },
      axes: [axis(seconds, { size: 24, splits: decades, filter: everyTick }), axis(number)],
    });
  }

  update({ curve, knee }) {
    const bins = curve ?? [];
    // A bar is at least a sliver high: the few slow messages are the ones that matter.
    const sliver = Math.max(0, ...bins.map((bin) => bin.count)) / 40;
    const bars = (late) => bins.map((bin) => (bin.count && bin.delay > (knee ?? Infinity) === late ? bin.count + sliver : null));
    this.lines[0].format = this.lines[1].format = (bar) => count(Math.round(bar - sliver));
    this.draw([bins.map((bin) => bin.delay), bars(false), bars(true), bins.map((bin) => bin.cost)], "No cost curve");
  }
}

const column = (points, key) => points.map((point) => point[key] ?? null);
// A second with no deliveries is a gap, and one that stands alone is a dot.
const alone = (plot, series) => plot.data[series].flatMap((y, i, ys) => (y !== null && ys[i - 1] == null && ys[i + 1] == null ? [i] : []));
const dots = { show: false, size: 4, filter: alone };
const atLeast = (span) => ({ range: (_, first, last) => [Math.min(first, last - span), last] });

export class DelayChart extends Chart {
  constructor() {
    super("Delay", timeOfDay, [
      { label: "p50", colour: "bars", format: seconds, points: dots },
      { label: "p99", colour: "accent", format: seconds, points: dots },
      { label: "deadline", colour: "bad", format: seconds, ...dashed },
    ], {
      scales: { x: atLeast(20), y: { distr: 3, range: (_, least, most) => uPlot.rangeLog(least ?? 1e-3, (most ?? 1) * 1.05, 10, true) } },
      axes: [timeAxis(), axis(seconds, { splits: decades, filter: everyTick })],
    });
  }

  update({ history, knee }) {
    const points = history ?? [];
    this.draw([column(points, "at"), column(points, "p50"), column(points, "p99"), points.map(() => knee ?? null)], "No deliveries to show");
  }
}

export class RateChart extends Chart {
  constructor() {
    super("Messages a second", timeOfDay, [
      { label: "offered", colour: "wait", format: number },
      { label: "admitted", colour: "accent", fill: colour("wash"), format: number },
      { label: "forecast", colour: "link", format: number, ...dashed },
      { label: "limit", colour: "bad", format: number, auto: false },
    ], { scales: { x: atLeast(20), y: fromZero }, axes: [timeAxis(), axis(number)] });
  }

  update({ history, forecast }) {
    const past = history ?? [];
    const ahead = (forecast ?? []).filter(([at]) => at > (past.at(-1)?.at ?? 0));
    const points = [...past, ...ahead.map(([at, rate]) => ({ at, forecast: rate }))];
    this.draw(["at", "offered", "admitted", "forecast", "limit"].map((key) => column(points, key)), "No rates yet");
  }
}
