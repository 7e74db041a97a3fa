// Elements and wording. A string only ever becomes a text node or an attribute's value, never markup.

const data = JSON.parse(document.getElementById("data").textContent);
const { summary } = data;

const builder = (namespace) => (tag, attributes, ...children) => {
  const element = document.createElementNS(`http://www.w3.org/${namespace}`, tag);
  for (const [name, value] of Object.entries(attributes)) {
    if (typeof value === "function") element.addEventListener(name, value);
    else if (value != null) element.setAttribute(name, value);
  }
  element.append(...children.flat(Infinity).filter(Boolean));
  return element;
};
const html = builder("1999/xhtml");
const svg = builder("2000/svg");

const byId = (id) => document.getElementById(id);
const show = (id, ...children) => byId(id).replaceChildren(...children.flat(Infinity).filter(Boolean));
const title = (text, ...beside) => html("div", { class: "heading" }, html("h2", {}, text), beside);
const note = (text) => html("p", { class: "note" }, text);
const tag = (text, tone = "") => html("span", { class: `tag ${tone}` }, text);
const bar = (share, text) => [html("span", { class: "bar", style: `--share: ${100 * share}%` }), text];

function legend(entries, ...beside) {
  const swatches = Object.entries(entries).filter(([, text]) => text);
  return html("div", { class: "legend" }, swatches.map(([kind, text]) => html("span", {}, html("i", { class: kind }), text)), beside);
}

// A heading that starts with ">" has its column set to the right. `choose` gets the index of a clicked row.
function table(headings, rows, choose) {
  const side = (at) => (headings[at].startsWith(">") ? "right" : null);
  const cell = (content, at) => html("td", { class: side(at), title: content?.length > 24 ? content : null }, content);
  const acts = (at) => ({ tabindex: 0, click: () => choose(at), keydown: (event) => event.key === "Enter" && choose(at) });
  const head = html("tr", {}, headings.map((text, at) => html("th", { class: side(at) }, text.replace(">", ""))));
  const body = rows.map((cells, at) => html("tr", choose ? acts(at) : {}, cells.map(cell)));
  return html("div", { class: "scroll" }, html("table", {}, html("thead", {}, head), html("tbody", {}, body)));
}

function markRow(id, index) {
  byId(id).querySelector("[aria-current]")?.removeAttribute("aria-current");
  const row = byId(id).querySelector("tbody")?.rows[index];
  if (!row) return;
  row.setAttribute("aria-current", "true");
  const box = row.closest(".scroll");
  const below = row.offsetTop - box.scrollTop;
  if (below < row.offsetHeight || below > box.clientHeight - row.offsetHeight) box.scrollTop = row.offsetTop - box.clientHeight / 2;
}

const whole = (value) => value.toLocaleString("en");
const counted = (count, noun) => `${whole(count)} ${noun}${count === 1 ? "" : "s"}`;
const words = (text) => text.replaceAll("_", " ");
const nameOf = (key) => data.names[key] || "all records";
// Paths and tags mostly differ at their ends.
const clipped = (text, most) => (text.length > most ? `${text.slice(0, most >> 2)}…${text.slice((most >> 2) + 1 - most)}` : text);
const nameCell = (name, most = 18) => html("span", { title: name }, clipped(name, most));

function figure(value, digits = 3) {
  if (value == null) return "–";
  const size = Math.abs(value);
  if (size >= 1e9 || (size > 0 && size < 1e-4)) return value.toExponential(digits - 1);
  return size >= 10 ** (digits - 1) ? whole(Math.round(value)) : String(+value.toPrecision(digits));
}

const percent = (share) => (share == null ? "–" : `${figure(100 * share)}%`);
const instant = (milliseconds) => new Date(milliseconds).toISOString().slice(0, 19).replace("T", " ");
const moment = ({ time, position }) => (time == null ? `row ${whole(position)}` : instant(time));

function duration(seconds) {
  const [size, unit] = [[86400, "days"], [3600, "h"], [60, "min"]].find(([size]) => seconds >= 2 * size) ?? [1, "s"];
  return `${figure(seconds / size, 2)} ${unit}`;
}
