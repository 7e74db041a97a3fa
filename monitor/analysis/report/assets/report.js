// The page as a whole, and which key and incident it is showing.

const chosen = { key: 0, incident: null };

function chooseIncident(index) {
  const { key } = data.incidents[index];
  Object.assign(chosen, { incident: index, key: key < data.keys.length ? key : chosen.key });
  showChoice();
}

function worstOf(incidents) {
  return data.incidents.indexOf(incidents.reduce((worst, each) => (each.peak > worst.peak ? each : worst), incidents[0]));
}

function chooseKey(key) {
  const worst = worstOf(data.incidents.filter((incident) => incident.key === key));
  Object.assign(chosen, { key, incident: worst < 0 ? chosen.incident : worst });
  showChoice();
}

function showChoice() {
  showScore(chosen.key);
  showPortrait(chosen.key);
  if (chosen.incident != null) showIncident(chosen.incident, chooseIncident);
  markRow("keys", chosen.key);
}

function showScore(key) {
  const { chart, rows } = data.keys[key];
  const span = ({ first, last }) => [first, last].map((nth, end) => Math.floor((nth * chart.score.length) / rows) + end);
  const isOwn = (incident) => incident?.key === key && isProcess(incident);
  const incident = data.incidents[chosen.incident];
  function pick(_, bucket, slack) {
    const index = data.incidents.findIndex((each) => isOwn(each) && span(each)[0] - slack <= bucket && bucket < span(each)[1] + slack);
    if (index >= 0 && index !== chosen.incident) chooseIncident(index);
  }
  const { reset, parts } = scoreChart(chart, roomIn("score"), 250, { chosen: isOwn(incident) ? span(incident) : null, pick });
  const options = data.keys.map((_, at) => html("option", { selected: at === key ? "" : null }, clipped(nameOf(at), 50)));
  const focused = document.activeElement?.tagName === "SELECT";
  const menu = data.keys.length > 1 && html("select", { "aria-label": "Key", change: () => chooseKey(menu.selectedIndex) }, options);
  show("score", title(menu ? "Score of" : "Score", menu, reset), note("Each point is the highest score of its stretch. Drag to zoom."), parts);
  if (focused) menu.focus();
}

function showFleet() {
  function pick({ key, time, position }) {
    if (key == null) return;
    const before = (each) => each.key === key && (time == null ? each.position <= position : each.time <= time);
    const index = data.incidents.findLastIndex(before);
    if (index >= 0) chooseIncident(index);
    else if (key < data.keys.length) chooseKey(key);
  }
  show("fleet", title(""));
  const { reset, parts } = scoreChart(data.fleet, roomIn("fleet"), 200, { pick });
  show("fleet", title(`Highest score of all ${whole(data.keyCount)} keys`, reset), note("Click a peak to see its key."), parts);
}

function showHead() {
  const { records, quality } = summary;
  const period = summary.start && `${instant(summary.start)} to ${instant(summary.end)} UTC`;
  const facts = [summary.source, period, counted(summary.features.length, "feature"), `${summary.method} method`, `sensitivity ${summary.sensitivity}`];
  document.title = `Backtest of ${summary.monitor}`;
  show("head",
    html("h1", {}, document.title),
    note(facts.filter(Boolean).join(" · ")),
    records.rejected && note(`${counted(records.rejected, "record")} rejected. The first: ${summary.first_rejection}`),
  );
  const tile = (name, value, detail) => html("div", { class: "tile" }, name, html("b", {}, value), html("small", {}, detail));
  const delay = quality?.median_delay_seconds != null ? duration(quality.median_delay_seconds) : `${figure(quality?.median_delay_records)} records`;
  show("tiles",
    tile("Incidents", whole(summary.incidents), summary.per_day != null && `${figure(summary.per_day)} a day`),
    tile("Sensor incidents", whole(summary.sensor_incidents), "frozen, missing or out of range"),
    tile("Outliers", percent(summary.outlier_share), `of ${whole(records.scored)} scored`),
    quality && [
      tile("Faults caught", `${whole(quality.caught)} of ${whole(quality.faults)}`, quality.caught && `median delay ${delay}`),
      tile("False incidents", whole(quality.false_incidents), `${percent(quality.false_alarm_share)} of healthy records flagged`),
      tile("F1", figure(quality.f1), "with no point adjustment"),
      tile("Average precision", figure(quality.average_precision), "mean of keys with a fault"),
    ],
  );
}

function showKeys() {
  const rows = data.keys.map(({ figures: each }, key) => [
    nameCell(nameOf(key), 26),
    whole(each.incidents),
    figure(each.per_day),
    whole(each.sensor_incidents),
    percent(each.scored ? each.outliers / each.scored : null),
    figure(each.scored ? each.peak : null),
  ]);
  function choose(key) {
    chooseKey(key);
    byId("score").scrollIntoView({ behavior: "smooth" });
  }
  show("keys",
    title("By key"),
    rows.length < data.keyCount && note(`${whole(rows.length)} of ${whole(data.keyCount)}, by the most incidents.`),
    table(["key", ">incidents", ">a day", ">sensor", ">outliers", ">peak"], rows, choose),
  );
}

function showDays() {
  const most = extent(Object.values(data.days))[1];
  const rows = Object.entries(data.days).map(([day, count]) => [day, bar(count / most, whole(count))]);
  if (rows.length > 1) show("days", title("By day"), table(["day, in UTC", "incidents"], rows));
}

function showFaults() {
  const tones = { caught: "good", missed: "critical" };
  const rows = data.faults.map((fault) => [moment(fault), nameCell(nameOf(fault.key), 26), tag(fault.verdict, tones[fault.verdict]), figure(fault.delay)]);
  const part = rows.length < summary.quality.faults ? ` ${whole(rows.length)} of ${whole(summary.quality.faults)} are listed.` : "";
  show("faults",
    title("Labelled faults"),
    note(`A fault is caught if a process incident opens during it.${part}`),
    table(["began", "key", "outcome", ">delay, in records"], rows),
  );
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
  const rows = rivals.map((rival) => [rival.method, rival.scaling, bar(rival.average_precision, rival.average_precision.toFixed(3))]);
  show("comparison",
    title("Other methods"),
    note(`How well each ranks ${aim}, on ${counted(records, "record")} of ${counted(keys, "key")}.`),
    table(["method", "scaling", "average precision"], rows),
  );
  markRow("comparison", rivals.findIndex((rival) => rival.method === "this monitor"));
}

showHead();
showIncidents(chooseIncident);
showKeys();
showDays();
if (data.faults.length) showFaults();
if (summary.budget) showBudget(summary.budget);
if (summary.comparison) showComparison(summary.comparison);
if (data.incidents.length) {
  chosen.incident = worstOf(data.incidents);
  if (data.incidents[chosen.incident].key < data.keys.length) chosen.key = data.incidents[chosen.incident].key;
}

let drawnFor = null;
function drawCharts() {
  if (drawnFor === document.body.clientWidth) return;
  drawnFor = document.body.clientWidth;
  show("score", title(""));
  if (data.fleet) showFleet();
  showChoice();
}
drawCharts();
addEventListener("resize", drawCharts);
