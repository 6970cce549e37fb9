// The panels that cover the whole node.
import { empty, flowColour, html, swatch, table } from "./dom.js";
import { absence, clock, count, duration, none, number, percent, plural } from "./format.js";

export function servers({ recent }) {
  const order = new Map(recent.flows.map((flow, i) => [flow.name, i]));
  const isUsed = (server) => server.shares || server.busy_ns > 0 || recent.flows.length === 0;
  return recent.servers.filter(isUsed).map((server) => {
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
    return html("div", { class: "decision", "data-key": `${decision.at} ${decision.action} ${decision.flows}` },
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
    ["Busiest server", "figure", (m) => (m.since ? none : html("span", { class: m.load > 0.9 && "late" }, percent(m.load)))],
    ["Round trip", "figure", link((m) => duration(m.round_trip_ns))],
    ["Bytes sent", "figure wide", link((m) => number(m.bytes_sent))],
    ["Bytes received", "figure wide", link((m) => number(m.bytes_received))],
    ["Frames resent", "figure wide", link((m) => count(m.frames_resent))],
  ], [...members, ...gone]);
}
