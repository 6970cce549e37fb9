// One flow's panel: its graph, its charts and its slowest messages.
import { CostChart, DelayChart, RateChart } from "./charts.js";
import { classes } from "./classes.js";
import { empty, flowColour, html, show, swatch } from "./dom.js";
import { checkpoint, checkpointTroubles, partitions } from "./durable.js";
import { count, nodeLabel } from "./format.js";
import { graph } from "./graph.js";
import { badge } from "./overview.js";
import { Waterfalls } from "./waterfall.js";

export class FlowPanel {
  constructor(parent, open) {
    this.heading = html("h2");
    this.errors = html("div");
    this.durability = html("div");
    this.graph = html("div", { class: "graph scroll" });
    this.charts = [new CostChart(), new DelayChart(), new RateChart()];
    this.chartRow = html("div", { class: "charts" }, this.charts.map((chart) => chart.root));
    this.guest = empty("");
    this.waterfalls = new Waterfalls();
    this.root = html("details", { class: "card flow", open: open && "", ontoggle: () => this.draw() },
      html("summary", {}, this.heading), this.errors, this.durability, this.graph, this.guest, this.chartRow, this.waterfalls.root);
    parent.append(this.root);
  }

  update(flow) {
    this.flow = flow;
    const { total } = flow;
    this.root.hidden = flow.hidden;
    const totals = ["delivered", "dropped", "failed"].filter((key) => total[key] || key === "delivered");
    show(this.heading, html("span", { class: "name" }, swatch(flowColour(flow.index)), total.name), badge(flow.health),
      html("small", {}, [flow.cost, ...totals.map((key) => `${count(total[key])} ${key}`)].filter(Boolean).join(" · ")));
    this.draw();
  }

  draw() {
    if (!this.root.open || this.root.hidden) return;
    const { flow } = this;
    const failing = flow.recent.stages.filter((stage) => stage.failed && stage.last_error);
    const errors = flow.total.error ? [flow.total.error] : failing.map((stage) => `${stage.name}: ${stage.last_error}`);
    const stall = flow.total.stalled ? [`Stalled: ${flow.total.stalled}`] : [];
    const { state, why } = flow.health;
    const slow = ["stuck", "behind", "losing"].includes(state) ? [`${state[0].toUpperCase()}${state.slice(1)}: ${why}.`] : [];
    const troubles = [...checkpointTroubles(flow.total), ...(flow.total.troubles ?? []), ...(flow.total.losses ?? [])];
    show(this.errors, [...errors, ...stall, ...slow, ...troubles].map((text) => html("p", { class: "trouble" }, text)));
    show(this.durability, classes(flow), checkpoint(flow.total), partitions(flow.total));
    show(this.graph, graph(flow.recent.stages, flow.span, this.graph.clientWidth, flow.gone, flow.health));
    const { owner } = flow.total;
    const owned = Boolean(flow.cost) && (!owner || owner === flow.node);
    this.guest.textContent = `${owner ? `The owner of this flow is ${nodeLabel(owner)}` : "Another node owns this flow"}. Its dashboard has all the stages, and the charts.`;
    [this.chartRow.hidden, this.guest.hidden] = [!owned, owned || Boolean(flow.total.checkpoint)];
    if (owned) for (const chart of this.charts) chart.update(flow);
    this.waterfalls.update(flow);
  }

  reveal() {
    this.root.open = true;
    this.root.firstChild.focus({ preventScroll: true });
    this.root.scrollIntoView({ block: "start" });
  }

  remove() {
    for (const chart of this.charts) chart.destroy();
    this.root.remove();
  }
}
