// The status page: asks the monitor for its state every two seconds, and follows the reader's choices.

const REFRESH_MS = 2000;
const PATIENCE_MS = 12000;
const HEALTH = {
  ok: ["Watching", "good"],
  idle: ["No record yet", ""],
  standby: ["Standing by", ""],
  unsure: ["Out of date", "warning"],
  waiting: ["Not consuming", "warning"],
  rejecting: ["Rejecting every record", "critical"],
  stalled: ["Stalled", "critical"],
  lost: ["Unreachable", "critical"],
};

let lastAnswer = null;

// Resolves to null for what does not exist, and rejects with the reason where that is not known.
async function ask(path, query) {
  const response = await fetch(`api/${path}?${new URLSearchParams(query)}`, { signal: AbortSignal.timeout(PATIENCE_MS) })
    .catch(() => Promise.reject(new Error("the monitor does not answer")));
  if (response.status === 404) return null;
  if (!response.ok) throw Object.assign(new Error((await response.text()).trim().slice(0, 300)), { status: response.status });
  return response.json();
}

// Return a function that runs `load` now and then again and again. `load` must draw nothing once `isLatest()` is false.
function repeating(load) {
  let [timer, latest] = [null, 0];
  return async function run(...given) {
    clearTimeout(timer);
    const [turn, began] = [++latest, performance.now()];
    try {
      await load(() => turn === latest, ...given);
    } finally {
      // A slow answer means a busy monitor, so ask less often.
      const pause = Math.min(5 * REFRESH_MS, Math.max(REFRESH_MS, 5 * (performance.now() - began)));
      if (turn === latest && !document.hidden) timer = setTimeout(run, pause);
    }
  };
}

function showHealth(health, problems) {
  document.body.dataset.health = health;
  update(byId("health"), tag(...HEALTH[health]));
  update(byId("problems"), problems.filter(Boolean).map((text) => warning(text)));
}

function showSummary(fleet, log) {
  const rejections = Object.entries(fleet.rejecting).map(([reason, count]) => `${whole(count)} for ${words(reason)}`);
  const health = fleet.health !== "ok" ? fleet.health : rejections.length ? "rejecting" : !log.is_current ? "unsure"
    : !fleet.partitions.length ? "standby" : fleet.records ? "ok" : "idle";
  document.title = `${log.is_current ? (log.open_incidents ? `(${log.open_incidents}) ` : "") : "(?) "}${fleet.monitor} · outlier-monitor`;
  update(byId("name"), fleet.monitor);
  showHealth(health, [
    fleet.health !== "ok" && `This worker scores no records: ${fleet.explanation}`,
    health === "rejecting" && `This worker has rejected records, and scored none since: ${rejections.join(", ")}. Its log names the fields.`,
    !log.is_current && (log.as_of
      ? `The incident log has not been read since ${instant(log.as_of)}, so incidents may have opened or ended unseen. ${log.problem ?? ""}`
      : `The incident log has not been read yet. ${log.problem ?? ""}`),
    ...fleet.failing_receivers.map((name) => `Notifications are not reaching the ${name}. They wait in Kafka.`),
  ]);
  update(byId("workers"), fleet.worker_ports.map((port, index) => {
    const url = Object.assign(new URL(location), { port });
    return html("a", { href: url, "aria-current": url.port === location.port && "page" }, `Worker ${index + 1}`);
  }));
  showFigures({ ...fleet, rate: recordsPerSecond(fleet.records) }, log);
}

const rowWith = (id) => [...document.querySelectorAll("#fleet [data-row]")].find((row) => row.dataset.id === id);

// `isFresh`: the reader asked for this, so the keys need not keep the order that they have on the screen.
const refreshLists = repeating(async (isLatest, isFresh) => {
  const rows = rowsShown();
  const query = (limit, kind) => [...filterQuery(), ["limit", limit], ...rowsInUse(kind).map((id) => ["keep", id])];
  let fleet, log;
  try {
    [fleet, log] = await Promise.all([ask("fleet", query(rows.keys, "key")), ask("incidents", query(Math.max(rows.open, rows.past), "incident"))]);
  } catch (error) {
    if (!isLatest()) return;
    document.title = document.title.replace(/^(\(\S+\) )?/, "(?) ");
    const since = lastAnswer ? `What you see is from ${instant(lastAnswer.fleet.now)}` : "Nothing is known";
    if (lastAnswer) {
      const old = { ...lastAnswer.log, is_current: false };
      showIncidents(old);
      showFigures({ ...lastAnswer.fleet, rate: null }, old);
    }
    return showHealth(error.status === 400 ? "unsure" : "lost", [`${since}: ${error.message}.`]);
  }
  if (!isLatest()) return;
  [lastAnswer, clockShift] = [{ fleet, log }, Date.parse(fleet.now) - Date.now()];
  // With nothing chosen, the panel opens on the worst there is, and stays there.
  const [worst, first] = [log.open.incidents[0], fleet.keys[0]];
  if (!panel.choice && (worst || first)) {
    remember({ shown: worst ? ["incident", worst.id] : ["key", first.key] });
    followAddress();
  }
  const focused = document.activeElement?.closest("#fleet [data-row]");
  showSummary(fleet, log);
  showFilters(log.labels);
  showIncidents(log);
  showKeys(fleet, !isFresh);
  // An incident that ends moves to the other list.
  if (focused && !focused.isConnected) rowWith(focused.dataset.id)?.focus({ preventScroll: true });
});

// What the panel last got. It stays, marked as old, when the monitor stops answering.
let known = {};

const refreshPanel = repeating(async (isLatest) => {
  if (!panel.choice) return showNotice("Keys and incidents appear here.");
  const [kind, name] = panel.choice;
  const askKey = (key) => ask("key", { key }).then((key) => ({ key, problem: null }), ({ message }) => ({ key: null, problem: message }));
  function draw(news) {
    if (!isLatest()) return;
    known = { ...known, ...news };
    panel.redraw = () => (kind === "key" ? showKey(known.key, known.problem, known.log) : showIncident(known.incident, known.key, known.log));
    byId("detail").classList.remove("stale");
    panel.redraw();
  }
  function fail({ message }) {
    if (!isLatest()) return;
    if (known.log) byId("detail").classList.add("stale");
    else showNotice(`This cannot be shown: ${message}.`);
  }
  const questions = kind === "key"
    ? [askKey(name), ask("incidents", { key: name, limit: 10 })]
    : [ask("incident", { id: name }), ask("incidents", { limit: 0 })];
  const [answer, log] = (await Promise.all(questions).catch(fail)) ?? [];
  if (!log || !isLatest()) return;
  if (kind === "key") return draw({ ...answer, log });
  if (!answer) return showNotice("The incident log has no incident with this id. It may be another monitor's, or older than the log keeps.");
  draw({ incident: answer, log });
  if (answer.status === "firing" && answer.key !== "*") draw(await askKey(answer.key));
});

function followAddress() {
  const choice = choiceInAddress() ?? history.state?.shown ?? null;
  document.body.classList.toggle("chosen", Boolean(choiceInAddress()));
  if (String(choice) !== String(panel.choice)) {
    [panel.choice, known] = [choice, {}];
    byId("detail").classList.remove("stale");
    byId("detail").scrollTop = 0;
    showNotice("Loading…");
    for (const row of document.querySelectorAll("[data-row]")) row.ariaCurrent = row.dataset.id === choice?.join(" ") ? "true" : null;
  }
  byId("back").href = addressOf(null);
  refreshPanel();
}

// Return to the row that was chosen, at the height on the screen that it had.
async function restorePlace() {
  const { focus, top, scroll = 0 } = history.state ?? {};
  document.activeElement?.closest("#filters") && document.activeElement.blur();
  followAddress();
  await refreshLists(true);
  const row = rowWith(focus);
  if (row?.offsetParent) {
    scrollBy(0, row.getBoundingClientRect().top - top);
    row.focus({ preventScroll: true });
  } else scrollTo(0, scroll);
  remember({ order: null });
}

function go(anchor) {
  const order = [...byId("keys").querySelectorAll("[data-id]")].map((row) => row.dataset.id);
  const place = { focus: anchor.dataset.id, top: anchor.getBoundingClientRect().top, scroll: scrollY, order };
  const { rows, before } = history.state ?? {};
  // On a phone the panel hides the lists, and the link back to them is to act as Back does.
  if (anchor.id === "back") {
    history.pushState({ rows, ...before }, "", anchor.href);
    return restorePlace();
  }
  remember(place);
  history.pushState({ rows, before: anchor.closest("#fleet") ? place : before }, "", anchor.href);
  followAddress();
  if (byId("fleet").offsetParent) return;
  scrollTo(0, 0);
  byId("detail").focus({ preventScroll: true });
}

document.addEventListener("click", (event) => {
  const [anchor, list] = [event.target.closest("main a"), event.target.dataset.more];
  if (list) {
    remember({ rows: { ...rowsShown(), [list]: Math.min(MAX_ROWS, 4 * rowsShown()[list]) } });
    refreshLists();
  } else if (anchor && !(event.ctrlKey || event.metaKey || event.shiftKey)) {
    event.preventDefault();
    go(anchor);
  }
});
byId("filters").addEventListener("input", () => {
  storeFilters();
  refreshLists(true);
});
document.addEventListener("visibilitychange", () => document.hidden || (refreshLists(), refreshPanel()));
addEventListener("popstate", restorePlace);
setInterval(() => document.querySelectorAll("time").forEach((time) => update(time, ageOf(time.dateTime))), 1000);
history.scrollRestoration = "manual";
restorePlace();
