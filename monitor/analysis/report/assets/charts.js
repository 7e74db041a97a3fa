// The score over time, and the traces of an incident's features.

const MARKS = { incident: 1, fault: 2, broken: 4 };
const DAY = 86_400_000;
const TIME_STEPS = [1, 5, 15, 30, 60, 120, 300, 600, 900, 1800, 3600, 7200, 10800, 21600, 43200]
  .map((seconds) => 1000 * seconds)
  .concat([1, 2, 7, 14, 28, 91, 364].map((days) => days * DAY));

const scale = (low, high, from, to) => (value) => from + ((value - low) / (high - low || 1)) * (to - from);
const roomIn = (id) => Math.max(byId(id).clientWidth - 32, 220);
const extent = (values) => values.reduce(([low, high], value) => [Math.min(low, value), Math.max(high, value)], [Infinity, -Infinity]);

// A null breaks the line. Each piece starts with a step of no length, so that a lone point shows as a dot.
function line(points) {
  return points.map((point, at) => (point ? (points[at - 1] ? `L${point}` : `M${point}h0`) : "")).join("");
}

function roundStep(span, count) {
  const power = 10 ** Math.floor(Math.log10(span / count || 1));
  return power * [1, 2, 5, 10].find((factor) => factor * power * count >= span);
}

function bucketsOf(chart) {
  let [time, position] = [0, 0];
  chart.buckets ??= chart.score.map((score, at) => ({
    score,
    marks: chart.marks[at],
    key: chart.key?.[at],
    time: chart.timeSteps[at] == null ? null : (time += chart.timeSteps[at]),
    position: (position += chart.positionSteps[at]),
  }));
  return chart.buckets;
}

// One bucket for each pixel, by the same rule that made the buckets: the highest score stays.
function fit(buckets, pixels) {
  const columns = [];
  buckets.forEach((bucket, at) => {
    const column = Math.floor((at * Math.min(pixels, buckets.length)) / buckets.length);
    const known = columns[column] ?? bucket;
    columns[column] = { ...((bucket.score ?? -1) > (known.score ?? -1) ? bucket : known), marks: known.marks | bucket.marks };
  });
  return columns;
}

function runsOf(columns, holds) {
  const runs = [];
  columns.forEach((column, at) => {
    if (!holds(column)) return;
    if (runs.at(-1)?.[1] === at) runs.at(-1)[1]++;
    else runs.push([at, at + 1]);
  });
  return runs;
}

// Records are evenly spaced, so a pause takes no room. A tick stands where the clock passes a round time.
function timeTicks(columns, x, count) {
  const timed = columns.some((column) => column.time != null);
  const values = columns.map((column) => (timed ? column.time : column.position));
  const steps = values.slice(1).map((value, at) => Math.abs(value - values[at])).sort((a, b) => a - b);
  const span = steps[Math.floor(0.5 * steps.length)] * steps.length || steps.at(-1) || 1;
  const step = timed ? (TIME_STEPS.find((step) => step * count >= span) ?? TIME_STEPS.at(-1)) : Math.max(roundStep(span, count), 1);
  const ticks = [];
  values.forEach((value, at) => {
    const round = Math.floor(value / step) * step;
    if (!at || value == null || round === Math.floor(values[at - 1] / step) * step || x(at) - ticks.at(-1)?.x < 95) return;
    const exact = value - round < step / 4 ? round : value;
    const [day, clock] = timed ? instant(exact).split(" ") : [];
    const time = clock?.slice(0, step < 60_000 ? 8 : 5);
    const text = !timed ? `row ${whole(exact)}` : step >= DAY ? day : day === ticks.at(-1)?.day ? time : `${day.slice(5)} ${time}`;
    ticks.push({ x: x(at), day, text });
  });
  return ticks;
}

// `chosen` is a range of buckets to outline, and `pick` gets the bucket under a click. Dragging zooms in.
function scoreChart(chart, width, height, { chosen, pick }) {
  const buckets = bucketsOf(chart);
  const [left, right, top, bottom] = [52, width - 6, 6, height - 34];
  const [holder, readout] = [html("div", {}), html("span", { class: "readout" })];
  const reset = html("button", { click: () => draw(0, buckets.length) }, "Zoom out");

  function draw(start, stop) {
    const columns = fit(buckets.slice(start, stop), right - left);
    const x = scale(0, columns.length, left, right);
    const highest = extent(columns.map((column) => column.score ?? 0))[1];
    const [floor, ceiling] = [-2, Math.log10(Math.max(highest, 4)) + 0.15];
    const y = (score) => scale(floor, ceiling, bottom, top)(Math.max(Math.log10(score), floor));
    const band = (kind, y, height) => ([from, to]) => svg("rect", { class: kind, x: x(from), width: Math.max(x(to) - x(from), 2), y, height });
    const marked = (kind, ...place) => runsOf(columns, (column) => column.marks & MARKS[kind]).map(band(kind, ...place));
    const decades = [];
    for (let power = floor; power <= ceiling; power += Math.ceil((ceiling - floor) / 8)) decades.push(10 ** power);
    const outline = chosen?.map((at) => (Math.min(Math.max(at, start), stop) - start) * (columns.length / (stop - start)));

    const selection = svg("rect", { class: "selection", y: top, height: bottom - top });
    const cursor = svg("path", { class: "cursor" });
    const under = (event) => Math.min(Math.max(Math.floor(scale(left, right, 0, columns.length)(event.clientX - holder.getBoundingClientRect().x)), 0), columns.length - 1);
    let pressed = null;
    const acts = {
      pointerdown(event) {
        pressed = under(event);
        event.currentTarget.setPointerCapture(event.pointerId);
      },
      pointermove(event) {
        const at = under(event);
        const { score, key } = columns[at];
        readout.textContent = [moment(columns[at]), key != null && nameOf(key), score == null ? "warming up" : `score ${figure(score)}`].filter(Boolean).join(" · ");
        cursor.setAttribute("d", `M${x(at + 0.5)},${top}V${bottom}`);
        selection.setAttribute("x", x(Math.min(pressed ?? at, at)));
        selection.setAttribute("width", Math.abs(x(pressed ?? at) - x(at)));
      },
      pointerup(event) {
        const [from, to] = extent([pressed ?? under(event), under(event)]);
        const bucket = (column) => start + Math.floor((column * (stop - start)) / columns.length);
        const near = Math.round((5 * columns.length) / (right - left));
        pressed = null;
        if (x(to) - x(from) > 8) draw(bucket(from), bucket(to + 1));
        else pick(fit(columns.slice(Math.max(from - near, 0), to + near + 1), 1)[0], bucket(from), bucket(near + 1) - start);
      },
      pointercancel: () => (pressed = null),
      pointerleave() {
        cursor.removeAttribute("d");
        readout.textContent = "";
      },
    };

    reset.hidden = stop - start === buckets.length;
    holder.replaceChildren(
      svg("svg", { class: "scores", width, height, role: "img", "aria-label": `The score, which peaks at ${figure(highest, 4)}`, ...acts },
        runsOf(columns, (column) => column.score == null).map(band("warmup", top, bottom - top)),
        marked("incident", top, bottom - top),
        decades.map((score) => [
          svg("path", { class: "grid", d: `M${left},${y(score)}H${right}` }),
          svg("text", { class: "end", x: left - 6, y: y(score) + 4 }, score >= 1e5 ? score.toExponential(0) : figure(score)),
        ]),
        timeTicks(columns, x, width / 150).map((tick) => [
          svg("path", { class: "grid", d: `M${tick.x},${top}V${bottom + 16}` }),
          tick.x < right - 30 && svg("text", { class: "middle", x: tick.x, y: height - 6 }, tick.text),
        ]),
        marked("fault", bottom + 2, 5),
        marked("broken", bottom + 9, 5),
        svg("path", { class: "value", d: line(columns.map(({ score }, at) => score != null && [x(at + 0.5), y(score)])) }),
        svg("path", { class: "limit", d: `M${left},${y(1)}H${right}` }),
        columns.map(({ score }, at) => score > 1 && svg("circle", { class: "outlier", cx: x(at + 0.5), cy: y(score), r: 1.8 })),
        outline && outline[1] > outline[0] && band("chosen", top, bottom - top)(outline),
        selection,
        cursor,
      ),
    );
  }

  draw(0, buckets.length);
  const has = (kind) => buckets.some((bucket) => bucket.marks & MARKS[kind]);
  const entries = {
    outlier: "outlier: above the dashed limit",
    incident: has("incident") && "incident",
    fault: has("fault") && "labelled fault",
    broken: has("broken") && "broken sensor",
    warmup: buckets.some((bucket) => bucket.score == null) && "warm-up",
  };
  return { reset, parts: [holder, legend(entries, readout)] };
}

function traceChart(trace, { feature, low, high, expected }, width) {
  const [left, top, height] = [62, 18, 88];
  const [least, most] = extent([...low, ...high, ...expected].filter((value) => value != null));
  const [x, y] = [scale(0, low.length, left, width), scale(least, most, height - 5, top + 3)];
  const points = (values) => values.map((value, at) => value != null && [x(at + 0.5), y(value)]);
  const edges = [...points(high), ...points(low).reverse()].filter(Boolean);
  const digits = Math.min(Math.max(2 + Math.ceil(Math.log10(Math.max(-least, most) / (most - least))) || 3, 3), 6);
  return svg("svg", { class: "trace", width, height, role: "img" },
    svg("text", { x: left, y: 12 }, summary.features[feature]),
    svg("rect", { class: "incident", x: x(trace.first), width: x(trace.last + 1) - x(trace.first), y: top, height: height - top }),
    least <= most && [least, most].map((value) => [
      svg("path", { class: "grid", d: `M${left},${y(value)}H${width}` }),
      svg("text", { class: "end", x: left - 6, y: y(value) + 4 }, figure(value, digits)),
    ]),
    svg("polygon", { class: "range", points: edges.join(" ") }),
    svg("path", { class: "value", d: line(points(low.map((value, at) => (value == null ? null : (value + high[at]) / 2)))) }),
    svg("path", { class: "expected", d: points(expected).map((point) => line([point])).join("") }),
  );
}
