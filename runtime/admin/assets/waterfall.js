// The slowest recent messages of a flow, and where one of them spent its time.
import { empty, html, show, swatch } from "./dom.js";
import { clock, duration, number, percent } from "./format.js";

const kinds = { wait: "waiting", work: "working", link: "between nodes" };

const parts = (step) => [["wait", step.wait_ns], ["work", step.service_ns], ["link", step.link_ns]]
  .filter(([, ns]) => ns > 0).map(([kind, ns]) => ({ step, kind, ns }));

const longest = (message) => message.steps.flatMap(parts).reduce((a, b) => (b.ns > (a?.ns ?? 0) ? b : a), undefined);

const stageName = (step) => step.stage || "before tracing";

function place({ step, kind }) {
  const stage = html("b", {}, stageName(step));
  if (step.kind === "untraced") return ["before it was traced"];
  if (step.kind === "source") return ["before its source ", stage, " could emit it"];
  if (step.kind === "away") return ["waiting for a node to run ", stage];
  if (step.kind === "link") return [kind === "link" ? "on the link " : "waiting for the link ", stage];
  return [kind === "wait" ? "waiting for " : "working in ", stage, step.node && ` on ${step.node}`];
}

const bar = (part, scale) => html("i", { class: part.kind, title: `${kinds[part.kind]} ${duration(part.ns)}`, style: { width: `${(100 * part.ns) / scale}%` } });

function waterfall(message, knee) {
  const most = longest(message);
  const scale = message.delay_ns || 1;
  const deadline = knee * 1e9 < message.delay_ns && { left: `${(100 * knee * 1e9) / scale}%` };
  return [
    most && html("p", { class: "verdict" }, `${duration(most.ns)} of ${duration(message.delay_ns)} (${percent(Math.min(most.ns / scale, 1))}) was spent `, place(most), "."),
    html("div", { class: "steps" },
      html("span"), html("span"), html("span", { class: "figure faint" }, "waiting"), html("span", { class: "figure faint" }, "working"),
      message.steps.map((step) => [
        html("span", { class: "label", title: stageName(step) }, stageName(step), step.node && step.kind !== "link" && html("span", { class: "faint" }, step.kind === "away" ? " had no node" : ` ${step.node}`)),
        html("span", { class: "span" },
          html("i", { class: "gap", style: { width: `${(100 * step.start_ns) / scale}%` } }), parts(step).map((part) => bar(part, scale)),
          deadline && html("u", { title: "deadline", style: deadline })),
        [step.wait_ns + step.link_ns, step.service_ns].map((ns, working) =>
          html("span", { class: step === most?.step && (most.kind === "work") === Boolean(working) ? "figure most" : "figure" }, ns ? duration(ns) : "")),
      ])),
    html("p", { class: "faint" }, `Cost ${number(message.cost)}`, deadline && ` · ${duration(message.delay_ns - knee * 1e9)} past its deadline`,
      message.outcome !== "delivered" && html("span", { class: "late" }, ` · ${message.outcome}: ${message.error ?? ""}`),
      message.trace_id && [" · trace ", html("code", {}, message.trace_id)]),
  ];
}

// A waterfall is kept by the node on which its message ended.
function whyNone({ total, node }) {
  const others = new Set(total.stages.filter((stage) => stage.kind === "sink" && stage.node && stage.node !== node).map((stage) => stage.node));
  return empty(others.size ? `See the dashboard of node ${[...others].join(" or ")}, where they end.` : "None has ended here in the last 2 minutes.");
}

export class Waterfalls {
  constructor() {
    this.list = html("div", { class: "messages" });
    this.detail = html("div", { class: "waterfall" });
    this.root = html("section", { class: "slowest" },
      html("div", { class: "caption" }, html("h3", {}, "Slowest recent messages"),
        Object.entries(kinds).map(([kind, label]) => html("span", {}, swatch(`var(--${kind})`), label))),
      this.list, this.detail);
  }

  // A message that the user has chosen stays, even when slower ones push it out.
  update(flow) {
    this.flow = flow;
    const same = (a, b) => a.born === b?.born && a.delay_ns === b.delay_ns;
    const messages = [...flow.slowest];
    if (this.chosen && !messages.some((message) => same(message, this.chosen))) messages.push(this.chosen);
    const shown = messages.find((message) => same(message, this.chosen)) ?? messages[0];
    const scale = Math.max(1, ...messages.map((message) => message.delay_ns));
    show(this.list, !shown ? whyNone(flow) : messages.map((message) =>
      html("button", { "aria-pressed": String(message === shown), "data-key": `${message.born} ${message.delay_ns}`, onclick: () => this.choose(message) },
        html("time", { class: "faint" }, clock(message.born)),
        html("span", { class: "span" }, message.steps.flatMap(parts).map((part) => bar(part, scale))),
        html("span", { class: message.outcome !== "delivered" || message.delay_ns > flow.knee * 1e9 ? "figure late" : "figure" }, duration(message.delay_ns)))));
    show(this.detail, shown ? waterfall(shown, flow.knee) : []);
  }

  choose(message) {
    this.chosen = message;
    this.update(this.flow);
  }
}
