// The panel: one incident or one key, in the incident view.

const FIRST_SENSORS = 4;
const HOLDS = { muted: "muted", dismissed: "dismissed", history: "before the first start", backlog: "catching up" };

const panel = { choice: null, view: new IncidentView(byId("view")), sensors: new Map(), redraw() {} };

const labelTags = (labels) => Object.entries(labels).map(([name, value]) => tag([`${name}: `, html("bdi", {}, value)]));
const warning = (...text) => html("p", { class: "problem" }, text);
const shellWord = (text) => (/^[\w.:/@=+-]+$/.test(text) ? text : `'${text.replaceAll("'", "'\\''")}'`);

// A key with control characters gets no command, since a terminal would obey them.
function commands(key, label, onIncident = []) {
  const word = `${key.startsWith("-") ? "-- " : ""}${shellWord(key)}`;
  const onKey = key !== label ? [] : [["Stop notifying for two hours", `mute --for 2h ${word}`], ["Take the present as normal", `accept ${word}`]];
  const rows = [...onIncident, ...onKey].map(([purpose, command]) =>
    html("div", { class: "command" }, html("span", {}, purpose), html("code", {}, `outlier-monitor ctl ${command}`), html("button", { "data-copy": "" }, "Copy")));
  return rows.length > 0 && [html("h3", {}, "Commands"), note("This page changes nothing. Run these where OUTLIER_MONITOR_CONFIG names the config."), rows];
}

function showNotice(...text) {
  panel.view.show({ id: String(panel.choice), name: panel.choice && keyName(panel.choice[1]), above: note(text) });
}

// An open incident's evidence is as old as its latest entry. The key's own points fill it in, up to now.
function continued(evidence, series) {
  const [first, known] = [extent(evidence.time_ms)[0], new Set(evidence.time_ms)];
  const added = (values) => (series?.time_ms ?? []).flatMap((time, at) => (time > first && !known.has(time) ? [values?.[at] ?? null] : []));
  const sensors = evidence.sensors.map(({ name, value, expected }) => {
    const live = series?.sensors.find((each) => each.name === name);
    return { name, value: [...value, ...added(live?.value)], expected: [...expected, ...added(live?.expected)] };
  });
  return inOrder([...evidence.time_ms, ...added(series?.time_ms)], [...evidence.score, ...added(series?.score)], sensors);
}

function timeline(steps) {
  const row = ({ at, change, severity, sensor, notify, held, verdict, by }) => {
    const what = change === "judged" ? (verdict ?? "verdict undone") : words(change);
    const detail = { opened: ` as ${severity}`, blame_changed: [" to ", html("bdi", {}, sensor)] }[change];
    return html("li", {}, html("span", {}, instant(at)),
      html("span", {}, what, detail, by && [" by ", html("bdi", {}, by)], " ", notify ? tag("notifies") : held && tag(`held: ${HOLDS[held]}`)));
  };
  return steps.length > 0 && [html("h3", {}, "Timeline"), html("ol", { class: "timeline" }, steps.map(row))];
}

const nearest = (values, target) =>
  values.reduce((best, value, at) => (Math.abs(value - target) < Math.abs(values[best] - target) ? at : best), 0);

// `key` is the status of its key, where that is known.
function showIncident(logged, key, log) {
  const isOpen = logged.status === "firing";
  const live = isOpen && key?.incidents.find(({ id }) => id === logged.id);
  const { finding, features, score } = live || logged;
  const { id, kind, evidence, started_at: start, ended_at: end } = logged;
  const [from, to] = [start, end].map((time) => (time ? Date.parse(time) : null));
  const isAboutKey = !(kind === "silence" && logged.key === "*");
  const chart = evidence ? continued(evidence, live ? key.series : null) : isOpen && key && keyChart(key);
  const onset = from ?? evidence?.time_ms[evidence.onset];
  const readings = kind === "sensor" ? features.map((each) => ({ ...each, fault: isOpen ? logged.reason : "was faulty" })) : features;
  panel.view.show({
    id: String(panel.choice),
    name: keyName(logged.label),
    tags: [tag(`${logged.severity} ${kind} incident`, logged.severity), isOpen ? tag(log.is_current ? "open" : "open when last known") : tag("ended", "good"),
      logged.verdict && tag(logged.verdict), isOpen && muted(logged), labelTags(logged.labels)],
    finding,
    tone: toneOf(logged),
    facts: {
      Onset: start && instant(start),
      End: end && instant(end),
      [isOpen ? "Began" : "Lasted"]: start && (isOpen ? ago(start) : end && duration(Math.max(to - from, 0) / 1000)),
      Notifies: logged.notified ? `as ${logged.notified}` : `no${logged.held ? `: ${HOLDS[logged.held]}` : ""}`,
      Key: isAboutKey && html("a", { href: addressOf(["key", logged.key]) }, "Its sensors and incidents"),
    },
    above: logged.problem && warning(`Its charts and timeline cannot be shown: ${logged.problem}.`),
    chart: chart && {
      ...chart,
      isTime: true,
      ...spanned(onset, to, logged.severity),
      rests: kind === "process" && !isOpen ? nearest(chart.score, score) : null,
      legend: [[`${logged.severity} band`, "incident"]],
    },
    below: [
      isOpen && !live && evidence && note(`The charts go up to its latest entry in the log, of ${instant(logged.logged_at)}.`),
      readings.length > 0 && [html("h3", {}, kind === "process" ? "At its worst" : "The sensor"), readingsTable(readings, kind === "process")],
      timeline(logged.timeline),
      commands(logged.key, isAboutKey && isOpen && logged.label, logged.verdict
        ? [["Take the verdict back", `undo ${shellWord(id)}`]]
        : [["It was a real fault", `confirm ${shellWord(id)}`], ["It was harmless", `dismiss ${shellWord(id)}`]]),
    ],
  });
}

// The blamed sensors come first. Those to chart are chosen once for each key, so that they hold still while they are read.
function keyChart({ key, series }) {
  if (!panel.sensors.get(key) && series.sensors.length) {
    panel.sensors.set(key, new Set(series.sensors.slice(0, FIRST_SENSORS).map(({ name }) => name)));
  }
  const sensors = [...(panel.sensors.get(key) ?? [])].flatMap((name) => series.sensors.filter((each) => each.name === name));
  return { ...inOrder(series.time_ms, series.score, sensors), isTime: true };
}

// `key` is null if no worker holds it, and `problem` says why it is not known. `log` has the key's own incidents.
function showKey(key, problem, log) {
  const incidents = [...log.open.incidents, ...log.past.incidents];
  const row = (incident) => incidentRow(incident, html("b", {}, `${incident.status === "firing" ? "Open " : ""}${incident.kind} incident`));
  const rows = (list) => log[list].incidents.length > 0 && html("div", { class: "rows", "data-list": "" }, log[list].incidents.map(row));
  const past = [html("h3", {}, "Past incidents"), rows("past") || note(log.is_current ? "None is listed." : "Not known, since the incident log cannot be read."),
    log.past.matching > log.past.incidents.length && note(`The newest ${whole(log.past.incidents.length)} of ${whole(log.past.matching)}. Search for the key to list them all.`)];
  const id = String(panel.choice);
  if (!key) {
    const why = problem ? warning(`Its present state is not known: ${problem}.`) : note("No worker has a model of this key. It may have expired, or have had no record fit to score.");
    return panel.view.show({ id, name: keyName(incidents[0]?.label ?? panel.choice[1]), above: [why, rows("open")], below: past });
  }
  const chart = keyChart(key);
  const faults = new Map(key.incidents.filter(({ kind }) => kind === "sensor").map(({ features, reason }) => [features[0]?.name, reason]));
  const isBlaming = key.score > 1;
  const readings = key.features.map((reading) => ({
    ...reading,
    fault: faults.get(reading.name),
    aside: html("input", {
      type: "checkbox", disabled: !key.series.sensors.some(({ name }) => name === reading.name) && "",
      "aria-label": `Chart ${reading.name}`, "data-sensor": reading.name, checked: panel.sensors.get(key.key)?.has(reading.name) && "",
    }),
  }));
  const bands = incidents.filter(({ started_at }) => started_at).map((each) =>
    ({ from: Date.parse(each.started_at), to: each.ended_at ? Date.parse(each.ended_at) : Infinity, tone: each.severity }));
  panel.view.show({
    id,
    name: keyName(key.label),
    tags: [tag(key.state), key.mode && tag(["mode ", html("bdi", {}, key.mode)]), muted(key), labelTags(key.labels)],
    facts: { Score: scoreText(key.score), Distance: scoreText(key.distance), Records: whole(key.records), "Last record": key.last_time && ago(key.last_time) },
    above: [rows("open"), key.state === "warming" && note(`Learning what is normal. Scores start after ${whole(key.warmup)} records.`)],
    chart: { ...chart, bands, legend: [...new Set(bands.filter(({ to }) => to >= chart.x[0]).map(({ tone }) => tone))].map((tone) => [`${tone} band`, `${tone} incident`]) },
    below: [readings.length > 0 && [html("h3", {}, "Latest record"), readingsTable(readings, isBlaming)], past, commands(key.key, key.label)],
  });
}

byId("detail").addEventListener("change", ({ target }) => {
  panel.sensors.get(panel.choice[1])?.[target.checked ? "add" : "delete"](target.dataset.sensor);
  panel.redraw();
});

byId("detail").addEventListener("click", async ({ target }) => {
  if (!target.matches("[data-copy]")) return;
  const command = target.previousSibling;
  getSelection().selectAllChildren(command);
  // There is no navigator.clipboard on plain HTTP, which is how most monitors are reached.
  if (document.execCommand("copy")) target.textContent = "Copied";
});
