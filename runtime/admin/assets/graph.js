// Draws a flow with a lane for each node: from left to right, or downwards on a narrow screen.
import { svg } from "./dom.js";
import { absence, count, duration, nodeLabel, none, number } from "./format.js";

const box = { narrowest: 176, widest: 320, height: 78, pad: 10, forRate: 58 };
const gap = { along: 34, across: 12, lanes: 6 };

// The layout is worked out along the flow and across it, and only then turned into x and y.
const rightwards = (width) => ({ width, along: width, across: box.height, xy: (along, across) => [along, across] });
const downwards = (width) => ({ width, along: box.height, across: width, xy: (along, across) => [across, along], down: true });

const ruler = document.createElement("canvas").getContext("2d");
const titleFont = "600 13px system-ui, sans-serif";

function widthOf(text, font = "11px system-ui, sans-serif") {
  ruler.font = font;
  return ruler.measureText(text).width;
}

// fit drops the middle of a text that is too wide, since names often differ only at their ends.
function fit(text, room, font) {
  const letters = [...text];
  let fitted = text;
  for (let kept = Math.min(letters.length - 1, 80); kept > 1 && widthOf(fitted, font) > room; kept--) {
    fitted = `${letters.slice(0, Math.ceil(kept / 2)).join("")}…${letters.slice(-Math.floor(kept / 2)).join("")}`;
  }
  return fitted;
}

const replicasOf = (stage) => (stage.replicas > 1 ? ` ×${stage.replicas}` : "");

// A stage on several nodes is listed once for each, after all its inputs.
function layOut(stages, size) {
  const depths = new Map();
  for (const { name, inputs = [] } of stages) {
    depths.set(name, Math.max(depths.get(name) ?? 0, ...inputs.map((input) => (depths.get(input) ?? 0) + 1)));
  }
  const named = stages.some((stage) => stage.node);
  const [inset, title] = named ? [8, 26] : [1, 1];
  const [firstAlong, firstAcross] = size.xy(inset, title); // the title is on top either way
  const lanes = [];
  const placed = [];
  let start = 0;
  for (const node of new Set(stages.map((stage) => stage.node))) {
    const rows = [];
    for (const stage of stages.filter((s) => s.node === node)) {
      const depth = depths.get(stage.name);
      const row = rows[depth] ?? 0;
      rows[depth] = row + 1;
      placed.push({ stage, depth, along: firstAlong + depth * (size.along + gap.along), across: start + firstAcross + row * (size.across + gap.across) });
    }
    const breadth = firstAcross + Math.max(...rows.filter(Boolean)) * (size.across + gap.across) - gap.across + inset;
    if (named) lanes.push({ node, start, breadth });
    start += breadth + gap.lanes;
  }
  return { lanes, placed, length: Math.max(0, ...placed.map(({ along }) => along)) + size.along + inset, breadth: start };
}

function edge(from, to, size) {
  const at = (along, across) => size.xy(along, across).join();
  const [a1, c1, a2, c2] = [from.along + size.along, from.across + size.across / 2, to.along - 5, to.across + size.across / 2];
  const bend = gap.along / 2;
  // An edge that skips a stage runs in the gap beside the boxes.
  const aside = Math.min(from.across, to.across) + size.across + gap.across / 2;
  const path = to.depth - from.depth > 1
    ? `C${at(a1 + bend, c1)} ${at(a1 + 4, aside)} ${at(a1 + gap.along, aside)} L${at(a2 - gap.along, aside)} C${at(a2 - 4, aside)}`
    : `C${at(a1 + bend, c1)}`;
  return svg("g", { class: from.stage.node === to.stage.node ? "edge" : "edge remote" },
    svg("path", { d: `M${at(a1, c1)} ${path} ${at(a2 - bend, c2)} ${at(a2, c2)}` }),
    svg("polygon", { points: `${at(a2 - 1, c2 - 3.5)} ${at(a2 + 5, c2)} ${at(a2 - 1, c2 + 3.5)}` }));
}

function vertex(stage, [x, y], width, span, isWorst) {
  const [left, right] = [box.pad, width - box.pad];
  const text = (y, kind, ...content) => svg("text", { x: kind.includes("end") ? right : left, y, class: kind }, content);
  const rate = (n) => `${number(n / (span || 1))}/s`;
  const full = stage.capacity ? Math.min(stage.waiting / stage.capacity, 1) : 0;
  const lost = stage.dropped + stage.failed;
  const reasons = Object.entries({ ...stage.dropped_by, failed: stage.failed }).filter(([, n]) => n).map(([why, n]) => `${rate(n)} ${why}`);
  // A mean is of what has finished, and so says nothing of what is stuck.
  const time = (mean, longest = 0) => (longest > Math.max(2 * mean, 1e9) ? svg("tspan", { class: "late" }, `>${duration(longest)}`) : svg("tspan", {}, stage.done ? duration(mean) : none));
  const queue = stage.kind === "source" ? [text(40, "faint", "source"), text(66, "late", fit(reasons.join(", "), right - left))] : [
    text(38, "queued", `${count(stage.waiting)} queued`),
    lost ? text(38, "end late", `${rate(lost)} lost`) : stage.capacity > 0 && text(38, "end faint", `of ${count(stage.capacity)}`),
    svg("rect", { class: "track", x: left, y: 44, width: right - left, height: 5, rx: 2.5 }),
    stage.waiting > 0 && svg("rect", { class: "fill", x: left, y: 44, width: Math.max(full * (right - left), 4), height: 5, rx: 2.5 }),
    stage.awaits ? text(66, "late", fit(`waiting for ${nodeLabel(stage.awaits.join(" or "))}`, right - left)) : [
      text(66, "faint", "wait ", time(stage.mean_wait_ns, stage.longest_wait_ns)),
      text(66, "end faint", "work ", time(stage.mean_service_ns, stage.longest_call_ns)),
    ],
  ];
  const replicas = replicasOf(stage);
  return svg("g", { class: full > 0.9 || stage.awaits || isWorst ? "stage full" : "stage", transform: `translate(${x},${y})` },
    svg("title", {}, [`${stage.name}: ${stage.kind}${replicas}`, stage.server && `server ${stage.server}`, ...reasons].filter(Boolean).join("\n")),
    svg("rect", { class: "box", width, height: box.height, rx: 7 }),
    text(20, "title", fit(stage.name, right - left - box.forRate - widthOf(replicas, titleFont), titleFont), svg("tspan", { class: "faint" }, replicas)),
    text(20, "end faint", rate(stage.in)), queue);
}

export function graph(stages, span, room, gone, health) {
  const wanted = Math.max(...stages.map((stage) => widthOf(stage.name + replicasOf(stage), titleFont))) + 2 * box.pad + box.forRate + 1;
  const size = (room < 640 ? downwards : rightwards)(Math.max(Math.min(Math.ceil(wanted), box.widest, room - 18), box.narrowest));
  const measure = { stuck: "longest_call_ns", behind: "longest_wait_ns" }[health.state];
  const worst = measure && stages.reduce((a, b) => ((b[measure] ?? 0) > (a[measure] ?? 0) ? b : a));
  const { lanes, placed, length, breadth } = layOut(stages, size);
  const [width, height] = size.xy(length, breadth);
  const scale = Math.min(Math.max(room / width, 0.8), 1); // any smaller, and it scrolls instead
  const canvas = Math.max(width, room / scale);
  const edges = placed.flatMap((to) => placed.filter((from) => to.stage.inputs?.includes(from.stage.name)).map((from) => edge(from, to, size)));
  return svg("svg", {
    width: Math.floor(canvas * scale), height: (height + gap.lanes) * scale, viewBox: `0 0 ${canvas} ${height + gap.lanes}`,
    role: "img", "aria-label": "The flow's stages and their queues",
  }, lanes.map((lane) => {
    const [x, y] = size.xy(0, lane.start);
    const [laneWidth, laneHeight] = size.xy(size.down ? length : canvas, lane.breadth);
    const absent = gone.find((node) => node.name === lane.node);
    const isAwaited = stages.some((stage) => stage.awaits?.includes(lane.node));
    const state = absent ? ` · ${absence(absent)}` : isAwaited && " · does not answer";
    return svg("g", { class: state ? "lane absent" : "lane" },
      svg("rect", { x, y, width: laneWidth, height: laneHeight, rx: 9 }),
      svg("text", { x: x + 10, y: y + 17 }, lane.node ? fit(nodeLabel(lane.node), size.width) : "waiting for a node", state));
  }), edges, placed.map(({ stage, along, across }) => vertex(stage, size.xy(along, across), size.width, span, stage === worst)));
}
