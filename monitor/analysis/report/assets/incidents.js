// The list of incidents, and one of them in detail.

const topFeature = (incident) => summary.features[incident.blamed[0]?.[0]] ?? "–";
const isProcess = (incident) => incident.kind === "process";
const isFalse = (incident) => summary.quality && isProcess(incident) && !incident.onFault;

function lengthOf(incident) {
  if (!incident.ending) return "still open";
  if (incident.time != null && incident.end != null) return duration((incident.end - incident.time) / 1000);
  return isProcess(incident) ? counted(incident.records, "record") : "–";
}

function showIncidents(choose) {
  const [listed, all] = [data.incidents.length, summary.incidents + summary.sensor_incidents];
  const rows = data.incidents.map((incident) => [
    moment(incident),
    nameCell(nameOf(incident.key)),
    lengthOf(incident),
    isProcess(incident) ? figure(incident.peak) : "–",
    nameCell(topFeature(incident), 22),
    [isProcess(incident) ? tag(incident.severity, incident.severity) : tag(words(incident.reason)), isFalse(incident) && [" ", tag("false")]],
  ]);
  const hint = listed < all ? `${whole(listed)} of ${whole(all)}, by the highest score. The charts mark them all.` : "Choose one to see what moved.";
  show("incidents", title("Incidents"), note(all ? hint : "None would have opened."), all && table(["opened", "key", ">lasted", ">peak", "top feature", ""], rows, choose));
}

function showIncident(index, choose) {
  const incident = data.incidents[index];
  const { trace, alike } = incident;
  const ending = incident.ending ? `Ended after ${lengthOf(incident)}: ${words(incident.ending)}.` : "Still open at the end.";
  const label = summary.quality && isProcess(incident) && (incident.onFault ? tag("on a labelled fault", "good") : tag("on no labelled fault"));
  const blamed = incident.blamed.map(([feature, value, expected, share]) => [
    summary.features[feature],
    figure(value, 4),
    figure(expected, 4),
    bar(share, `${Math.round(100 * share)}%`),
  ]);
  show("incident",
    title(`${nameOf(incident.key)}, ${moment(incident)}`, tag(incident.severity, incident.severity), label),
    note(isProcess(incident)
      ? `${ending} Values are at its peak score of ${figure(incident.peak)}, and shares are over all of it.`
      : `The sensor was ${words(incident.reason)}. ${ending}`),
    table(["feature", ">actual", ">expected", "share of the blame"], blamed),
  );
  if (trace) {
    byId("incident").append(
      html("h3", {}, `The ${counted(trace.records, "record")} around it`),
      ...trace.features.map((lines) => traceChart(trace, lines, roomIn("incident"))),
      legend({ value: "actual", expected: "expected from the other features, for outliers" }),
    );
  }
  if (alike.length) {
    const rows = alike.map(([other, cosine, jaccard]) => {
      const like = data.incidents[other];
      return [moment(like), nameCell(nameOf(like.key)), cosine.toFixed(2), jaccard.toFixed(2)];
    });
    byId("incident").append(
      html("h3", {}, "Incidents that look alike"),
      note("By the cosine of their shares, and the Jaccard index of their blamed features."),
      html("div", { id: "alike" }, table(["opened", "key", ">cosine", ">Jaccard"], rows, (at) => choose(alike[at][0]))),
    );
  }
  markRow("incidents", index);
}
