// The lists of incidents and labelled faults, and one of them in the incident view.

const VERDICT_TONES = { caught: "good", missed: "critical" };

const isProcess = (item) => item.kind === "process";
const toneOf = (item) => item.severity ?? VERDICT_TONES[item.verdict] ?? "soft";

function lengthOf(item) {
  const [from, to] = [onsetOf(item), endOf(item)];
  if (item.ending === null) return "still open";
  return from.time != null && to.time > from.time ? duration((to.time - from.time) / 1000) : counted(to.record - from.record + 1, "record");
}

// The table and the charts' readout take the same point of the same trace, so they cannot disagree.
const restingPoint = ({ kind, trace }) => (kind === "sensor" ? trace.first : trace.worst);

function readingsOf(item) {
  const { trace, kind, shares, reason } = item;
  const reading = (at) => ([feature, value, expected]) => ({ name: summary.features[feature], value: value[at], expected: expected[at] });
  const readings = [...trace.sensors.map(reading(restingPoint(item))), ...(kind === "sensor" ? [] : trace.others.map(reading(0)))];
  return readings.map((each, at) => ({ ...each, share: shares?.[at], fault: kind === "sensor" && reason }));
}

function findingOf(item) {
  if (item.verdict) {
    return {
      caught: item.delay ? `An incident opened after ${counted(item.delay, "record")}.` : "An incident opened on its first record.",
      missed: `No incident opened. The highest score was ${scoreText(item.trace.score[item.trace.worst])}.`,
      "already open": "It fell in an incident that had opened earlier.",
      "sensor alert": "Only a sensor alert was open.",
    }[item.verdict] ?? "The model was still in its first warm-up, so this counts in no figure.";
  }
  const named = readingsOf(item).filter(({ share }, at) => !at || (at < 3 && share >= LEAST_BLAME));
  if (!isProcess(item)) return ["sensor ", html("bdi", {}, named[0].name), ` ${words(item.reason)}`];
  return named.map(({ name, value, expected }, at) => [at && "; ", html("bdi", {}, name), ` ${toldApart(value, expected).join(", expected ")}`]);
}

function tagsOf(item) {
  if (item.verdict) return tag(item.verdict, toneOf(item));
  return [tag(isProcess(item) ? item.severity : "sensor", item.severity), summary.quality && isProcess(item) && !item.onFault && tag("false")];
}

function itemList(items, choose, aside = () => null) {
  const row = (item, at) =>
    html("div", { class: `incident ${toneOf(item)}`, role: "button", ...rowActions(at, () => choose(item)) },
      html("span", { class: "top" }, shortName(nameOf(item.key)), tagsOf(item), html("span", { class: "when" }, moment(onsetOf(item)))),
      html("span", { class: "finding" }, findingOf(item), aside(item)));
  return html("div", { class: "scroll", "data-list": "" }, items.map(row));
}

// On a narrow screen the view is below the lists, out of sight.
const opened = (choose) => (item) => {
  choose(item);
  if (byId("incident").offsetLeft === byId("lists").offsetLeft) byId("incident").scrollIntoView();
};

function showIncidents(choose) {
  const [listed, all] = [data.incidents.length, summary.incidents + summary.sensor_incidents];
  const aside = (incident) => html("small", {}, ` · ${lengthOf(incident)}`, isProcess(incident) && ` · peak ${scoreText(incident.peak)}`);
  show("incidents", heading("Incidents", all > 1 && "oldest first"),
    listed < all && note(`${whole(listed)} of ${whole(all)} are listed: the first sensor incidents, and those with the highest scores. The score charts mark them all.`),
    all ? itemList(data.incidents, opened(choose), aside) : note("None would have opened."));
}

function showFaults(choose) {
  const { faults, faultCount } = data;
  if (!faults.length) return;
  show("faults", heading("Labelled faults", faults.length > 1 && "missed first"),
    faults.length < faultCount && note(`${whole(faults.length)} of ${whole(faultCount)} are listed. The score charts mark them all.`),
    itemList(faults, opened(choose)));
}

function showItem(item, key) {
  if (!item) {
    const { incidents = 0, sensor_incidents: sensor = 0 } = data.keys[key]?.figures ?? {};
    const why = incidents + sensor || !data.keys[key] ? "None of its incidents is among those listed." : "No incident would have opened.";
    return view.show({ id: `key ${key}`, name: nameOf(key), above: note(why) });
  }
  const { trace, alike = [], verdict } = item;
  const model = modelOf(trace);
  const alikes = new Map(alike.map(([other, ...measures]) => [data.incidents[other], measures]));
  const likeness = (other) => html("small", {}, ` · cosine ${alikes.get(other)[0].toFixed(2)} · Jaccard ${alikes.get(other)[1].toFixed(2)}`);
  const isScored = trace.score[trace.worst] != null && item.kind !== "sensor";
  view.show({
    id: item.id ?? `fault ${data.faults.indexOf(item)}`,
    name: nameOf(key),
    tags: [verdict && tag("labelled fault", "fault"), tagsOf(item), item.onFault && tag("on a labelled fault", "good")],
    finding: findingOf(item),
    tone: toneOf(item),
    facts: {
      Onset: moment(onsetOf(item)),
      End: item.ending !== null && `${moment(endOf(item))}${item.ending ? `, ${words(item.ending)}` : ""}`,
      Lasted: lengthOf(item),
      "Peak score": isProcess(item) && scoreText(item.peak),
      "First record": source(onsetOf(item)),
    },
    chart: { ...model, marks: spanOf(item, model).marks, rests: model.order.indexOf(restingPoint(item)) },
    below: [
      trace.isThinned && note("Each point is one record: the one with the highest score of its stretch."),
      verdict && trace.sensors.length < trace.sensorCount && note(`These are the ${trace.sensors.length} of its ${trace.sensorCount} sensors that moved the most.`),
      html("h3", {}, !isScored ? "At its onset" : verdict ? "At its highest score" : ["Where ", html("bdi", {}, model.sensors[0].name), " was farthest off"],
        `: ${moment(pointsOf(trace)[restingPoint(item)])}`),
      readingsTable(readingsOf(item), isProcess(item)),
      isProcess(item) && note("The blame is over the whole incident."),
      alike.length > 0 && [
        html("h3", {}, "Incidents that look alike"),
        note("By the cosine of their shares, and the Jaccard index of their blamed sensors."),
        html("div", { id: "alike", class: "rows" }, itemList([...alikes.keys()], chooseItem, likeness)),
      ],
    ],
  });
}
