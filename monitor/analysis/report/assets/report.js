// The page as a whole, and what it is showing: a key, and one of that key's incidents or faults.

const chosen = { key: 0, item: null };
const view = new IncidentView(byId("incident"));
const [keyCharts, fleetCharts] = [["score", 170], ["fleet", 130]].map(([id, height]) => {
  const charts = new Charts(height);
  byId(id).append(charts.element);
  return charts;
});

function choose(key, item) {
  Object.assign(chosen, { key, item });
  showScore();
  showPortrait(key);
  showItem(item, key);
  markRow("keys", key);
  for (const list of ["incidents", "faults"]) markRow(list, data[list].indexOf(item));
}

const chooseItem = (item) => choose(item.key, item);
const worstOf = (incidents) => incidents.reduce((worst, each) => (each.peak > worst.peak ? each : worst), incidents[0]);
const itemsOf = (key) => [...data.incidents, ...data.faults].filter((item) => item.key === key);
const chooseKey = (key) => choose(key, worstOf(itemsOf(key)));

// Return the key's incident, or else its fault, that a point lies in, give or take `slack` records.
function itemAt(key, record, slack) {
  return itemsOf(key).find((item) => onsetOf(item).record - slack <= record && record <= endOf(item).record + slack);
}

function showScore() {
  const { key, item } = chosen;
  const options = data.names.filter((_, at) => at < data.keys.length || at === key).map((_, at) => (at < data.keys.length ? at : key));
  const menu = html("select", { "aria-label": "Key" }, options.map((value) => html("option", { value }, clipped(nameOf(value), 50))));
  update(byId("score").firstChild, title(data.keyCount > 1 ? "Score of" : "Score", data.keyCount > 1 && menu),
    note(data.keys[key] ? "Each point is the highest score of its stretch. Click an incident or a fault to open it."
      : `Only the ${whole(data.keys.length)} keys with the most incidents have this chart.`));
  if (data.keyCount > 1) byId("score").querySelector("select").value = key;
  if (!data.keys[key]) return keyCharts.show(null);
  const model = modelOf(data.keys[key].chart);
  function pick(at) {
    const found = itemAt(key, model.points[at].record, data.keys[key].rows / model.x.length);
    if (found) chooseItem(found);
  }
  const marks = item ? spanOf(item, model).marks : [];
  const onset = model.x.findIndex((x) => x >= marks[0]?.at);
  keyCharts.show({ ...model, id: key, marks, pick, rests: onset < 0 ? null : onset });
}

function showFleet() {
  const model = modelOf(data.fleet, "position");
  function pick(at) {
    const { key, record } = model.points[at];
    if (key != null) choose(key, itemAt(key, record, 0) ?? worstOf(itemsOf(key)));
  }
  const describe = (at) => model.points[at].key != null && [" · ", html("bdi", {}, nameOf(model.points[at].key))];
  byId("fleet").hidden = false;
  fill(byId("fleet").firstChild, title(`Highest score of all ${whole(data.keyCount)} keys`), note("Click a peak to see its key."));
  fleetCharts.show({ ...model, id: "fleet", describe, pick, rests: model.score.indexOf(extent(model.score)[1]) });
}

function showHead() {
  const { records, quality } = summary;
  const period = summary.start && `${instant(summary.start)} to ${instant(summary.end)}`;
  const facts = [html("bdi", {}, summary.source), period, counted(summary.features.length, "feature"), `${summary.method} method`, `sensitivity ${summary.sensitivity}`];
  const outcomes = Object.entries(records).filter(([, count]) => count).map(([outcome, count]) => `${whole(count)} ${outcome}`);
  document.title = `Backtest of ${summary.monitor}`;
  show("head",
    html("h1", {}, document.title),
    note(facts.filter(Boolean).map((fact, at) => [at && " · ", fact])),
    note(`Records: ${outcomes.join(", ")}. `, period && "Times are in UTC. ",
      summary.baseline && `${counted(summary.keys_from_baseline, "key")} started from the models in ${summary.baseline}. `,
      summary.first_rejection && `The first rejection: ${summary.first_rejection}`),
  );
  const tile = (name, value, ...details) =>
    html("div", { class: "tile" }, name, html("b", {}, value), details.map((detail) => detail && html("small", {}, detail)));
  const delay = quality?.median_delay_seconds != null ? duration(quality.median_delay_seconds) : `${figure(quality?.median_delay_records)} records`;
  show("tiles",
    tile("Incidents", whole(summary.incidents), `${counted(summary.pages, "page")}, ${counted(summary.warnings, "warning")}`,
      summary.per_day != null && `${figure(summary.per_day)} a day`, `open ${percent(summary.share_in_incidents)} of the time`),
    tile("Sensor incidents", whole(summary.sensor_incidents), "frozen, missing or out of range"),
    tile("Outliers", percent(summary.outlier_share), `of ${whole(records.scored)} scored`),
    quality && [
      tile("Faults caught", `${whole(quality.caught)} of ${whole(quality.faults)}`, quality.caught && `median delay ${delay}`,
        quality.already_open && `${whole(quality.already_open)} more in an incident that was already open`,
        quality.sensor_alert_only && `${whole(quality.sensor_alert_only)} more with a sensor alert only`),
      tile("Faults missed", whole(quality.faults - quality.caught - quality.already_open - quality.sensor_alert_only),
        `${percent(quality.missed_share)} of fault records not flagged`,
        data.warmupFaults && `${whole(data.warmupFaults)} more in a warm-up`,
        quality.unscored_fault_records && `${counted(quality.unscored_fault_records, "fault record")} not scored, and counted nowhere`),
      tile("False incidents", whole(quality.false_incidents), `${percent(quality.false_alarm_share)} of healthy records flagged`),
      tile("F1", figure(quality.f1), "with no point adjustment"),
      tile("Average precision", figure(quality.average_precision), "mean of keys with a fault"),
    ],
  );
}

function showKeys() {
  const rows = data.keys.map(({ figures: each }, key) => [
    shortName(nameOf(key)),
    whole(each.incidents),
    figure(each.per_day),
    whole(each.sensor_incidents),
    percent(each.scored ? each.outliers / each.scored : null),
    figure(each.scored ? each.peak : null),
  ]);
  function open(key) {
    chooseKey(key);
    byId("score").scrollIntoView({ behavior: "smooth" });
  }
  show("keys",
    title("By key"),
    rows.length < data.keyCount && note(`${whole(rows.length)} of ${whole(data.keyCount)}, by the most incidents.`),
    table(["key", ">incidents", "~a day", "~sensor", ">outliers", ">peak"], rows, open),
  );
}

function showDays() {
  const most = extent(Object.values(data.days))[1];
  const rows = Object.entries(data.days).map(([day, count]) => [day, meter(count / most, whole(count))]);
  if (rows.length > 1) show("days", title("By day"), table(["day, in UTC", ">incidents"], rows));
}

function showBudget({ budget, allowed, sensitivity, trials }) {
  const rows = trials.map((trial) => [String(trial.sensitivity), whole(trial.incidents), percent(trial.share_in_incidents), tag(trial.verdict, trial.verdict === "fits" ? "good" : "")]);
  show("budget",
    title(`Budget of ${budget}`),
    note(`It allows ${counted(allowed, "incident")} here. This report is for detector.sensitivity: ${sensitivity}.`),
    table([">sensitivity", ">incidents", ">records in incidents", ""], rows),
  );
  markRow("budget", trials.findIndex((trial) => trial.sensitivity === sensitivity));
}

function showComparison({ labelled, records, keys, rivals }) {
  const aim = labelled ? "the labelled faults" : "this monitor's outliers (there are no labels)";
  const rows = rivals.map((rival) => [rival.method, rival.scaling, meter(rival.average_precision, rival.average_precision.toFixed(3))]);
  show("comparison",
    title("Other methods"),
    note(`How well each ranks ${aim}, on ${counted(records, "record")} of ${counted(keys, "key")}.`),
    table(["method", "scaling", ">average precision"], rows),
  );
  markRow("comparison", rivals.findIndex((rival) => rival.method === "this monitor"));
}

showHead();
showIncidents(chooseItem);
showFaults(chooseItem);
showKeys();
showDays();
if (summary.budget) showBudget(summary.budget);
if (summary.comparison) showComparison(summary.comparison);
if (data.fleet) showFleet();
const opening = worstOf(data.incidents) ?? data.faults[0];
choose(opening?.key ?? 0, opening);

byId("score").addEventListener("change", ({ target }) => chooseKey(+target.value));
let drawnFor = innerWidth;
addEventListener("resize", () => drawnFor !== (drawnFor = innerWidth) && showPortrait(chosen.key));
matchMedia("(prefers-color-scheme: dark)").addEventListener("change", () => showPortrait(chosen.key));
