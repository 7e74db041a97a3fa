// From the report's packed series to the models of charts.

const MARKS = [
  { bit: 1, tone: "critical", text: "incident" },
  { bit: 2, tone: "fault", strip: 1, text: "labelled fault" },
  { bit: 4, tone: "warning", strip: 2, text: "broken sensor" },
];
const PAUSE = 20;

function pointsOf(series) {
  let [time, position, record] = [0, 0, 0];
  return (series.points ??= series.score.map((score, at) => ({
    score,
    marks: series.marks[at],
    key: series.key?.[at],
    time: series.timeSteps[at] == null ? null : (time += series.timeSteps[at]),
    position: (position += series.positionSteps[at]),
    record: (record += series.recordSteps[at]),
  })));
}

const onsetOf = ({ trace }) => pointsOf(trace)[trace.first];
const endOf = ({ trace }) => pointsOf(trace)[trace.last];
const moment = ({ time, record }) => (time == null ? `record ${whole(record)}` : instant(time));

// Positions run on through all the files, and a reader looks for the row of one.
function source({ position }) {
  const [name, first] = data.files.findLast(([, first]) => first <= position) ?? [];
  if (name) return [html("bdi", {}, name), `, row ${whole(position - first)}`];
  return `${summary.source.startsWith("topic ") ? "offset" : "row"} ${whole(position)}`;
}

function bandsOf(points, x, holds, style) {
  const bands = [];
  points.forEach((point, at) => {
    if (!holds(point)) return;
    if (!at || !holds(points[at - 1])) bands.push({ ...style, from: x[at] });
    bands.at(-1).to = x[at];
  });
  return bands;
}

// Where records have no times, `count` names what stands in for them.
function modelOf(series, count = "record") {
  const unordered = pointsOf(series);
  const isTime = unordered.every(({ time }) => time != null) && unordered[0]?.time !== unordered.at(-1)?.time;
  const place = (point) => (isTime ? point.time : point[count]);
  const sensors = (series.sensors ?? []).map(([feature, value, expected]) => ({ name: summary.features[feature], value, expected }));
  const { order, ...lines } = inOrder(unordered.map(place), series.score, sensors);
  const [points, { x }] = [order.map((at) => unordered[at]), lines];
  const kinds = [{ tone: "soft", text: "warm-up" }, ...MARKS].map((kind) =>
    [kind, bandsOf(points, x, ({ score, marks }) => (kind.bit ? marks & kind.bit : score == null), kind)]);
  const gaps = x.slice(1).map((next, at) => [x[at], next]);
  const usual = gaps.map(([from, to]) => to - from).sort((a, b) => a - b)[Math.floor(0.9 * gaps.length)];
  return {
    ...lines, isTime, order, points, place,
    bands: kinds.flatMap(([, bands]) => bands),
    legend: kinds.filter(([, bands]) => bands.length).map(([{ tone, strip, text }]) => [`${tone} ${strip ? "strip" : "band"}`, text]),
    pauses: gaps.filter(([from, to]) => usual && to - from > PAUSE * usual),
    describe: (at) => [" · ", source(points[at])],
  };
}

const spanOf = (item, { place }) => spanned(place(onsetOf(item)), item.ending === null ? null : place(endOf(item)));
