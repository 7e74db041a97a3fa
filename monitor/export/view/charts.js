// Charts of a key's sensors and score, one above the other, with one time axis, one zoom and one readout.
//
// A model has `x`, ascending, which `isTime` or counts records; `score`; and `sensors`, each {name, value, expected}.
// It may have `bands` and `marks` (see plot.js), `pauses` to leave blank, a `legend`, the index at which the readout
// `rests`, `describe(index)` to add to the readout, and `pick(index)` for a click. While its `id` stays, so does the zoom.

const HINT = "Drag, pinch or press + and − to zoom, and 0 to see all. The arrow keys step through the records.";

class Charts {
  #panels = [];
  #layout = null;
  #zoom = null;
  #pointed = null;
  #gutter = 0;
  #touches = new Map();

  constructor(scoreHeight = 84) {
    this.scoreHeight = scoreHeight;
    const button = (text, name, click) => html("button", { "aria-label": name, title: name, click }, text);
    this.readout = html("span", { class: "readout", "aria-live": "off" });
    this.reset = button("All", "Show all", () => this.zoomTo(null));
    this.legend = html("div", { class: "legend" });
    this.plots = html("div", {
      class: "plots", tabindex: 0, role: "group", "aria-label": `Charts. ${HINT}`,
      keydown: (event) => this.#press(event),
      focus: () => this.readout.setAttribute("aria-live", "polite"),
      blur: () => this.readout.setAttribute("aria-live", "off"),
    });
    const zoom = [button("+", "Zoom in", () => this.zoomBy(0.5)), button("−", "Zoom out", () => this.zoomBy(2)), this.reset];
    this.element = html("div", { class: "charts", hidden: "" },
      html("div", { class: "toolbar" }, this.readout, html("span", { class: "zoom", title: HINT }, zoom)), this.plots, this.legend);
    new ResizeObserver(() => requestAnimationFrame(() => this.model && this.width !== this.plots.clientWidth && this.#draw())).observe(this.plots);
    matchMedia("(prefers-color-scheme: dark)").addEventListener("change", () => {
      this.#layout = null;
      this.show(this.model);
    });
  }

  show(model) {
    if (model?.id !== this.model?.id) [this.#zoom, this.#pointed, this.#gutter] = [null, null, 0];
    this.model = model?.x.length ? model : null;
    this.element.hidden = !this.model;
    if (!this.model) return;
    const keys = [
      model.sensors.length && ["calm line", "actual"],
      model.sensors.some(({ expected }) => expected.some((value) => value != null)) && ["warning dashed", "expected"],
      ["critical dashed", "limit"],
      ...(model.legend ?? []),
    ];
    update(this.legend, keys.filter(Boolean).map(([kind, text]) => html("span", {}, html("i", { class: kind }), text)));
    this.#draw();
  }

  get #whole() {
    const { x, isTime } = this.model;
    const margin = x.at(-1) === x[0] ? (isTime ? 1000 : 1) : 0;
    return [x[0] - margin, x.at(-1) + margin];
  }

  get range() {
    return this.#zoom ?? this.#whole;
  }

  zoomTo(range) {
    const [start, end] = this.#whole;
    const span = range && Math.max(range[1] - range[0], this.model.isTime ? 20 : 4);
    const from = range && Math.min(Math.max(range[0], start), end - span);
    this.#zoom = range && span < end - start ? [from, from + span] : null;
    this.#draw();
  }

  zoomBy(factor, centre) {
    const [from, to] = this.range;
    const read = this.model.x[this.#index];
    centre ??= read >= from && read <= to ? read : (from + to) / 2;
    this.zoomTo([from, to].map((edge) => centre + (edge - centre) * factor));
  }

  // All plots leave the same room for their labels, so that their times line up.
  gutterFor(labels) {
    const needed = Math.max(40, 12 + 6.5 * Math.max(0, ...(labels ?? []).map((label) => label?.length ?? 0)));
    if (needed > this.#gutter) {
      this.#gutter = needed;
      requestAnimationFrame(() => this.model && this.#draw());
    }
    return this.#gutter;
  }

  #draw() {
    const { x, score, sensors, isTime, marks } = this.model;
    this.width = this.plots.clientWidth;
    if (!this.width) return;
    const layout = JSON.stringify([isTime, !marks, sensors.map(({ name }) => name)]);
    if (layout !== this.#layout) {
      this.#layout = layout;
      for (const { plot } of this.#panels) plot.destroy();
      fill(this.plots);
      this.#panels = [...sensors, null].map((sensor, at) => this.#newPanel(sensor, at));
    }
    const scores = logScores(score);
    this.#panels.forEach(({ plot }, at) => {
      const lines = sensors[at] ? [sensors[at].expected, sensors[at].value] : [scores, scores.map((power) => (power > 0 ? power : null))];
      plot.setSize({ width: this.width, height: plot.height });
      plot.setData([x, ...lines]);
    });
    this.reset.disabled = !this.#zoom;
    [this.element.dataset.from, this.element.dataset.to] = this.range;
    queueMicrotask(() => this.model && this.#read());
  }

  #newPanel(sensor, at) {
    const reading = html("span", { class: "reading" });
    const holder = html("div", { class: "plot" }, html("div", { class: "caption" }, sensor ? shortName(sensor.name) : html("b", {}, "Score"), reading));
    this.plots.append(holder);
    const plot = newPlot(this, holder, { isScore: !sensor, isFirst: !at, hasAxis: !sensor, height: sensor ? 96 : this.scoreHeight });
    const cursor = plot.over.appendChild(html("i", { class: "cursor" }));
    const under = ({ clientX }) => plot.posToVal(clientX - plot.over.getBoundingClientRect().left, "x");
    let pressedAt = null;
    plot.hooks.setSelect = [() => {
      const { left, width } = plot.select;
      if (width < 6) return;
      plot.setSelect({ width: 0, height: 0 }, false);
      this.zoomTo([left, left + width].map((position) => plot.posToVal(position, "x")));
    }];
    const listeners = {
      pointerdown: (event) => {
        pressedAt = event.clientX;
        if (event.pointerType === "touch") this.#touches.set(event.pointerId, event.clientX);
        this.#point(this.#nearest(under(event)));
      },
      pointermove: (event) => (this.#touches.size === 2 ? this.#pinch(event, under) : this.#point(this.#nearest(under(event)))),
      pointerup: (event) => {
        const isClick = this.#touches.size < 2 && pressedAt != null && Math.abs(event.clientX - pressedAt) < 6;
        pressedAt = null;
        if (isClick) this.model.pick?.(this.#highest(under({ clientX: event.clientX - 5 }), under({ clientX: event.clientX + 5 })));
      },
      pointerleave: (event) => {
        this.#touches.delete(event.pointerId);
        if (event.pointerType !== "touch") this.#point(null);
      },
      dblclick: () => this.zoomTo(null),
      // A pinch on a touch pad comes as this. The wheel alone scrolls the page.
      wheel: (event) => {
        if (!event.ctrlKey) return;
        event.preventDefault();
        this.zoomBy(event.deltaY > 0 ? 1.2 : 1 / 1.2, under(event));
      },
    };
    for (const [name, listener] of Object.entries(listeners)) plot.over.addEventListener(name, listener, { passive: false });
    return { plot, reading, cursor };
  }

  // Keep the time that is under each finger under it.
  #pinch(event, under) {
    if (!this.#touches.has(event.pointerId)) return;
    const before = this.#touches.get(event.pointerId);
    const [, other] = [...this.#touches].find(([id]) => id !== event.pointerId);
    const factor = (before - other) / (event.clientX - other);
    this.#touches.set(event.pointerId, event.clientX);
    if (factor > 0 && Number.isFinite(factor)) this.zoomBy(factor, under({ clientX: other }));
  }

  #press(event) {
    const step = (event.shiftKey ? 10 : 1) * { ArrowLeft: -1, ArrowRight: 1, Home: -Infinity, End: Infinity }[event.key];
    const factor = { "+": 0.5, "=": 0.5, "-": 2 }[event.key];
    if (event.ctrlKey || event.metaKey || event.altKey) return;
    if (step) {
      this.#point(Math.min(Math.max(this.#index + step, 0), this.model.x.length - 1));
      const [from, to] = this.range;
      const beyond = Math.min(this.#pointed - from, 0) + Math.max(this.#pointed - to, 0);
      if (beyond) this.zoomTo([from + beyond, to + beyond]);
    } else if (factor) this.zoomBy(factor);
    else if (event.key === "0" || event.key === "Escape") this.zoomTo(null);
    else if (event.key === "Enter") this.model.pick?.(this.#index);
    else return;
    event.preventDefault();
  }

  #nearest(value) {
    return this.#panels[0].plot.valToIdx(value);
  }

  #highest(from, to) {
    const { score } = this.model;
    let best = this.#nearest(from);
    for (let at = best, last = this.#nearest(to); at <= last; at++) if (score[at] > score[best]) best = at;
    return best;
  }

  // What is pointed at is kept as a time, since new records shift the indices. Records may share a time.
  #pointedIndex = null;

  get #index() {
    const { x, rests } = this.model;
    if (this.#pointed == null) return rests ?? x.length - 1;
    return x[this.#pointedIndex] === this.#pointed ? this.#pointedIndex : this.#nearest(this.#pointed);
  }

  #point(index) {
    [this.#pointedIndex, this.#pointed] = [index, index == null ? null : this.model.x[index]];
    this.#read();
  }

  #read() {
    const { x, score, sensors, isTime, describe } = this.model;
    const at = this.#index;
    const clock = x.at(-1) - x[0] < 500 * x.length ? wallClock : instant;
    update(this.readout, html("b", {}, isTime ? clock(x[at]) : `record ${whole(x[at])}`), describe?.(at));
    this.#panels.forEach(({ plot, reading, cursor }, place) => {
      const [value, expected] = sensors[place] ? toldApart(sensors[place].value[at], sensors[place].expected[at]) : [];
      const text = !value ? (score[at] == null ? "not scored" : scoreText(score[at])) : expected === "–" ? value : `${value}, expected ${expected}`;
      update(reading, text);
      cursor.hidden = x[at] < this.range[0] || x[at] > this.range[1];
      cursor.style.left = `${plot.valToPos(x[at], "x")}px`;
    });
  }
}

// Return a model's `x`, `score` and `sensors` in order of time, with `order`, the index that each point had.
function inOrder(x, score, sensors) {
  const order = [...x.keys()].filter((at) => x[at] != null).sort((a, b) => x[a] - x[b]);
  const sorted = (values) => order.map((at) => values[at]);
  const lines = sensors.map(({ name, value, expected }) => ({ name, value: sorted(value), expected: sorted(expected) }));
  return { order, x: sorted(x), score: sorted(score), sensors: lines };
}
