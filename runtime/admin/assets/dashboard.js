// Fetches the node's figures once a second, and hands them to each panel.
import { html, show } from "./dom.js";
import { FlowPanel } from "./flow.js";
import { clock, nodeLabel, uptime } from "./format.js";
import { decisions, nodes, overview, servers } from "./summary.js";

const refreshMs = 1000;
const openAtFirst = 6; // flows; the rest are drawn only when opened

const byId = (id) => document.getElementById(id);
const panels = new Map();
const pictures = new Map();
let paused = false;
let latest;

function setState(text, kind, trouble) {
  byId("state").textContent = text;
  byId("state").className = `pill ${kind}`;
  byId("trouble").hidden = !trouble;
  byId("trouble").textContent = trouble ?? "";
}

function draw(view) {
  const { status } = view;
  document.title = status.node ? `${status.node} · actord` : "actord";
  setState(status.ready ? "ready" : "not ready", status.ready ? "good" : "bad", status.not_ready && `Not ready: ${status.not_ready}`);
  byId("about").textContent = [status.node && nodeLabel(status.node), `policy ${status.policy}`, `up ${uptime(status.elapsed_ns)}`]
    .filter(Boolean).join(" · ");
  show(byId("overview"), overview(status, (name) => panels.get(name).reveal()));
  show(byId("servers"), servers(status));
  show(byId("decisions"), decisions(status));
  byId("cluster").hidden = status.members.length === 0;
  show(byId("nodes"), nodes(status));
  drawFlows(view);
}

function drawFlows({ status, flows }) {
  const names = new Set(status.flows.map((flow) => flow.name));
  for (const [name, panel] of panels) {
    if (!names.has(name)) {
      panel.remove();
      panels.delete(name);
    }
  }
  status.flows.forEach((total, index) => {
    if (!panels.has(total.name)) panels.set(total.name, new FlowPanel(byId("flows"), panels.size < openAtFirst));
    panels.get(total.name).update({
      ...flows[index], index, total,
      node: status.node,
      gone: status.gone ?? [],
      recent: status.recent.flows[index],
      span: status.recent.elapsed_ns / 1e9,
      slowest: status.slowest.filter((message) => message.flow === total.name),
    });
  });
}

async function get(path) {
  const response = await fetch(path, { signal: AbortSignal.timeout(5000) });
  if (!response.ok) throw new Error(`${response.status} ${await response.text()}`);
  return response;
}

// An SVG in an img element runs no scripts.
async function drawPicture({ title, path }) {
  if (!pictures.has(path)) {
    pictures.set(path, html("img", { alt: title }));
    byId("pictures").append(html("details", { class: "card picture", open: "" }, html("summary", {}, html("h2", {}, title)), pictures.get(path)));
  }
  const image = pictures.get(path);
  if (!image.parentElement.open) return;
  const previous = image.src;
  try {
    image.src = URL.createObjectURL(await (await get(path)).blob());
  } catch (error) {
    image.removeAttribute("src");
    image.alt = `Not drawn: ${error.message}`;
  }
  URL.revokeObjectURL(previous);
}

async function refresh() {
  let view;
  try {
    view = await (await get("view/dashboard")).json();
  } catch (error) {
    const shown = latest ? ` These figures are from ${clock(latest.status.time)}.` : "";
    setState("offline", "bad", `The node does not answer (${error.message}).${shown}`);
    return;
  }
  if (paused) return;
  draw((latest = view));
  await Promise.all(view.pictures.map(drawPicture));
}

async function poll() {
  try {
    if (!paused && !(document.hidden && latest)) await refresh();
  } finally {
    setTimeout(poll, refreshMs);
  }
}

byId("pause").addEventListener("click", ({ target }) => {
  paused = !paused;
  target.textContent = paused ? "Resume" : "Pause";
  target.setAttribute("aria-pressed", paused);
});

poll();
