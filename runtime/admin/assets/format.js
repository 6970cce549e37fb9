export const none = "–";

const three = new Intl.NumberFormat("en", { maximumSignificantDigits: 3 });
const compact = new Intl.NumberFormat("en", { maximumSignificantDigits: 3, notation: "compact" });

export function number(x) {
  if (x !== 0 && (Math.abs(x) < 1e-4 || Math.abs(x) >= 1e15)) return x.toExponential(1);
  return (Math.abs(x) >= 1e4 ? compact : three).format(x);
}

export const count = (n) => n.toLocaleString("en");

export function bytes(n) {
  const [size, unit] = [[1e12, "TB"], [1e9, "GB"], [1e6, "MB"], [1e3, "kB"]].find(([size]) => n >= size * 0.9995) ?? [1, "B"];
  return `${three.format(n / size)} ${unit}`;
}

export const plural = (n, noun) => `${count(n)} ${noun}${n === 1 ? "" : "s"}`;

// Each unit's size, its name and, if not its size, where it begins.
const units = [[86400e9, "d"], [3600e9, "h"], [60e9, "min", 120e9], [1e9, "s"], [1e6, "ms"], [1e3, "µs"], [0, "ns"]];

export function duration(ns) {
  if (ns === 0) return "0";
  const [size, unit] = units.find(([size, , least = size]) => Math.abs(ns) >= least * 0.9995);
  return `${three.format(ns / (size || 1))} ${unit}`;
}

export const seconds = (s) => duration(s * 1e9);

// Only all is 100%, so that rounding hides no miss.
export function percent(fraction) {
  if (fraction > 0.99 && fraction < 1) return `${Math.min(fraction * 100, 99.9).toFixed(1)}%`;
  return `${Math.round(fraction * 100)}%`;
}

export function uptime(ns) {
  const [size, unit] = units.find(([size]) => ns >= 2 * size || size === 1e9);
  return `${Math.floor(ns / size)} ${unit}`;
}

export const nodeLabel = (name) => (name.startsWith("node") ? name : `node ${name}`);

export const clock = (time) => new Date(time).toLocaleTimeString("en-GB");

export const absence = (node) => `${node.left ? "left at" : "gone since"} ${clock(node.since)}`;
