// A flow's classes, objectives and heaviest tenants.
import { html, table } from "./dom.js";
import { count, duration, none, number } from "./format.js";
import { onTime } from "./overview.js";

const objective = (o) => html("span", { class: (o.unmet || o.achieved < o.fraction) && "late" },
  `${Number((o.fraction * 100).toFixed(6))}% within ${duration(o.within_ns)}: ${(Math.floor(o.achieved * 1e4) / 100)}% so far at ${o.sink}`, o.unmet && ", and it cannot be met");

export function classes({ recent, span, health }) {
  const delay = (ns) => (ns ? duration(ns) : none);
  const lost = (c) => c.dropped + c.failed;
  return [
    recent.objective && html("p", { class: "checkpoint" }, html("b", {}, "Objective "), objective(recent.objective)),
    recent.classes && html("div", { class: "checkpoint scroll" }, table([
      ["Class", "name", (c) => c.name || "(no class)"],
      ["Out /s", "figure", (c) => number(c.delivered / span)],
      ["Lost /s", "figure", (c) => html("span", { class: lost(c) > 0 && "late" }, number(lost(c) / span))],
      ["Queued", "figure wide", (c) => count(c.waiting)],
      ["p99", "figure", (c) => delay(c.p99_ns)],
      ["On time", "figure", (_, i) => onTime(health.classes_on_time[i])],
      ["Objective", "note wide", (c) => (c.objective ? objective(c.objective) : none)],
    ], recent.classes)),
    recent.tenants && html("p", { class: "checkpoint" }, html("b", {}, "Heaviest tenants"), recent.tenants.map((t) => ` · ${t.name || "no tenant"} (${count(t.messages)})`)),
  ];
}
