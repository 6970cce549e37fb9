// Builds elements. Strings only ever become text nodes, so users' names stay text.

function fill(node, attributes, children) {
  for (const [name, value] of Object.entries(attributes)) {
    if (name === "style") Object.assign(node.style, value); // the content policy forbids the attribute
    else if (name.startsWith("on")) node[name] = value;
    else if (value !== undefined && value !== false) node.setAttribute(name, value);
  }
  node.append(...children.flat(Infinity).filter((child) => child || child === 0));
  return node;
}

export const html = (tag, attributes = {}, ...children) => fill(document.createElement(tag), attributes, children);

export const svg = (tag, attributes = {}, ...children) =>
  fill(document.createElementNS("http://www.w3.org/2000/svg", tag), attributes, children);

export const empty = (text) => html("p", { class: "empty" }, text);

export const swatch = (colour) => html("i", { class: "swatch", style: { background: colour } });

export const flowColour = (index) => `var(--flow-${index % 8})`;

// columns holds [heading, class, function from a row to its cell]. A row may have a key, as for show.
export function table(columns, rows) {
  return html("table", {},
    html("thead", {}, html("tr", {}, columns.map(([heading, kind]) => html("th", { class: kind, scope: "col" }, heading)))),
    html("tbody", {}, rows.map((row, i) => html("tr", { "data-key": row.key }, columns.map(([, kind, cell]) => html("td", { class: kind }, cell(row, i)))))));
}

const handlers = ["onclick", "onpointerenter", "onpointerleave"];

// show changes a container's content in place, so that a selection, the keyboard's focus and a
// click that has begun all outlive it. An element with a data-key is only ever changed into its own successor.
export function show(container, ...content) {
  const kindOf = (node) => `${node.nodeName} ${node.dataset?.key ?? ""}`;
  const unclaimed = Map.groupBy([...container.childNodes].reverse(), kindOf);
  const nodes = content.flat().filter(Boolean).map((next) => patch(unclaimed.get(kindOf(next))?.pop(), next));
  for (const node of [...unclaimed.values()].flat()) node.remove();
  const focused = document.activeElement;
  let place = container.firstChild;
  for (const node of nodes) {
    if (node === place) place = place.nextSibling;
    else container.insertBefore(node, place);
  }
  if (focused !== document.activeElement) focused.focus({ preventScroll: true }); // moving it took the focus away
}

function patch(node, next) {
  if (!node) return next;
  if (node.nodeType === Node.TEXT_NODE) {
    if (node.data !== next.data) node.data = next.data;
    return node;
  }
  for (const name of node.getAttributeNames()) if (!next.hasAttribute(name)) node.removeAttribute(name);
  for (const { name, value } of next.attributes) {
    if (node.getAttribute(name) === value) continue;
    if (name === "style") node.style.cssText = value;
    else node.setAttribute(name, value);
  }
  for (const name of handlers) node[name] = next[name];
  show(node, [...next.childNodes]);
  return node;
}
