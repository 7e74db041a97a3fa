// The figures, and the lists of incidents and keys.

const MAX_ROWS = 10000;
const FIRST_ROWS = { open: 8, past: 5, keys: 50 };

const rowsShown = () => ({ ...FIRST_ROWS, ...history.state?.rows });
const muted = ({ muted_until: until }) => Date.parse(until) > now() && tag(`muted until ${instant(until).slice(0, 16)}`);
const keyName = (label) => label || "(no key)";
const toneOf = (incident) => (incident.status === "firing" ? incident.severity : "soft");

function link(choice, kind, ...children) {
  const isShown = String(choice) === String(panel.choice);
  return html("a", { class: kind, href: addressOf(choice), "data-row": "", "data-id": choice.join(" "), "aria-current": isShown && "true" }, children);
}

function incidentRow(incident, title = shortName(keyName(incident.label))) {
  return link(["incident", incident.id], `incident ${toneOf(incident)}`,
    html("span", { class: "top" }, title, tag(incident.severity, incident.severity), incident.verdict && tag(incident.verdict),
      incident.status === "firing" && Date.parse(incident.muted_until) > now() && tag("muted"),
      html("span", { class: "when" }, incident.started_at && ago(incident.started_at))),
    html("span", { class: "finding" }, incident.finding));
}

function more(list, shown, total) {
  if (shown >= total) return null;
  if (shown >= MAX_ROWS) return note("Search to find the rest.");
  return html("button", { "data-more": list }, `Show more (${whole(total - shown)} left)`);
}

// Rows that are in use stay in their list, whatever their rank becomes.
function rowsInUse(kind) {
  const isOnScreen = (row) => row.getBoundingClientRect().bottom > 0 && row.getBoundingClientRect().top < innerHeight;
  const held = kind === "key" && isOrderHeld() ? [...byId("keys").querySelectorAll("[data-id]")].filter(isOnScreen) : [];
  const ids = [document.activeElement, ...held].map((row) => row?.dataset.id).concat(history.state?.focus, panel.choice?.join(" "));
  return [...new Set(ids)].filter((id) => id?.startsWith(`${kind} `)).map((id) => id.slice(kind.length + 1)).slice(0, 40);
}

const isOrderHeld = () => byId("keys").matches(":hover, :has(:focus-visible)");

function showIncidents(log) {
  const inUse = rowsInUse("incident");
  const isFiltered = filters().length > 0;
  const stale = !log.is_current && log.as_of && `as of ${instant(log.as_of)}`;
  for (const [list, title, order, none] of [
    ["open", "Open incidents", "critical first, then newest", "No incident is open."],
    ["past", "Past incidents", "newest first", "No incident has ended."],
  ]) {
    const incidents = log[list].incidents.filter(({ id }, at) => at < rowsShown()[list] || inUse.includes(id));
    const empty = !log.is_current ? "Not known, since the incident log cannot be read." : isFiltered ? "None matches the filters." : none;
    update(byId(list),
      heading(title, stale || (incidents.length > 1 && order)),
      incidents.map((incident) => incidentRow(incident)),
      !incidents.length && note(empty),
      more(list, incidents.length, log[list].matching),
      list === "past" && log.cut_at && note(`Those that ended by ${instant(log.cut_at)} are not listed here. `, html("code", {}, "ctl incidents"), " has them all."));
  }
}

function showKeys(fleet, mayHoldOrder) {
  const keys = [...fleet.keys];
  const isHeld = mayHoldOrder && isOrderHeld();
  const order = isHeld ? [...byId("keys").querySelectorAll("[data-id]")].map((row) => row.dataset.id) : (!mayHoldOrder && history.state?.order) || [];
  const places = new Map(order.map((id, at) => [id, at]));
  keys.sort((a, b) => (places.get(`key ${a.key}`) ?? MAX_ROWS) - (places.get(`key ${b.key}`) ?? MAX_ROWS));
  const search = parameters().get("search");
  const empty = !fleet.partitions.length ? "This worker holds no partition at present."
    : search || parameters().has("label") ? "No key here matches the filters." : "No key has reported here yet.";
  update(byId("keys"),
    heading(fleet.has_kafka ? "Keys on this worker" : "Keys", keys.length > 0 && (isHeld ? "order held while in use" : "recent peak score, limit 1")),
    keys.map(({ key, label, state, severity, muted_until, peak_score: peak }) =>
      link(["key", key], "key",
        html("span", { class: "top" }, html("i", { class: `dot ${severity ?? "calm"}`, title: severity }), shortName(keyName(label)),
          state !== "ready" && tag(state), muted_until && tag("muted")),
        // The limit is half way along the bar, which has room for any score.
        bar(peak / (1 + peak), `limited ${severity ?? "calm"}`),
        html("span", { class: "number" }, scoreText(peak)))),
    !keys.length && note(empty, search && fleet.has_kafka && [" ", html("a", { href: addressOf(["key", search]) }, "Ask the other workers for ", html("bdi", {}, search))]),
    more("keys", keys.length, fleet.matching_keys));
}

let recordCounts = [];

function recordsPerSecond(records) {
  const at = performance.now();
  recordCounts = [...recordCounts.filter(([then, seen]) => at - then < 30000 && seen <= records), [at, records]];
  const [since, before] = recordCounts[0];
  return at - since < 1000 ? null : ((records - before) * 1000) / (at - since);
}

function showFigures(fleet, log) {
  const { models } = fleet;
  const { open_incidents: open, critical_incidents: critical } = log;
  const card = (name, value, detail, tone) =>
    html("div", { class: "card" }, html("dt", {}, name), html("dd", { class: tone }, value), html("dd", {}, detail));
  const here = fleet.has_kafka ? " on this worker" : "";
  const holdsKeys = fleet.partitions.length > 0;
  update(byId("figures"),
    log.is_current
      ? card("Open incidents", whole(open), `${critical ? whole(critical) : "none"} critical`, critical ? "critical" : open && "warning")
      : card("Open incidents", "?", log.as_of ? [`${whole(open)} when last known, `, ago(log.as_of)] : "not known yet"),
    card(`Keys${here}`, holdsKeys ? whole(models.warming + models.ready + models.pinned) : "–", holdsKeys ? `${whole(models.warming)} warming up` : "it holds no partition"),
    card("Records a second", figure(fleet.rate), fleet.last_record_at ? ["last one ", ago(fleet.last_record_at)] : "none read yet"),
    card("Records read", whole(fleet.records), `${whole(fleet.rejections)} rejected${fleet.health === "ok" ? ` · ${whole(fleet.lag)} waiting` : ""}`));
}
