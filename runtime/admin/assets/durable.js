// A flow's last checkpoint, and the partitions of its logs.
import { html, table } from "./dom.js";
import { bytes, count, duration, none, percent, plural } from "./format.js";

const shownPartitions = 10;

export function checkpointTroubles({ checkpoint: c, error }) {
  if (!c) return [];
  return [!error && c.error, c.waiting_for && `The next checkpoint is held up by stage ${c.waiting_for}.`].filter(Boolean);
}

export function checkpoint({ checkpoint: c }) {
  if (!c) return null;
  const size = `${plural(c.records, "record")} in ${bytes(c.stored_bytes)}`;
  if (c.restoring) {
    return html("div", { class: "checkpoint" }, html("p", {}, html("b", {}, `Restoring checkpoint ${count(c.number)}`), ` · ${percent(c.restored ?? 0)} of ${size}`),
      html("div", { class: "meter" }, html("i", { style: { width: `${(c.restored ?? 0) * 100}%` } })));
  }
  const facts = [
    c.number && `${duration(c.age_ns)} old`, c.number && size,
    c.took_ns && `wrote ${bytes(c.written_bytes)} in ${duration(c.took_ns)}`, c.pending && `${count(c.pending)} to commit`,
    c.restarts && plural(c.restarts, "restart"),
  ].filter(Boolean);
  return html("p", { class: "checkpoint" }, html("b", {}, c.number ? `Checkpoint ${count(c.number)}` : "No checkpoint yet"), facts.map((fact) => ` · ${fact}`));
}

export function partitions({ partitions: all = [] }) {
  if (all.length === 0) return null;
  const shown = all.toSorted((a, b) => b.lag - a.lag).slice(0, shownPartitions);
  return html("div", { class: "checkpoint" }, table([
    ["Partition", "name", (p) => p.name],
    ["Source", "name wide", (p) => p.stage],
    ["State", "", (p) => p.state],
    ["Lag", "figure", (p) => (p.lag < 0 ? none : count(p.lag))],
    ["Latest event (UTC)", "figure wide", (p) => p.latest?.slice(0, 19).replace("T", " ") ?? none],
  ], shown), all.length > shown.length && html("p", { class: "faint" }, "There are more, which lag no further."));
}
