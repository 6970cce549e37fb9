// The panels that cover the whole node.
import { empty, flowColour, html, swatch, table } from "./dom.js";
import { absence, clock, count, duration, none, number, percent, plural } from "./format.js";

export function overview({ recent, slowest, time }, reveal) {
  if (recent.flows.length === 0) return empty("No flow is running on this node.");
  const rate = (n) => number(n / (recent.elapsed_ns / 1e9 || 1));
  const delay = (ns) => (ns ? duration(ns) : none);
  const flagged = (bad, text) => html("span", { class: bad && "late" }, text);
  const endedLately = (message) => (Date.parse(time) - Date.parse(message.born)) * 1e6 - message.delay_ns < recent.elapsed_ns;
  const hadNoNode = (flow) => slowest.filter((m) => m.flow === flow.name && endedLately(m)).flatMap((m) => m.steps).find((step) => step.kind === "away");
  return table([
    ["Flow", "name", (f, i) => [html("button", { class: "link", onclick: () => reveal(f.name) }, swatch(flowColour(i)), f.name), badge(f)]],
    ["In /s", "figure", (f) => rate(f.emitted)],
    ["Lost /s", "figure wide", (f) => flagged(f.dropped + f.failed > 0, rate(f.dropped + f.failed))],
    ["Queued", "figure wide", (f) => count(f.stages.reduce((sum, stage) => sum + stage.waiting, 0))],
    ["p50", "figure wide", (f) => delay(f.p50_ns)],
    ["p99", "figure", (f) => delay(f.p99_ns)],
    ["On time", "figure", (f) => (f.delivered ? flagged(f.on_time < f.delivered, percent(f.on_time / f.delivered)) : none)],
    ["Mean cost", "figure wide", (f) => (f.p50_ns || f.mean_cost ? number(f.mean_cost) : none)],
    ["Most time goes to", "note wide", (f) => mostTime(f, hadNoNode(f))],
  ], recent.flows);
}

export function badge(flow) {
  if (flow.ended) return html("span", { class: `pill ${flow.error ? "bad" : ""}` }, flow.error ? "failed" : "ended");
  if (flow.stalled) return html("span", { class: "pill bad" }, "stalled");
  if (flow.losses) return html("span", { class: "pill bad" }, "lost a node");
  const { restoring, error, waiting_for: heldUp } = flow.checkpoint ?? {};
  if (restoring) return html("span", { class: "pill info" }, "restoring");
  return (error || heldUp) && html("span", { class: "pill bad" }, error ? "not committing" : "checkpoint held up");
}

function mostTime(flow, away) {
  if (flow.stalled) return html("span", { class: "late" }, flow.stalled);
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

export function servers({ recent }) {
  const order = new Map(recent.flows.map((flow, i) => [flow.name, i]));
  return recent.servers.map((server) => {
    const shares = Object.entries(server.shares ?? {}).sort(([a], [b]) => order.get(a) - order.get(b));
    const whole = shares.reduce((sum, [, share]) => sum + share, 0);
    const colour = (flow) => flowColour(order.get(flow) ?? 7);
    return html("div", { class: "server" },
      html("div", { class: "name" }, html("b", {}, server.name), " ",
        html("span", { class: "faint" }, server.node ? `on ${server.node}, ` : "", plural(server.workers, "worker"))),
      html("div", { class: "meter" }, html("i", { class: server.utilization > 0.9 && "hot", style: { width: `${server.utilization * 100}%` } })),
      html("div", { class: "figure" }, percent(server.utilization)),
      html("div", { class: "shares" }, whole > 0 && shares.map(([flow, share]) =>
        html("span", {}, swatch(colour(flow)), `${flow} ${percent(share / whole)}`))));
  });
}

const actions = { "ride-out": ["ride out", "good"], limit: ["limit", "bad"], lift: ["lift", "info"] };

export function decisions({ burst }) {
  if (!burst) return empty("Burst control is off.");
  if (!burst.decisions?.length) return empty("No burst so far.");
  return burst.decisions.toReversed().map((decision) => {
    const [label, kind] = actions[decision.action] ?? [decision.action, ""];
    return html("div", { class: "decision" },
      html("time", { class: "faint" }, clock(decision.at)),
      html("span", { class: `pill ${kind}` }, label),
      html("span", {}, decision.reason));
  });
}

export function nodes({ members, gone = [] }) {
  const link = (cell) => (member) => (member.self || member.since ? none : cell(member));
  const health = (m) => {
    if (m.since) return html("span", { class: m.left ? "pill" : "pill bad" }, absence(m));
    if (m.leaving) return html("span", { class: "pill" }, "leaving");
    if (m.silence_ns > 2e9) return html("span", { class: "pill bad" }, `silent for ${duration(m.silence_ns)}`);
    return m.self && html("span", { class: "pill" }, "this node");
  };
  return table([
    ["Node", "name", (m) => [html("b", {}, m.name), health(m)]],
    ["Address", "wide", (m) => m.addr ?? none],
    ["Load", "figure", (m) => (m.since ? none : percent(m.load))],
    ["Round trip", "figure", link((m) => duration(m.round_trip_ns))],
    ["Bytes sent", "figure wide", link((m) => number(m.bytes_sent))],
    ["Bytes received", "figure wide", link((m) => number(m.bytes_received))],
    ["Frames resent", "figure wide", link((m) => count(m.frames_resent))],
  ], [...members, ...gone]);
}
