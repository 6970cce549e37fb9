// A picture of the user's own. It is shown in an img element, where an SVG runs no scripts.
import { html, show, svg } from "./dom.js";
import { clock } from "./format.js";

const zooms = [1, 1.5, 2.25, 3.5, 5];
const geometry = ["d", "points", "x", "y", "width", "height", "cx", "cy", "r", "transform"];

// An img has no tooltips, so the outline of each shape that has a title is laid over it. Nothing else is copied.
function outlines(text, onpoint) {
  const unstyled = text.replace(/<style[^]*?<\/style>|\sstyle="[^"]*"/g, ""); // the content policy would complain
  const root = new DOMParser().parseFromString(unstyled, "image/svg+xml").documentElement;
  const shapes = [...root.querySelectorAll(":is(path, polygon, rect, circle) > title")].map(({ parentNode: shape, textContent }) =>
    svg(shape.localName, {
      ...Object.fromEntries(geometry.map((name) => [name, shape.getAttribute(name) ?? undefined])),
      onpointerenter: (event) => onpoint(textContent, event), onpointerleave: (event) => event.pointerType === "mouse" && onpoint(""),
    }));
  const box = root.getAttribute("viewBox") ?? `0 0 ${parseFloat(root.getAttribute("width")) || 0} ${parseFloat(root.getAttribute("height")) || 0}`;
  return svg("svg", { viewBox: box, "aria-hidden": "true" }, shapes);
}

export class Picture {
  constructor(parent, title) {
    this.zoom = 0;
    this.image = html("img", { alt: title, draggable: "false", onload: () => this.resize() });
    this.overlay = html("div", { class: "overlay" });
    this.sheet = html("div", { class: "sheet" }, this.image, this.overlay);
    this.frame = html("div", { class: "frame", tabindex: 0, onpointermove: (event) => this.drag(event) }, this.sheet);
    this.tip = html("div", { class: "tip", hidden: "" });
    this.note = html("span", { class: "faint" });
    const button = (label, sign, by) => html("button", { "aria-label": label, onclick: () => this.zoomBy(by) }, sign);
    this.root = html("details", { class: "card picture", open: "" }, html("summary", {}, html("h2", {}, title)),
      html("div", { class: "tools" }, button("Zoom in", "+", 1), button("Zoom out", "−", -1), this.note), this.frame, this.tip);
    parent.append(this.root);
    addEventListener("resize", () => this.resize());
  }

  // fetch gives the text of the SVG. If it fails, the last one stays.
  async update(fetch) {
    if (!this.root.open) return;
    try {
      const text = await fetch();
      const next = html("img", { src: URL.createObjectURL(new Blob([text], { type: "image/svg+xml" })) });
      await next.decode().catch((error) => {
        URL.revokeObjectURL(next.src);
        throw error;
      });
      URL.revokeObjectURL(this.image.src);
      [this.image.src, this.drawnAt] = [next.src, Date.now()];
      show(this.overlay, outlines(text, (title, event) => this.point(title, event)));
      this.say("");
    } catch (error) {
      this.say(`${this.drawnAt ? `This is from ${clock(this.drawnAt)}. The next was not` : "Not"} drawn: ${error.message}`, "late");
    }
  }

  say(text, kind = "faint") {
    [this.note.textContent, this.note.className] = [text, kind];
  }

  resize() {
    this.sheet.style.width = `${Math.min(this.image.naturalWidth, this.frame.offsetWidth) * zooms[this.zoom]}px`;
    this.frame.style.maxHeight = this.zoom ? `${Math.max(this.image.height / zooms[this.zoom], innerHeight * 0.6)}px` : "";
  }

  zoomBy(steps) {
    const { frame } = this;
    const middle = [(frame.scrollLeft + frame.clientWidth / 2) / frame.scrollWidth, (frame.scrollTop + frame.clientHeight / 2) / frame.scrollHeight];
    this.zoom = Math.min(Math.max(this.zoom + steps, 0), zooms.length - 1);
    this.resize();
    frame.scrollTo(middle[0] * frame.scrollWidth - frame.clientWidth / 2, middle[1] * frame.scrollHeight - frame.clientHeight / 2);
  }

  drag({ buttons, pointerType, movementX, movementY }) {
    if (buttons === 1 && pointerType === "mouse") this.frame.scrollBy(-movementX, -movementY);
  }

  point(title, event) {
    [this.tip.textContent, this.tip.hidden] = [title, !title];
    if (!title) return;
    const card = this.root.getBoundingClientRect();
    const left = Math.max(Math.min(event.clientX - card.left + 12, card.width - this.tip.offsetWidth - 4), 0);
    Object.assign(this.tip.style, { left: `${left}px`, top: `${event.clientY - card.top + 16}px` });
  }
}
