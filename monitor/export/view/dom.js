// Build and update elements. Strings only ever become text nodes or attribute values, so a key cannot become markup.

const builder = (namespace) => (tag, attributes, ...children) => {
  const element = document.createElementNS(`http://www.w3.org/${namespace}`, tag);
  for (const [name, value] of Object.entries(attributes)) {
    if (typeof value === "function") element.addEventListener(name, value);
    else if (value != null && value !== false) element.setAttribute(name, value);
  }
  element.append(...children.flat(Infinity).filter(Boolean));
  return element;
};
const html = builder("1999/xhtml");
const svg = builder("2000/svg");

const byId = (id) => document.getElementById(id);
const fill = (element, ...children) => element.replaceChildren(...children.flat(Infinity).filter(Boolean));

// Like `fill`, but changes only what differs, so that focus, selection and a click in progress survive.
// An element with `data-id` is never reused for another id. Elements that stay keep their old listeners.
const update = (element, ...children) => patch(element, html("div", {}, children));

function patch(old, fresh) {
  const identity = (node) => `${node.nodeName} ${node.dataset?.id ?? ""}`;
  const spare = Map.groupBy(old.childNodes, identity);
  const wanted = [...fresh.childNodes].map((child) => {
    const present = spare.get(identity(child))?.shift();
    if (!present) return child;
    if (present.isEqualNode(child)) return present;
    if (child.nodeType === Node.TEXT_NODE) return Object.assign(present, { data: child.data });
    for (const { name } of [...present.attributes]) if (!child.hasAttribute(name)) present.removeAttribute(name);
    for (const { name, value } of child.attributes) present.setAttribute(name, value);
    patch(present, child);
    return present;
  });
  for (const node of [...spare.values()].flat()) node.remove();
  // To move an element takes its focus away, so the others move around it.
  const focused = wanted.findIndex((node) => node.contains(document.activeElement));
  let next = old.firstChild;
  wanted.forEach((node, at) => {
    if (node === next || at === focused) next = node.nextSibling;
    else old.insertBefore(node, next);
  });
}

const tag = (text, tone = "") => html("span", { class: `tag ${tone}` }, text);
const note = (...text) => html("p", { class: "note" }, text);

const heading = (title, aside) => html("h2", {}, title, aside && html("small", {}, aside));

function bar(fraction, tone = "calm") {
  const width = `${(100 * Math.min(1, Math.max(0, fraction))).toFixed(1)}%`;
  return svg("svg", { class: `bar ${tone}`, "aria-hidden": "true" }, svg("rect", { width, height: "100%" }));
}

// Paths and tags mostly differ at their ends, so a name that does not fit loses its middle.
function shortName(text) {
  const letters = [...text];
  const cut = letters.length - Math.min(letters.length >> 1, 12);
  const parts = letters.length > 14 ? [letters.slice(0, cut), letters.slice(cut)] : [[], letters];
  return html("bdi", { class: "name", title: text }, parts.map((part) => html("span", {}, part.join(""))));
}

// The arrow keys, Home and End move the focus among the rows of an element with `data-list`.
document.addEventListener("keydown", (event) => {
  const rows = [...(event.target.closest("[data-list]")?.querySelectorAll("[data-row]") ?? [])];
  const at = rows.indexOf(event.target);
  const to = { ArrowDown: at + 1, ArrowUp: at - 1, Home: 0, End: rows.length - 1 }[event.key];
  if (at < 0 || to === undefined || event.altKey) return;
  event.preventDefault();
  rows[to]?.focus();
});
