// Numbers and times in words.

const display = { utc: false };

const whole = (value) => value.toLocaleString("en");
const counted = (count, noun) => `${whole(count)} ${noun}${count === 1 ? "" : "s"}`;
const words = (text) => text.replaceAll("_", " ");
const extent = (values) =>
  values.reduce(([low, high], value) => (value == null ? [low, high] : [Math.min(low, value), Math.max(high, value)]), [Infinity, -Infinity]);

function figure(value, digits = 3) {
  if (value == null) return "–";
  const size = Math.abs(value);
  if (size >= 1e9 || (size > 0 && size < 1e-4)) return value.toExponential(digits - 1);
  return size >= 10 ** (digits - 1) ? whole(Math.round(value)) : String(+value.toPrecision(digits));
}

const scoreText = (value) => (value != null && value < 10 ? value.toFixed(2) : figure(value));

// A reading and its expected value, to three digits or as many as show how they differ. Python's told_apart agrees.
function toldApart(value, expected) {
  if (value == null || expected == null) return [value == null ? "missing" : figure(value, 6), figure(expected, 6)];
  const size = Math.max(Math.abs(value), Math.abs(expected));
  if (!size) return ["0", "0"];
  const [first, last] = [size, Math.min(Math.abs(value - expected), size) || size].map((each) => Math.floor(Math.log10(each)));
  const digits = Math.max(3, first - last + 1);
  return [value, expected].map((each) =>
    size >= 1e-4 && size < 1e12 ? each.toFixed(Math.max(0, digits - first - 1)) : (+each.toPrecision(digits + 1)).toExponential());
}

// Such as 2024-05-01 06:00:00.000, in the display's time zone.
function wallClock(time) {
  const date = new Date(time);
  const shift = display.utc ? 0 : date.getTimezoneOffset() * 60_000;
  return new Date(date - shift).toISOString().slice(0, -1).replace("T", " ");
}
const instant = (time) => wallClock(time).slice(0, -4);

function duration(seconds) {
  const [size, unit] = [[86400, "days"], [3600, "h"], [60, "min"]].find(([size]) => seconds >= 2 * size) ?? [1, "s"];
  return `${figure(seconds / size, 2)} ${unit}`;
}
