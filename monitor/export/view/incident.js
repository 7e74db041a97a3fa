// The incident view: what happened to a key, its sensors over time, and the readings. Both pages show it.

const LEAST_BLAME = 0.15;

class IncidentView {
  constructor(element) {
    [this.head, this.foot] = [html("div", {}), html("div", {})];
    this.charts = new Charts();
    element.append(this.head, this.charts.element, this.foot);
  }

  // `facts` maps names to values. `chart` is a model for Charts. Each part but `id` may be left out.
  show({ id, name, tags, finding, tone, facts = {}, above, chart, below }) {
    const draw = id === this.id ? update : fill;
    this.id = id;
    const known = Object.entries(facts).filter(([, value]) => value);
    draw(this.head,
      name != null && html("h2", { class: "title" }, html("bdi", {}, name), tags),
      finding && html("p", { class: `finding ${tone}` }, finding),
      known.length > 0 && html("dl", { class: "facts" }, known.map(([name, value]) => html("div", {}, html("dt", {}, name), html("dd", {}, value)))),
      above);
    draw(this.foot, below);
    this.charts.show(chart ? { id, ...chart } : null);
  }
}

// The marks and the band of something that lasted from `from` to `to`. Either may be null, if it is not known.
function spanned(from, to, tone, [first, last] = ["onset", "end"]) {
  const marks = [{ at: from, text: first }, { at: to, text: last }].filter(({ at }) => at != null);
  return { marks, bands: [{ from: from ?? -Infinity, to: to ?? Infinity, tone }] };
}

// Each reading is {name, value, expected, share}, with `fault` for a sensor that is broken, and `aside` for a control.
function readingsTable(readings, isBlaming) {
  const row = ({ name, value, expected, share, fault, aside }) => {
    const isBlamed = isBlaming && share >= LEAST_BLAME;
    const arrow = isBlamed && value != null && expected != null && (value > expected ? "▲ " : "▼ ");
    const texts = toldApart(value, expected);
    return html("tr", { class: fault ? "broken" : isBlamed && "blamed", "data-id": name },
      html("th", { scope: "row" }, aside, html("bdi", {}, name), fault && [" ", tag(words(fault), "warning")]),
      html("td", {}, arrow, html("span", {}, texts[0])),
      html("td", {}, html("span", {}, texts[1])),
      isBlaming && html("td", {}, html("span", { class: "share" }, bar(share, isBlamed ? "critical" : "calm"), `${Math.round(100 * share)}%`)));
  };
  return html("table", { class: "readings" },
    html("thead", {}, html("tr", {}, ["Sensor", "Actual", "Expected", isBlaming && "Blame"].map((text) => text && html("th", {}, text)))),
    html("tbody", {}, readings.map(row)));
}
