// The address holds what is chosen and the filters, so that Back, a reload and a shared link all show the same.

const FILTERS = ["search", "label", "since", "until"];
const PERIODS = { "1h": 3_600_000, "24h": DAY, "7d": 7 * DAY, "30d": 30 * DAY };

const parameters = () => new URLSearchParams(location.search);
const filters = () => [...parameters()].filter(([name]) => FILTERS.includes(name));

// A choice is ["incident", ID] or ["key", KEY].
const choiceInAddress = () => [...parameters()].find(([name]) => name === "incident" || name === "key");
const addressOf = (choice, kept = filters()) => `./?${new URLSearchParams(choice ? [choice, ...kept] : kept)}`.replace(/\?$/, "");
const remember = (state, address) => history.replaceState({ ...history.state, ...state }, "", address);

// Ages go by the monitor's clock, since the reader's may be wrong.
let clockShift = 0;
const now = () => Date.now() + clockShift;

function filterQuery() {
  return filters().map(([name, value]) => [name, name === "since" && PERIODS[value] ? new Date(now() - PERIODS[value]).toISOString() : value]);
}

function ageOf(time) {
  const seconds = (now() - Date.parse(time)) / 1000;
  const [size, unit] = [[86400, "d"], [3600, "h"], [60, "min"]].find(([size]) => seconds >= 2 * size) ?? [1, "s"];
  return seconds < -60 ? instant(time) : `${Math.max(0, Math.floor(seconds / size))} ${unit} ago`;
}
const ago = (time) => html("time", { datetime: time, title: new Date(time).toString() }, ageOf(time));

function showFilters(labels) {
  const given = parameters();
  const chosen = given.getAll("label");
  const names = new Set([...Object.keys(labels), ...chosen.map((text) => text.split("=")[0])]);
  update(byId("labels"), [...names].map((name) => {
    const listed = (Object.hasOwn(labels, name) ? labels[name] : []).map((value) => `${name}=${value}`);
    const options = new Set([...listed, ...chosen.filter((text) => text.startsWith(`${name}=`))]);
    return html("select", { "aria-label": name, "data-id": name }, html("option", { value: "" }, `Any ${name}`),
      [...options].map((value) => html("option", { value, "data-id": value }, value.replace("=", ": "))));
  }));
  const set = (control, value) => control !== document.activeElement && control.value !== value && (control.value = value);
  for (const menu of byId("labels").children) set(menu, chosen.find((text) => text.startsWith(`${menu.dataset.id}=`)) ?? "");
  set(byId("search"), given.get("search") ?? "");
  const isRange = given.has("until") || (given.has("since") && !PERIODS[given.get("since")]);
  set(byId("period"), isRange ? "range" : (given.get("since") ?? ""));
  byId("range").hidden = !isRange;
  for (const end of ["since", "until"]) set(byId(end), Date.parse(given.get(end)) && isRange ? instant(given.get(end)).slice(0, 16).replace(" ", "T") : "");
}

function storeFilters() {
  const period = byId("period").value;
  const time = (id) => byId(id).value && new Date(byId(id).value).toISOString();
  const given = [
    ["search", byId("search").value.trim()],
    ...[...byId("labels").children].map((menu) => ["label", menu.value]),
    ["since", period === "range" ? time("since") || new Date(now() - DAY).toISOString() : period],
    ["until", period === "range" && time("until")],
  ];
  remember({}, addressOf(choiceInAddress(), given.filter(([, value]) => value)));
}
