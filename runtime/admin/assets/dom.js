// Builds elements. Strings only ever become text nodes, so users' names stay text.

function fill(node, attributes, children) {
  for (const [name, value] of Object.entries(attributes)) {
    if (name === "style") Object.assign(node.style, value); // the content policy forbids the attribute
    else if (name.startsWith("on")) node.addEventListener(name.slice(2), value);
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

// columns holds [heading, class, function from a row to its cell].
export function table(columns, rows) {
  return html("table", {},
    html("thead", {}, html("tr", {}, columns.map(([heading, kind]) => html("th", { class: kind, scope: "col" }, heading)))),
    html("tbody", {}, rows.map((row, i) => html("tr", {}, columns.map(([, kind, cell]) => html("td", { class: kind }, cell(row, i)))))));
}

// show replaces a container's content, unless that would change nothing, or
// take away text that the user has selected. It keeps the keyboard's place.
export function show(container, ...content) {
  const nodes = content.flat().filter(Boolean);
  const selection = getSelection();
  if (!selection.isCollapsed && container.contains(selection.anchorNode)) return;
  if (nodes.length === container.childNodes.length && nodes.every((node, i) => node.isEqualNode(container.childNodes[i]))) return;
  const controls = () => [...container.querySelectorAll("button")];
  const focused = controls().indexOf(document.activeElement);
  container.replaceChildren(...nodes);
  controls()[focused]?.focus({ preventScroll: true });
}
