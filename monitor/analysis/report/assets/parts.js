// The report's data, and the tables and lists that its sections are made of.

const data = JSON.parse(byId("data").textContent);
const { summary } = data;
display.utc = true;

const show = (id, ...children) => fill(byId(id), children);
const title = (text, ...beside) => html("div", { class: "heading" }, html("h2", {}, text), beside);
const meter = (share, text) => html("span", { class: "share" }, bar(share), text);
const nameOf = (key) => data.names[key] || "all records";
const percent = (share) => (share == null ? "–" : `${figure(100 * share)}%`);

// A list is one stop for Tab, and the arrow keys move within it.
const rowActions = (at, choose) => ({
  "data-row": "",
  tabindex: at ? -1 : 0,
  click: choose,
  keydown: (event) => ["Enter", " "].includes(event.key) && (event.preventDefault(), choose()),
});

// A heading that starts with ">" is of numbers, and with "~" of numbers that a narrow screen does without.
function table(headings, rows, choose) {
  const kind = (at) => ({ ">": "right", "~": "right wide" })[headings[at][0]];
  const head = html("tr", {}, headings.map((text, at) => html("th", { class: kind(at) }, text.replace(/^[>~]/, ""))));
  const body = rows.map((cells, at) =>
    html("tr", choose ? rowActions(at, () => choose(at)) : {}, cells.map((cell, column) => html("td", { class: kind(column) }, cell))));
  return html("div", { class: "scroll", "data-list": "" }, html("table", {}, html("thead", {}, head), html("tbody", {}, body)));
}

function markRow(id, index) {
  const rows = byId(id).querySelectorAll("tbody tr, [data-row]");
  const row = rows[index];
  rows.forEach((each, at) => {
    each.ariaCurrent = each === row ? "true" : null;
    if (each.matches("[data-row]")) each.tabIndex = at === (row ? index : 0) ? 0 : -1;
  });
  if (!row) return;
  const box = row.closest(".scroll");
  const below = row.offsetTop - box.scrollTop;
  if (below < 0 || below > box.clientHeight - row.offsetHeight) box.scrollTop = row.offsetTop - box.clientHeight / 2;
}
