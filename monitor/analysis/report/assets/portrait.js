// What is normal for a key: its correlation matrix, and its first two principal components.

const clipped = (text, most) => (text.length > most ? `${text.slice(0, most >> 2)}…${text.slice((most >> 2) + 1 - most)}` : text);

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
  const values = cell >= 34 && cells.map((row, i) => row.map((value, j) =>
    svg("text", { class: `middle ${Math.abs(value) > 75 ? "strong" : "cell"}`, x: margin + centre(j), y: centre(i) + 4 }, (value / 100).toFixed(2)),
  ));
  const frame = svg("svg", { width: margin + side, height: side + 0.8 * margin + 8, role: "img", pointermove }, labels, values);
  return [html("div", { class: "matrix" }, canvas, frame), html("div", { class: "legend" }, readout)];
}

function componentsChart({ radii, normal, outliers, explained, leading }, width) {
  const pairs = (flat) => flat.flatMap((value, at) => (at % 2 ? [] : [[value, flat[at + 1]]]));
  // Far outliers would shrink the ellipse to a dot, so they are drawn hollow on the border.
  const reach = radii.map((radius, axis) => {
    const farthest = extent(pairs(outliers).map((point) => Math.abs(point[axis])))[1];
    return Math.min(Math.max(1.05 * farthest, 1.4 * radius), 3 * radius) || 1;
  });
  const colours = palette();
  function draw(plot) {
    const pen = plot.ctx;
    const place = ([x, y]) => [plot.valToPos(x, "x", true), plot.valToPos(y, "y", true)];
    pen.save();
    pen.lineWidth = devicePixelRatio;
    for (const [points, colour, globalAlpha] of [[normal, colours.calm, 0.4], [outliers, colours.critical, 0.7]]) {
      Object.assign(pen, { fillStyle: colour, strokeStyle: colour, globalAlpha });
      for (const point of pairs(points)) {
        const held = point.map((value, axis) => Math.min(Math.max(value, -reach[axis]), reach[axis]));
        pen.beginPath();
        pen.arc(...place(held), 2.5 * devicePixelRatio, 0, 2 * Math.PI);
        pen[String(held) === String(point) ? "fill" : "stroke"]();
      }
    }
    const [centre, corner] = [[0, 0], radii].map(place);
    Object.assign(pen, { strokeStyle: colours.ink, globalAlpha: 1 });
    pen.setLineDash([5, 4]);
    pen.beginPath();
    pen.ellipse(...centre, corner[0] - centre[0], Math.max(centre[1] - corner[1], 0.5), 0, 0, 2 * Math.PI);
    pen.stroke();
    pen.restore();
  }
  const holder = html("div", { role: "img", "aria-label": "Records on the first two principal components" });
  const ranges = reach.map((far) => [-1.03 * far, 1.03 * far]);
  new uPlot({
    width,
    height: Math.min(width, 400),
    legend: { show: false },
    cursor: { show: false },
    scales: { x: { time: false, range: ranges[0] }, y: { range: ranges[1] } },
    series: [{}, { paths: () => null, points: { show: false } }],
    axes: [{ ...axisStyle(colours), size: 24 }, { ...axisStyle(colours), size: 40 }],
    hooks: { draw: [draw] },
  }, ranges, holder);
  const axis = (direction, at) => [`${direction}: ${percent(explained[at])} of the variance, led by `, html("bdi", {}, summary.features[leading[at]]), ". "];
  return [holder, note(["Across", "Up"].map(axis), "Outliers are red, and hollow if they lie farther out.")];
}

function showPortrait(key) {
  const portrait = data.keys[key]?.portrait;
  const of = () => [html("bdi", {}, nameOf(key)), portrait?.mode && [" in mode ", html("bdi", {}, portrait.mode)]];
  show("correlation", title(["Correlations of ", of()]));
  show("components", title(["Principal components of ", of()]));
  if (!portrait) {
    const why = "Not drawn. This takes two features and some normal records, and only the keys with the most incidents get one.";
    return ["correlation", "components"].forEach((id) => byId(id).append(note(why)));
  }
  const roomIn = (id) => Math.max(byId(id).clientWidth - 32, 220);
  byId("correlation").append(
    note("Among its normal records. Blue features rise together, and orange ones move apart."),
    ...correlationChart(portrait, roomIn("correlation")),
  );
  byId("components").append(
    note("The ellipse is the limit in these two directions alone. An outlier inside it broke a relation that they do not show."),
    ...componentsChart(portrait, roomIn("components")),
  );
}
