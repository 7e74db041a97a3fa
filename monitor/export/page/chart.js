// A key's recent scores against the limit of 1, on a logarithmic scale, since a fault can score in the thousands.

import { clock, number, score, svg } from "./dom.js";

const HEIGHT = 230;
const [TOP, RIGHT, BOTTOM, LEFT] = [10, 8, 24, 44];
const FLOOR = 0.01;

export function chart(points, width) {
  const scores = points.map(([, value]) => Math.max(value, FLOOR));
  const low = Math.floor(Math.log10(Math.min(0.1, ...scores)));
  const high = Math.max(0.5, Math.log10(Math.max(...scores)) + 0.2);
  const [first, last] = [points[0][0], points.at(-1)[0]];
  const [right, base] = [width - RIGHT, HEIGHT - BOTTOM];
  const x = (second) => (last === first ? right : LEFT + ((second - first) / (last - first)) * (right - LEFT));
  const y = (value) => base - ((Math.log10(Math.max(value, FLOOR)) - low) / (high - low)) * (base - TOP);

  const grid = [];
  const stride = Math.ceil((high - low) / 6);
  for (let power = Math.ceil(low / stride) * stride; power <= high; power += stride) {
    const at = y(10 ** power);
    grid.push(
      svg("line", { class: power ? "grid" : "limit", x1: LEFT, x2: right, y1: at, y2: at }),
      svg("text", { x: LEFT - 8, y: at + 4, "text-anchor": "end" }, power > 3 ? `1e${power}` : `${+number(10 ** power, 5)}`),
    );
  }
  const ticks = last === first ? [1] : width < 520 ? [0, 1] : [0, 0.5, 1];
  const line = points.map(([second, value]) => `${x(second)},${y(value)}`).join(" ");
  const outliers = points.filter(([, value]) => value > 1).length;

  return svg(
    "svg",
    {
      class: "chart",
      viewBox: `0 0 ${width} ${HEIGHT}`,
      role: "img",
      "aria-label": `Recent scores: ${outliers} of ${points.length} are above the limit`,
    },
    svg("rect", { class: "above", x: LEFT, y: TOP, width: right - LEFT, height: y(1) - TOP }),
    grid,
    svg("text", { class: "limit-name", x: LEFT + 6, y: y(1) - 6 }, "limit"),
    ticks.map((part) =>
      svg(
        "text",
        { x: LEFT + part * (right - LEFT), y: HEIGHT - 5, "text-anchor": ["start", "middle", "end"][part * 2] },
        clock((first + part * (last - first)) * 1000),
      ),
    ),
    svg("polyline", { class: "line", points: line }),
    points.map(([second, value]) =>
      svg(
        "circle",
        { class: value > 1 ? "outlier" : "normal", cx: x(second), cy: y(value), r: value > 1 ? 3 : 2 },
        svg("title", {}, `${score(value)} at ${clock(second * 1000)}`),
      ),
    ),
  );
}
