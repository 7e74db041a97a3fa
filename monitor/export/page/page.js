// The status page: asks the monitor for its state every two seconds, and draws it.

import { chart } from "./chart.js";
import { ago, clock, count, html, number, score, show, svg } from "./dom.js";

const REFRESH_MS = 2000;
const PATIENCE_MS = 10000;
const [FIRST_INCIDENTS, FIRST_KEYS, MAX_ROWS] = [5, 50, 10000];
const HEALTH = { ok: "Watching", waiting: "Not consuming", stalled: "Stalled", lost: "Unreachable" };

const search = document.getElementById("search");
const rows = { incidents: FIRST_INCIDENTS, keys: FIRST_KEYS };
let readings = [];
let latestRequest = 0;
let timer;

const chosenKey = () => new URLSearchParams(location.search).get("key");
const keyLink = (key) => `?${new URLSearchParams({ key })}`;
const tag = (text, tone = "") => html("span", { class: `tag ${tone}` }, text);
const note = (...text) => html("p", { class: "note" }, text);
const muted = ({ muted_until }) => muted_until && tag(`muted until ${clock(muted_until)}`);
const heading = (title, aside) => html("h2", {}, title, aside && html("small", {}, aside));

function bar(fraction, tone) {
  const width = `${(100 * Math.min(1, Math.max(0, fraction))).toFixed(1)}%`;
  return svg("svg", { class: `bar ${tone}`, "aria-hidden": "true" }, svg("rect", { width, height: "100%" }));
}

function more(list, shown, total) {
  if (shown >= total) return null;
  if (shown >= MAX_ROWS) return note("Search to find the rest.");
  return html("button", { "data-more": list }, `Show more (${count(total - shown)} left)`);
}

function recordsPerSecond(records) {
  const now = performance.now();
  readings = [...readings.filter(([at, seen]) => now - at < 30000 && seen <= records), [now, records]];
  const [since, before] = readings[0];
  return now - since < 1000 ? null : ((records - before) * 1000) / (now - since);
}

function drawHealth(health, problems) {
  document.body.dataset.health = health;
  show("health", tag(HEALTH[health], { ok: "good", waiting: "warning" }[health] ?? "critical"));
  show("problems", problems.filter(Boolean).map((text) => html("p", { class: "problem" }, text)));
}

function drawSummary(fleet) {
  const { models, open_incidents: open, critical_incidents: critical } = fleet;
  document.title = `${open ? `(${open}) ` : ""}${fleet.monitor} · outlier-monitor`;
  show("name", fleet.monitor);
  drawHealth(fleet.health, [
    fleet.health !== "ok" && `No records are being scored: ${fleet.explanation}`,
    ...fleet.failing_receivers.map((name) => `Notifications are not reaching the ${name}. They wait in Kafka.`),
  ]);
  show("workers", fleet.worker_ports.map((port, index) => {
    const url = Object.assign(new URL(location), { port });
    return html("a", { href: url, "aria-current": url.port === location.port ? "page" : null }, `Worker ${index + 1}`);
  }));

  const figure = (name, value, detail, tone) =>
    html("div", { class: "card" }, html("dt", {}, name), html("dd", { class: tone }, value), html("dd", {}, detail));
  const rate = recordsPerSecond(fleet.records);
  const tone = critical ? "critical" : open ? "warning" : "";
  show(
    "figures",
    figure("Open incidents", count(open), open ? `${count(critical)} critical` : "none critical", tone),
    figure("Keys", count(models.warming + models.ready + models.pinned), `${count(models.warming)} warming up`),
    figure("Records a second", rate === 0 ? "0" : number(rate, 3),
      fleet.last_record_at ? ["last one ", ago(fleet.last_record_at)] : "none read yet"),
    figure("Records read", count(fleet.records), `${count(fleet.rejections)} rejected · ${count(fleet.lag)} waiting`),
  );
}

function incidentLines(incident, title) {
  return [
    html("span", { class: "top" }, title, tag(incident.severity, incident.severity), muted(incident),
      html("span", { class: "when" }, incident.started_at && ago(incident.started_at))),
    html("span", { class: "finding" }, incident.finding),
  ];
}

function drawLists(fleet, selected) {
  const link = (key, kind, ...children) =>
    html("a", { class: kind, href: keyLink(key), "data-key": key, "aria-current": key === selected ? "true" : null }, children);
  const name = (label) => html("bdi", { class: "name" }, label || "(no key)");

  const incidents = fleet.incidents.slice(0, rows.incidents);
  show(
    "incidents",
    heading("Open incidents", incidents.length > 1 && "critical first"),
    incidents.map((incident) =>
      incident.key === "*" && incident.kind === "silence"
        ? html("div", { class: `incident ${incident.severity}` }, incidentLines(incident, name("All keys")))
        : link(incident.key, `incident ${incident.severity}`, incidentLines(incident, name(incident.label)))),
    !incidents.length && note(search.value ? "None matches the search." : "No incident is open."),
    more("incidents", incidents.length, fleet.matching_incidents),
  );

  const keys = fleet.keys.slice(0, rows.keys);
  show(
    "keys",
    heading("Keys", keys.length > 0 && "recent peak score, limit 1"),
    keys.map((key) => {
      const tone = key.severity ?? "calm";
      const peak = key.peak_score;
      return link(key.key, "key",
        html("span", { class: "top" }, html("i", { class: `dot ${tone}`, title: key.severity }), name(key.label),
          key.state !== "ready" && tag(key.state), key.muted_until && tag("muted")),
        // The limit is half way along the bar, which has room for any score.
        bar(peak / (1 + peak), `limited ${tone}`),
        html("span", { class: "number" }, score(peak)));
    }),
    !keys.length && note(search.value ? "No key matches the search." : "No key has reported yet."),
    more("keys", keys.length, fleet.matching_keys),
  );
}

function featureTable({ features, score: latest }) {
  const blaming = latest > 1;
  const ordered = blaming ? features.toSorted((a, b) => b.share - a.share) : features;
  const row = ({ name, value, expected, share }) => {
    const blamed = blaming && share >= 0.15;
    const gap = value == null || expected == null ? null : value - expected;
    return html("tr", { class: blamed ? "blamed" : null },
      html("th", { scope: "row" }, html("bdi", {}, name)),
      html("td", {}, blamed && gap != null && (gap > 0 ? "▲ " : "▼ "), value == null ? "missing" : number(value)),
      html("td", {}, number(expected)),
      html("td", { class: "wide" }, gap > 0 && "+", number(gap, 2)),
      blaming && html("td", {}, html("span", { class: "share" }, bar(share, blamed ? "critical" : "calm"),
        html("span", {}, `${Math.round(100 * share)}%`))));
  };
  return html("table", {},
    html("thead", {}, html("tr", {}, ["Feature", "Actual", "Expected"].map((text) => html("th", {}, text)),
      html("th", { class: "wide" }, "Difference"), blaming && html("th", {}, "Blame"))),
    html("tbody", {}, ordered.map(row)));
}

function drawDetail(key, detail) {
  const back = html("a", { class: "back", href: "./", "data-back": "" }, "← All keys");
  if (!detail) {
    const unknown = ["This worker holds no key ", html("bdi", { class: "name" }, key),
      ". Another worker may hold it, or it may have expired."];
    return show("detail", back, note(key == null ? "Keys appear here once they report." : unknown));
  }
  const fact = (name, value) => html("div", {}, html("dt", {}, name), html("dd", {}, value));
  const width = document.getElementById("detail").clientWidth - 32;
  show(
    "detail",
    back,
    html("h2", { class: "title" }, html("bdi", {}, detail.label || "(no key)"), tag(detail.state),
      detail.mode && tag(`mode ${detail.mode}`), muted(detail)),
    html("div", {}, detail.incidents.map((incident) =>
      html("div", { class: `incident ${incident.severity}` },
        incidentLines(incident, html("span", { class: "name" }, `${incident.kind} incident`))))),
    html("dl", { class: "facts" }, fact("Score", score(detail.score)), fact("Distance", score(detail.distance)),
      fact("Records", count(detail.records)), fact("Last record", detail.last_time ? ago(detail.last_time) : "–")),
    html("h3", {}, "Recent scores"),
    detail.history.length ? chart(detail.history, Math.max(width, 260))
      : note(detail.state === "warming" ? `Learning what is normal. Scores start after ${count(detail.warmup)} records.`
        : "No record has been scored since this worker took the key."),
    detail.features.length > 0 && [html("h3", {}, "Latest record"), featureTable(detail)],
  );
}

async function ask(path, query) {
  const response = await fetch(`${path}?${new URLSearchParams(query)}`, { signal: AbortSignal.timeout(PATIENCE_MS) });
  if (response.status === 404 && path === "api/key") return null;
  if (!response.ok) throw new Error(`HTTP ${response.status}`);
  return response.json();
}

async function refresh() {
  clearTimeout(timer);
  const request = ++latestRequest;
  const began = performance.now();
  try {
    const fleet = await ask("api/fleet", { search: search.value.trim(), limit: Math.max(rows.incidents, rows.keys) });
    // Until a key is chosen, the panel follows the worst one.
    const key = chosenKey() ?? fleet.keys[0]?.key;
    const detail = key == null ? null : await ask("api/key", { key });
    if (request !== latestRequest) return;
    document.body.classList.toggle("chosen", chosenKey() != null);
    drawSummary(fleet);
    drawLists(fleet, key);
    drawDetail(key, detail);
  } catch (error) {
    if (request !== latestRequest) return;
    drawHealth("lost", [`The monitor does not answer, so what you see is out of date (${error.message}).`]);
  }
  // A slow answer means a busy monitor, so ask less often.
  const pause = Math.min(PATIENCE_MS, Math.max(REFRESH_MS, 20 * (performance.now() - began)));
  if (!document.hidden) timer = setTimeout(refresh, pause);
}

document.addEventListener("click", (event) => {
  const target = event.target.closest("[data-key], [data-back], [data-more]");
  if (!target || event.ctrlKey || event.metaKey || event.shiftKey) return;
  event.preventDefault();
  const list = target.dataset.more;
  if (list) rows[list] = Math.min(MAX_ROWS, rows[list] * 4);
  else history.pushState(null, "", target.href);
  refresh().then(() => list || document.getElementById("detail").scrollIntoView({ block: "nearest" }));
});
search.addEventListener("input", refresh);
document.addEventListener("visibilitychange", refresh);
window.addEventListener("popstate", refresh);
refresh();
