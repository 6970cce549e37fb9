// Draws a flow from left to right, with a lane for each node.
import { svg } from "./dom.js";
import { count, duration, number, shorten } from "./format.js";

const box = { width: 176, height: 78, across: 34, down: 12, pad: 10 };

// A stage on several nodes is listed once for each, after all its inputs.
function layOut(stages) {
  const depths = new Map();
  for (const { name, inputs = [] } of stages) {
    depths.set(name, Math.max(depths.get(name) ?? 0, ...inputs.map((input) => (depths.get(input) ?? 0) + 1)));
  }
  const named = stages.some((stage) => stage.node);
  const [inset, title] = named ? [10, 26] : [1, 1];
  const lanes = [];
  const placed = [];
  let top = 0;
  for (const node of new Set(stages.map((stage) => stage.node))) {
    const rows = [];
    for (const stage of stages.filter((s) => s.node === node)) {
      const column = depths.get(stage.name);
      const row = rows[column] ?? 0;
      rows[column] = row + 1;
      placed.push({ stage, column, x: inset + column * (box.width + box.across), y: top + title + row * (box.height + box.down) });
    }
    const height = title + Math.max(...rows.filter(Boolean)) * (box.height + box.down) - box.down + inset;
    if (named) lanes.push({ node, top, height });
    top += height + 6;
  }
  return { lanes, placed, width: Math.max(0, ...placed.map(({ x }) => x)) + box.width + inset, height: Math.max(top - 6, 0) };
}

function edge(from, to) {
  const [x1, y1, x2, y2] = [from.x + box.width, from.y + box.height / 2, to.x - 5, to.y + box.height / 2];
  const bend = box.across / 2;
  // An edge that skips a column runs in the gap below the boxes.
  const gap = Math.min(from.y, to.y) + box.height + box.down / 2;
  const path = to.column - from.column > 1
    ? `C${x1 + bend},${y1} ${x1 + 4},${gap} ${x1 + box.across},${gap} H${x2 - box.across} C${x2 - 4},${gap} ${x2 - bend},${y2} ${x2},${y2}`
    : `C${x1 + bend},${y1} ${x2 - bend},${y2} ${x2},${y2}`;
  return svg("g", { class: from.stage.node === to.stage.node ? "edge" : "edge remote" },
    svg("path", { d: `M${x1},${y1} ${path}` }), svg("polygon", { points: `${x2 - 1},${y2 - 3.5} ${x2 + 5},${y2} ${x2 - 1},${y2 + 3.5}` }));
}

function vertex({ stage, x, y }, span) {
  const [left, right] = [box.pad, box.width - box.pad];
  const text = (y, kind, ...content) => svg("text", { x: kind.includes("end") ? right : left, y, class: kind }, content);
  const rate = (n) => `${number(n / (span || 1))}/s`;
  const full = stage.capacity ? Math.min(stage.waiting / stage.capacity, 1) : 0;
  const lost = stage.dropped + stage.failed;
  const reasons = Object.entries({ ...stage.dropped_by, failed: stage.failed }).filter(([, n]) => n).map(([why, n]) => `${rate(n)} ${why}`);
  const queue = stage.kind === "source" ? [text(40, "faint", "source"), text(66, "late", shorten(reasons.join(", "), 26))] : [
    text(38, "queued", `${count(stage.waiting)} queued`),
    lost ? text(38, "end late", `${rate(lost)} lost`) : text(38, "end faint", `of ${count(stage.capacity)}`),
    svg("rect", { class: "track", x: left, y: 44, width: right - left, height: 5, rx: 2.5 }),
    stage.waiting > 0 && svg("rect", { class: "fill", x: left, y: 44, width: Math.max(full * (right - left), 4), height: 5, rx: 2.5 }),
    text(66, "faint", "wait ", svg("tspan", {}, duration(stage.mean_wait_ns))),
    text(66, "end faint", "work ", svg("tspan", {}, duration(stage.mean_service_ns))),
  ];
  const replicas = stage.replicas > 1 ? ` ×${stage.replicas}` : "";
  return svg("g", { class: full > 0.9 ? "stage full" : "stage", transform: `translate(${x},${y})` },
    svg("title", {}, [`${stage.name}: ${stage.kind}${replicas}`, stage.server && `server ${stage.server}`, ...reasons].filter(Boolean).join("\n")),
    svg("rect", { class: "box", width: box.width, height: box.height, rx: 7 }),
    text(20, "title", shorten(stage.name, 14 - replicas.length), svg("tspan", { class: "faint" }, replicas)),
    text(20, "end faint", rate(stage.in)), queue);
}

export function graph(stages, span) {
  const { lanes, placed, width, height } = layOut(stages);
  const edges = placed.flatMap((to) => placed.filter((from) => to.stage.inputs?.includes(from.stage.name)).map((from) => edge(from, to)));
  return svg("svg", { width, height: height + box.down, role: "img", "aria-label": "The flow's stages and their queues" },
    lanes.map((lane) => svg("g", { class: "lane" },
      svg("rect", { y: lane.top, width, height: lane.height, rx: 9 }),
      svg("text", { x: 12, y: lane.top + 17 }, lane.node ? `node ${lane.node}` : "waiting for a node"))),
    edges, placed.map((place) => vertex(place, span)));
}
