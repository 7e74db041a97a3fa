// Build and update elements. Strings only ever become text nodes or attribute values, so a key cannot become markup.

function fill(node, attributes, children) {
  for (const [name, value] of Object.entries(attributes)) {
    if (value != null) node.setAttribute(name, value);
  }
  node.append(...children.flat(Infinity).filter(Boolean));
  return node;
}

export const html = (tag, attributes, ...children) => fill(document.createElement(tag), attributes, children);

export const svg = (tag, attributes, ...children) =>
  fill(document.createElementNS("http://www.w3.org/2000/svg", tag), attributes, children);

// Change only what differs, so that focus, selection and a click in progress survive a refresh.
function patch(old, fresh) {
  const wanted = [...fresh.childNodes];
  wanted.forEach((child, index) => {
    const present = old.childNodes[index];
    if (!present) old.append(child);
    else if (present.nodeName !== child.nodeName) present.replaceWith(child);
    else if (child.nodeType === Node.TEXT_NODE) {
      if (present.data !== child.data) present.data = child.data;
    } else if (!present.isEqualNode(child)) {
      for (const { name } of [...present.attributes]) if (!child.hasAttribute(name)) present.removeAttribute(name);
      for (const { name, value } of child.attributes) present.setAttribute(name, value);
      patch(present, child);
    }
  });
  while (old.childNodes.length > wanted.length) old.lastChild.remove();
}

export const show = (id, ...children) => patch(document.getElementById(id), html("div", {}, children));

export const count = (value) => value.toLocaleString("en");

export function number(value, digits = 4) {
  if (value == null) return "–";
  const size = Math.abs(value);
  if (size !== 0 && (size < 1e-4 || size >= 1e9)) return value.toExponential(2);
  return size >= 10 ** (digits - 1) ? count(Math.round(value)) : value.toPrecision(digits);
}

export const score = (value) => (value != null && value < 10 ? value.toFixed(2) : number(value, 3));

export function clock(milliseconds) {
  const date = new Date(milliseconds);
  const time = date.toLocaleTimeString([], { hourCycle: "h23" });
  return date.toDateString() === new Date().toDateString() ? time : `${date.toLocaleDateString()} ${time}`;
}

export function ago(instant) {
  const seconds = (Date.now() - Date.parse(instant)) / 1000;
  const [size, unit] = [[86400, "d"], [3600, "h"], [60, "min"]].find(([size]) => seconds >= 2 * size) ?? [1, "s"];
  const text = seconds < -60 ? clock(instant) : `${Math.max(0, Math.floor(seconds / size))} ${unit} ago`;
  return html("time", { datetime: instant, title: new Date(instant).toString() }, text);
}
