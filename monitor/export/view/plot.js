// One uPlot chart in the page's colours: of a score against its limit, or of a sensor against its expected value.

const LEAST_SCORE = 0.01;
const DAY = 86_400_000;

// A canvas cannot use the style sheet's variables, so read them off an element.
function palette() {
  const probe = document.body.appendChild(html("i", {}));
  const colours = ["card", "rule", "ink", "soft", "calm", "warning", "critical", "fault"].map((name) => {
    probe.style.color = `var(--${name})`;
    return [name, getComputedStyle(probe).color];
  });
  probe.remove();
  return Object.fromEntries(colours);
}

const axisStyle = (colours) => ({
  stroke: colours.soft,
  font: "11px system-ui, sans-serif",
  grid: { stroke: colours.rule, width: 1 },
  ticks: { show: false },
});

function timeLabels(_, ticks, __, ___, step) {
  return ticks.map((tick, at) => {
    const [day, time] = wallClock(tick).split(" ");
    if (step >= DAY) return day;
    const isNewDay = !at || !wallClock(ticks[at - 1]).startsWith(day);
    return time.slice(0, step < 1000 ? 12 : step < 60_000 ? 8 : 5) + (isNewDay ? `\n${day}` : "");
  });
}

function valueLabels(_, ticks, __, ___, step) {
  const size = extent(ticks.map(Math.abs))[1];
  const decimals = (step.toFixed(16).replace(/0{3}\d*$|0+$/, "").split(".")[1] ?? "").length;
  const digits = Math.min(Math.max(Math.ceil(Math.log10(size / step)), 1), 15);
  return ticks.map((tick) => (size >= 1e7 || size < 1e-3 ? (+tick.toPrecision(digits + 1)).toExponential() : tick.toFixed(Math.max(decimals, -Math.floor(Math.log10(step))))));
}

function valueRange(_, low, high) {
  if (low == null || low > high) return [0, 1];
  const margin = Math.max(0.12 * (high - low), 1e-9 * Math.abs(low)) * (low === high ? 1e7 : 1) || 1;
  return [low - margin, high + margin];
}

// Scores are drawn by their logarithm, since a fault can score in the thousands.
const logScores = (scores) => scores.map((score) => (score == null ? null : Math.log10(Math.max(score, LEAST_SCORE))));
const scoreAxis = {
  incrs: [1, 2, 5, 10, 50, 100],
  space: 18,
  values: (_, powers) => powers.map((power) => (power > 4 ? `1e${power}` : figure(10 ** power))),
};
const scoreRange = (_, low, high) => [Math.min(low ?? 0, -1) - 0.1, Math.max(high ?? 0, 0.5) * 1.08 + 0.15];

// Bands and marks, behind the lines. A band is {from, to, tone, strip}, and a mark {at, text}.
function drawBackground(plot, { bands = [], marks = [] }, colours, isScore, isFirst) {
  const { ctx: pen, bbox: box } = plot;
  const ratio = devicePixelRatio;
  const x = (value) => plot.valToPos(value, "x", true);
  pen.save();
  pen.beginPath();
  pen.rect(box.left - ratio, 0, box.width + 2 * ratio, box.top + box.height);
  pen.clip();
  for (const { from, to, tone, strip } of bands) {
    const [top, height] = strip ? [box.top + box.height - 5 * strip * ratio, 4 * ratio] : [box.top, box.height];
    const [left, right] = [Math.max(x(from), 0), Math.min(x(to), box.left + box.width)];
    Object.assign(pen, { fillStyle: colours[tone], globalAlpha: strip ? 1 : 0.11 });
    if (right >= left) pen.fillRect(left, top, Math.max(right - left, 2 * ratio), height);
  }
  Object.assign(pen, { globalAlpha: 1, lineWidth: ratio, font: `${11 * ratio}px system-ui, sans-serif`, textAlign: "left", textBaseline: "top" });
  let free = box.left;
  for (const { at, text } of marks.filter(({ at }) => at >= plot.scales.x.min && at <= plot.scales.x.max)) {
    pen.fillStyle = colours.soft;
    pen.fillRect(Math.round(x(at) - ratio / 2), box.top, ratio, box.height);
    const width = pen.measureText(text).width;
    const left = Math.min(Math.max(x(at) - (at === marks[0].at ? width : 0), free), box.left + box.width - width);
    if (isFirst && left >= free) pen.fillText(text, left, ratio);
    free = left + width + 6 * ratio;
  }
  if (isScore) {
    pen.strokeStyle = colours.critical;
    pen.setLineDash([5 * ratio, 4 * ratio]);
    pen.beginPath();
    for (const edge of [box.left, box.left + box.width]) pen.lineTo(edge, plot.valToPos(0, "y", true));
    pen.stroke();
  }
  pen.restore();
}

// A point with no neighbour would not show as a line.
const lonePoints = (plot, series) =>
  plot.data[series].flatMap((value, at, all) => (value != null && all[at - 1] == null && all[at + 1] == null ? [at] : []));

// `charts` is the Charts that the plot is one of.
function newPlot(charts, holder, { isScore, isFirst, hasAxis, height }) {
  const [colours, { isTime }] = [palette(), charts.model];
  const dots = (stroke, filter) => ({ show: true, size: 4, width: 0, stroke, fill: stroke, filter });
  const line = (stroke, more) => ({ stroke, width: 1.5, points: dots(stroke, lonePoints), gaps: pauses, ...more });
  const pauses = (plot, _, __, ___, gaps) =>
    [...gaps, ...(charts.model.pauses ?? []).map((ends) => ends.map((end) => Math.round(plot.valToPos(end, "x", true))))].sort((a, b) => a[0] - b[0]);
  const series = isScore
    ? [line(colours.calm), { paths: () => null, stroke: colours.critical, points: dots(colours.critical) }]
    : [line(colours.warning, { dash: [5, 3].map((length) => length * devicePixelRatio) }), line(colours.calm)];
  const xLabels = isTime ? { values: timeLabels } : { values: (_, ticks) => ticks.map(whole), incrs: [...Array(12).keys()].flatMap((power) => [1, 2, 5].map((step) => step * 10 ** power)) };
  return new uPlot({
    width: charts.width,
    height: height + (hasAxis ? 34 : 0),
    padding: [isFirst && charts.model.marks ? 16 : 6, 30, hasAxis ? 0 : 6, 0],
    ms: 1,
    ...(display.utc && { tzDate: (time) => uPlot.tzDate(new Date(time), "Etc/UTC") }),
    legend: { show: false },
    cursor: { y: false, drag: { setScale: false, dist: 6 }, points: { show: false }, bind: { dblclick: () => null } },
    scales: { x: { time: isTime, range: () => charts.range }, y: { range: isScore ? scoreRange : valueRange } },
    series: [{}, ...series],
    axes: [
      { ...axisStyle(colours), space: (_, __, from, to) => (to - from < 20_000 || to - from > DAY ? 82 : 54), size: hasAxis ? 34 : 0, gap: 4, ...xLabels, ...(!hasAxis && { values: () => [] }) },
      { ...axisStyle(colours), gap: 6, size: (_, labels) => charts.gutterFor(labels), ...(isScore ? scoreAxis : { space: 14, values: valueLabels }) },
    ],
    hooks: { drawAxes: [(plot) => drawBackground(plot, charts.model, colours, isScore, isFirst)] },
  }, [[], [], []], holder);
}
