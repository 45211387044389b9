// What all of the app's pages share: requests, messages, and parts that keep themselves current.

const BUSY_EVERY = 700; // ms between looks at the server while it works
const IDLE_EVERY = 3000; // ms
const address = (path) => new URL(path, location.origin + document.body.dataset.app).href;

function tell(title, text) {
  const dialog = document.getElementById("message");
  dialog.querySelector("h2").textContent = title;
  dialog.querySelector("p").textContent = text;
  dialog.showModal();
}

// Sends a button's request, and returns the answer. If it fails, it says why and returns null.
async function post(path, body, button) {
  const label = button.textContent;
  Object.assign(button, { disabled: true, textContent: button.dataset.waiting ?? label });
  try {
    const response = await fetch(address(path), { method: "POST", headers: { "Content-Type": "application/json" }, body: JSON.stringify(body) });
    const answer = await response.json();
    if (answer.go) location.href = answer.go;
    if (response.ok) return answer;
    tell("That did not work", answer.error);
  } catch {
    tell("That did not work", "teamsignals does not answer. If it has stopped, start it again.");
  } finally {
    Object.assign(button, { disabled: false, textContent: label });
  }
  return null;
}

// Makes `shown` like `fresh`, and keeps what is equal, so that a button outlasts a click on it.
function morph(shown, fresh) {
  if (shown.isEqualNode(fresh) || shown.disabled) return;
  const [old, anew] = [[...shown.childNodes], [...fresh.childNodes]];
  if (old.length !== anew.length || !shown.cloneNode().isEqualNode(fresh.cloneNode())) shown.replaceWith(fresh);
  else old.forEach((child, i) => morph(child, anew[i]));
}

let nextLook, looks = 0;
async function refresh() {
  clearTimeout(nextLook);
  const look = (looks += 1);
  try {
    const response = await fetch(location.href, { redirect: "manual" });
    const fresh = new DOMParser().parseFromString(await response.text(), "text/html");
    if (look !== looks) return;
    document.getElementById("gone").hidden = response.status !== 403;
    if (document.getElementById("then-reload") && response.status !== 403 && !fresh.getElementById("then-reload")) return location.reload();
    for (const live of fresh.querySelectorAll("[data-live]")) morph(document.getElementById(live.id), live);
  } catch {
    document.getElementById("gone").hidden = false;
  }
  nextLook = setTimeout(refresh, document.querySelector("[data-busy]") ? BUSY_EVERY : IDLE_EVERY);
}
if (document.querySelector("[data-live]")) nextLook = setTimeout(refresh, BUSY_EVERY);

addEventListener("click", async ({ target }) => {
  const button = target.closest("[data-post]");
  if (!button) return;
  const answer = await post(button.dataset.post, JSON.parse(button.dataset.body ?? "{}"), button);
  if (answer && !answer.go) refresh();
});

const sheet = document.getElementById("sheet");
if (sheet) {
  document.getElementById("print").onclick = () => sheet.contentWindow.print();
  const fit = () => (sheet.style.height = `${sheet.contentDocument.documentElement.offsetHeight + 2}px`);
  for (const event of ["load", "resize"]) addEventListener(event, fit);
}

// A report's link to the editor goes on to the team of the meeting that it names.
const editors = [...document.querySelectorAll("#editors a")];
const editor = editors.find((link) => editors.length === 1 || JSON.parse(link.dataset.meetings).includes(decodeURIComponent(location.hash.slice(1))));
if (editor) location.replace(editor.href + location.hash);
