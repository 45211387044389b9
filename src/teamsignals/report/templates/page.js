// What the player and the editor both take from a page, and put on it.

const part = (within, name) => within.querySelector(`[data-part="${name}"]`);
const pageData = (id) => JSON.parse(document.getElementById(id)?.textContent ?? "null");
// recordings.csv, from the page or from a script beside it. A page that was passed on may lack it.
const recordings = window.recordings ?? pageData("table");

function clockTime(seconds) {
  const whole = Math.round(Math.max(seconds, 0));
  return new Date(whole * 1000).toISOString().slice(11, 19).replace(/^0(0:0?)?/, "");
}

// The address of the file in a row of recordings.csv, whose paths start at the report's folder.
function fileAddress(row) {
  const cell = recordings.rows[row][recordings.header.indexOf("path")];
  const path = cell.replace(new RegExp(`^'(?=${recordings.formula})`), "");
  const address = path.split("/").map(encodeURIComponent).join("/");
  if (/^[a-z]:\//i.test(path)) return `file:///${address.replace("%3A", ":")}`;
  return document.body.dataset.root + address;
}

// An element with properties and children. Text is only ever appended, so it stays text.
function make(tag, properties, ...children) {
  const element = Object.assign(document.createElement(tag), properties);
  element.append(...children.filter(Boolean));
  return element;
}

// Fills an element anew, and leaves the keyboard on the control that had it.
function refill(element, children) {
  const { id } = element.contains(document.activeElement) ? document.activeElement : {};
  element.replaceChildren(...children);
  if (id) document.getElementById(id)?.focus({ preventScroll: true });
}
