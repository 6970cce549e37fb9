// The table of flows, which can be sorted and filtered.
import { empty, flowColour, html, show, swatch, table } from "./dom.js";
import { count, duration, none, number, percent } from "./format.js";

export const badge = ({ state, trouble, why }) =>
  state !== "running" && html("span", { class: `pill ${trouble ? "bad" : state === "ended" ? "" : "info"}`, title: why }, state);

export const onTime = (part) => (part === null ? none : html("span", { class: part < 1 && "late" }, percent(part)));

const lost = (flow) => flow.dropped + flow.failed;
const queued = (flow) => flow.stages.reduce((sum, stage) => sum + stage.waiting, 0);

export class Overview {
  constructor(container, reveal) {
    Object.assign(this, { container, reveal, filter: "" });
  }

  matches({ flow, state, trouble }) {
    return `${flow} ${state} ${trouble ? "trouble" : ""}`.toLowerCase().includes(this.filter.trim().toLowerCase());
  }

  update(status) {
    this.status = status;
    const { recent, health } = status;
    const rate = (n) => number(n / (recent.elapsed_ns / 1e9 || 1));
    const delay = (ns) => (ns ? duration(ns) : none);
    // The last of each says what to sort by, least first.
    const columns = [
      ["Flow", "name", (f) => html("button", { class: "link", onclick: () => this.reveal(f.name) }, swatch(flowColour(f.index)), f.name), (f) => f.name],
      ["State", "state", (f) => badge(f.health) || html("span", { class: "faint" }, "running"), (f) => `${Number(!f.health.trouble)} ${f.health.state}`],
      ["In /s", "figure roomy", (f) => rate(f.emitted), (f) => -f.emitted],
      ["Lost /s", "figure", (f) => html("span", { class: lost(f) > 0 && "late" }, rate(lost(f))), (f) => -lost(f)],
      ["Queued", "figure wide", (f) => count(queued(f)), (f) => -queued(f)],
      ["p50", "figure wide", (f) => delay(f.p50_ns), (f) => -f.p50_ns],
      ["p99", "figure", (f) => delay(f.p99_ns), (f) => -f.p99_ns],
      ["On time", "figure", (f) => onTime(f.health.on_time), (f) => f.health.on_time ?? 2],
      ["Mean cost", "figure wide", (f) => (f.p50_ns || f.mean_cost ? number(f.mean_cost) : none), (f) => -f.mean_cost],
      ["Most time goes to", "note wide", (f) => mostTime(f, status)],
    ];
    const rows = recent.flows.map((flow, index) => ({ ...flow, index, health: health[index], key: flow.name })).filter((f) => this.matches(f.health));
    const by = columns[this.sorted]?.[3];
    const compare = (a, b) => (typeof a === "string" ? a.localeCompare(b, "en", { numeric: true }) : a - b);
    if (by) rows.sort((a, b) => compare(by(a), by(b)) * (this.reversed ? -1 : 1));
    const heading = (text, i) => html("button", { "aria-pressed": String(i === this.sorted), onclick: () => this.sortBy(i) },
      text, i === this.sorted && (this.reversed ? " ▴" : " ▾"));
    show(this.container, rows.length ? table(columns.map(([text, kind, cell, sorts], i) => [sorts ? heading(text, i) : text, kind, cell]), rows)
      : empty(recent.flows.length ? "No flow matches." : "No flow is running on this node."));
  }

  sortBy(column) {
    [this.sorted, this.reversed] = [column, column === this.sorted && !this.reversed];
    this.update(this.status);
  }
}

function mostTime(flow, { slowest, time, recent }) {
  if (["stalled", "stuck", "in trouble", "behind"].includes(flow.health.state)) return html("span", { class: "late" }, flow.health.why);
  const endedLately = (message) => (Date.parse(time) - Date.parse(message.born)) * 1e6 - message.delay_ns < recent.elapsed_ns;
  const away = slowest.filter((m) => m.flow === flow.name && endedLately(m)).flatMap((m) => m.steps).find((step) => step.kind === "away");
  const parts = flow.stages.filter((stage) => stage.server).flatMap((stage) => [
    { stage, kind: "wait", verb: "waiting for", ns: stage.mean_wait_ns },
    { stage, kind: "work", verb: "working in", ns: stage.mean_service_ns },
  ]);
  const most = parts.reduce((a, b) => (b.ns > a.ns ? b : a), { ns: 0 });
  if (!most.ns) return none;
  const elsewhere = flow.mean_ns - parts.reduce((sum, part) => sum + part.ns, 0);
  if (elsewhere > most.ns && away) return [swatch("var(--wait)"), "waiting for a node to run ", html("b", {}, away.stage)];
  if (elsewhere > most.ns) return [swatch("var(--faint)"), flow.checkpoint ? "the source, or commits" : "the source, or links", html("span", { class: "faint" }, ` ${duration(elsewhere)}`)];
  return [swatch(`var(--${most.kind})`), `${most.verb} `, html("b", {}, most.stage.name), html("span", { class: "faint" }, ` ${duration(most.ns)}`)];
}
