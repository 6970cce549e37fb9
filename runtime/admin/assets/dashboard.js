// Fetches the node's figures once a second, and hands them to each panel.
import { show } from "./dom.js";
import { FlowPanel } from "./flow.js";
import { clock, nodeLabel, plural, uptime } from "./format.js";
import { Overview } from "./overview.js";
import { Picture } from "./picture.js";
import { decisions, nodes, servers } from "./summary.js";

const refreshMs = 1000;
const openAtFirst = 6; // flows; the rest are drawn only when opened

const byId = (id) => document.getElementById(id);
const panels = new Map();
const pictures = new Map();
const overview = new Overview(byId("overview"), (name) => panels.get(name).reveal());
let paused = false;
let drawn, heard; // the views that were last shown, and last fetched

function setState(text, kind, banner) {
  for (const [id, content] of [["state", text], ["banner", banner]]) {
    if (byId(id).textContent !== content) byId(id).textContent = content; // or it would be announced again
  }
  byId("state").className = `pill ${kind}`;
  byId("banner").className = kind === "bad" ? "trouble" : "notice";
  byId("banner").hidden = !banner;
}

const isOver = ({ flows }) => flows.length > 0 && flows.every((flow) => flow.ended && !flow.error);

// The state goes on being told while the figures are paused.
function tell({ status }) {
  const troubled = status.health.filter((flow) => flow.trouble).length;
  const frozen = paused ? `Paused: the figures are from ${clock(drawn.status.time)}.` : "";
  if (isOver(status)) setState("ended", "", `Every flow has ended. ${frozen}`);
  else if (!status.ready) setState("not ready", "bad", `Not ready: ${status.not_ready}. ${frozen}`);
  else if (troubled) setState(`${plural(troubled, "flow")} in trouble`, "bad", frozen);
  else setState("ready", "good", frozen);
}

function tellOfSilence(error) {
  const over = heard && isOver(heard.status);
  const shown = drawn ? ` These figures are from ${clock(drawn.status.time)}.` : "";
  if (over) setState("ended", "", `The run is over: every flow ended, and the node has stopped.${shown}`);
  else setState("offline", "bad", `The node does not answer (${error.message}).${shown}`);
  document.body.classList.toggle("stale", !over);
}

function draw(view) {
  const { status } = (drawn = view);
  document.title = status.node ? `${status.node} · actord` : "actord";
  byId("about").textContent = [status.node && nodeLabel(status.node), `policy ${status.policy}`, `up ${uptime(status.elapsed_ns)}`]
    .filter(Boolean).join(" · ");
  overview.update(status);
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
      health: status.health[index],
      hidden: !overview.matches(status.health[index]),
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

function drawPicture({ title, path }) {
  if (!pictures.has(path)) pictures.set(path, new Picture(byId("pictures"), title));
  return pictures.get(path).update(async () => (await get(path)).text());
}

async function refresh() {
  try {
    heard = await (await get("view/dashboard")).json();
  } catch (error) {
    tellOfSilence(error);
    return;
  }
  document.body.classList.remove("stale");
  if (!paused || !drawn) draw(heard);
  tell(heard);
  if (!paused) await Promise.all(heard.pictures.map(drawPicture));
}

async function poll() {
  try {
    await refresh();
  } finally {
    setTimeout(poll, refreshMs);
  }
}

byId("pause").addEventListener("click", ({ target }) => {
  paused = !paused;
  target.textContent = paused ? "Resume" : "Pause";
  target.setAttribute("aria-pressed", paused);
});

byId("filter").addEventListener("input", ({ target }) => {
  overview.filter = target.value;
  if (drawn) draw(drawn);
});

poll();
