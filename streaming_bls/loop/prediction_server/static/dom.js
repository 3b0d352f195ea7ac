// Building elements. Strings always become text nodes, so nothing that a user types is markup.

const GOLDEN_SECTION = 0.618;

export const byId = (id) => document.getElementById(id);

export function html(tag, attributes, ...children) {
  return filled(document.createElement(tag), attributes, children);
}

export function svg(tag, attributes, ...children) {
  return filled(document.createElementNS("http://www.w3.org/2000/svg", tag), attributes, children);
}

function filled(element, attributes, children) {
  for (const [name, value] of Object.entries(attributes)) {
    if (name.startsWith("on")) element.addEventListener(name.slice(2), value);
    else if (name.startsWith("--")) element.style.setProperty(name, value);
    else if (value != null) element.setAttribute(name, value);
  }
  for (const child of children.flat()) if (child) element.append(child);
  return element;
}

// Leaves an unchanged element alone, so that selections last and screen readers stay quiet.
export function update(element, ...children) {
  const fresh = filled(element.cloneNode(), {}, children);
  if (!fresh.isEqualNode(element)) element.replaceChildren(...fresh.childNodes);
}

export const count = (number) => Math.round(number).toLocaleString("en");
export const percent = (share, digits = 1) => `${(100 * share).toFixed(digits)}%`;
export const plural = (number, noun) => `${count(number)} ${noun}${number === 1 ? "" : "s"}`;
export const pause = (milliseconds) => new Promise((resolve) => setTimeout(resolve, milliseconds));

export function say(id, tone, text) {
  byId(id).dataset.tone = tone;
  update(byId(id), text);
}

export function age(seconds) {
  const units = Object.entries({ day: 86400, hour: 3600, minute: 60 });
  const [unit, length] = units.find(([, length]) => seconds >= length) ?? [];
  return unit ? `${plural(Math.floor(seconds / length), unit)} ago` : "just now";
}

export const isSendKey = ({ key, ctrlKey, metaKey }) => key === "Enter" && (ctrlKey || metaKey);

// One action of a card at a time, so that a double click sends once.
export async function whileBusy(card, action, onFailure) {
  if (card.ariaBusy === "true") return;
  card.ariaBusy = true;
  try {
    await action();
  } catch (error) {
    onFailure(`That did not work: ${error.message}.`);
  } finally {
    card.ariaBusy = false;
  }
}

// Neighbours in the model's list of types get distant colours, clear of the red that means wrong.
export function hue(label, labels) {
  const typeOf = (each) => each.replace(/^[BI]-/, "");
  const place = [...new Set(labels.map(typeOf))].indexOf(typeOf(label));
  return 65 + 265 * (((place + 1) * GOLDEN_SECTION) % 1);
}
