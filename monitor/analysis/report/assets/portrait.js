// What is normal for a key: its correlation matrix, and its first two principal components.

function correlationChart({ features, percent: cells }, width) {
  const names = features.map((feature) => summary.features[feature]);
  const margin = Math.min(Math.max(...names.map((name) => name.length)), 20) * 6.2 + 10;
  const cell = Math.min((Math.min(width, 560) - margin) / names.length, 60);
  const side = cell * names.length;
  const centre = (at) => (at + 0.5) * cell;

  // A canvas, because 256 features make 65,536 cells.
  const canvas = html("canvas", { width: names.length, height: names.length, style: `left: ${margin}px; width: ${side}px` });
  const pen = canvas.getContext("2d");
  cells.forEach((row, i) => row.forEach((value, j) => {
    pen.fillStyle = `rgb(${value < 0 ? "214 110 30" : "50 125 200"} / ${Math.abs(value)}%)`;
    pen.fillRect(j, i, 1, 1);
  }));

  const readout = html("span", { class: "readout" });
  function pointermove(event) {
    const box = canvas.getBoundingClientRect();
    const [i, j] = [event.clientY - box.y, event.clientX - box.x].map((offset) => Math.floor(offset / cell));
    readout.textContent = cells[i]?.[j] == null ? "" : `${names[i]} and ${names[j]}: ${(cells[i][j] / 100).toFixed(2)}`;
  }
  const labels = names.map((name, at) => at % Math.ceil(11 / cell) === 0 && [
    svg("text", { class: "end", x: margin - 6, y: centre(at) + 4 }, clipped(name, 20)),
    svg("text", { class: "end", transform: `translate(${margin + centre(at) + 4},${side + 8}) rotate(-50)` }, clipped(name, 20)),
  ]);
  const values = cell >= 32 && cells.map((row, i) => row.map((value, j) =>
    svg("text", { class: `middle ${Math.abs(value) > 75 ? "strong" : "cell"}`, x: margin + centre(j), y: centre(i) + 4 }, (value / 100).toFixed(2)),
  ));
  const frame = svg("svg", { width: margin + side, height: side + 0.8 * margin + 8, role: "img", pointermove }, labels, values);
  return [html("div", { class: "matrix" }, canvas, frame), legend({}, readout)];
}

function componentsChart({ radii, normal, outliers, explained, leading }, width) {
  const [left, height] = [24, Math.min(width, 410)];
  const bottom = height - 22;
  const pairs = (flat) => flat.flatMap((value, at) => (at % 2 ? [] : [[value, flat[at + 1]]]));
  // Far outliers would shrink the ellipse to a dot, so they are drawn hollow on the border.
  const reach = radii.map((radius, axis) => {
    const farthest = extent(pairs(outliers).map((point) => Math.abs(point[axis])))[1];
    return Math.min(Math.max(1.05 * farthest, 1.4 * radius), 3 * radius) || 1;
  });
  const [x, y] = [scale(-reach[0], reach[0], left + 4, width - 4), scale(-reach[1], reach[1], bottom - 4, 4)];
  const dot = (kind) => (point) => {
    const held = point.map((value, axis) => Math.min(Math.max(value, -reach[axis]), reach[axis]));
    const beyond = held.some((value, axis) => value !== point[axis]);
    return svg("circle", { class: beyond ? `${kind} beyond` : kind, cx: x(held[0]), cy: y(held[1]), r: 2.5 });
  };
  const axis = (at) => `component ${at + 1}: ${percent(explained[at])} of the variance, led by ${clipped(summary.features[leading[at]], 20)}`;
  return [
    svg("svg", { width, height, role: "img" },
      svg("path", { class: "grid", fill: "none", d: `M${left},${y(0)}H${width}M${x(0)},0V${bottom}M${left},1H${width - 1}V${bottom}H${left}Z` }),
      pairs(normal).map(dot("normal")),
      pairs(outliers).map(dot("outlier")),
      svg("ellipse", { class: "limit", cx: x(0), cy: y(0), rx: x(radii[0]) - x(0), ry: Math.max(y(0) - y(radii[1]), 0.5) }),
      svg("text", { class: "middle", x: x(0), y: height - 6 }, axis(0)),
      svg("text", { class: "middle", transform: `translate(12,${y(0)}) rotate(-90)` }, axis(1)),
    ),
    legend({ normal: "normal", outlier: "outlier (hollow: farther out)" }),
  ];
}

function showPortrait(key) {
  const { portrait } = data.keys[key];
  const of = `${nameOf(key)}${portrait?.mode ? ` in mode ${portrait.mode}` : ""}`;
  show("correlation", title(`Correlations of ${of}`));
  show("components", title(`Principal components of ${of}`));
  if (!portrait) {
    const why = "Not drawn. This takes two features and some normal records, and only the keys with the most incidents get one.";
    return ["correlation", "components"].forEach((id) => byId(id).append(note(why)));
  }
  byId("correlation").append(
    note("Among its normal records. Blue features rise together, and orange ones move apart."),
    ...correlationChart(portrait, roomIn("correlation")),
  );
  byId("components").append(
    note("The ellipse is the limit in these two directions alone. An outlier inside it broke a relation that they do not show."),
    ...componentsChart(portrait, roomIn("components")),
  );
}
