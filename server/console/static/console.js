// Keeps the page current. The server renders everything; this swaps in the parts that changed.
const byId = (id) => document.getElementById(id);
const title = document.title;
const address = location.href;
// Long enough that a click meant for something else does not land on a button that has just appeared under it.
const SETTLE_MS = 600;

// Each live element as the server sent it, before times were localised or details opened.
const source = new WeakMap();
for (const element of document.querySelectorAll("[data-live] > *")) source.set(element, element.outerHTML);

function showTimes() {
  const relative = new Intl.RelativeTimeFormat("en");
  for (const time of document.querySelectorAll("time")) {
    const date = new Date(time.dateTime);
    const seconds = (date - Date.now()) / 1000;
    const [unit, size] = [["day", 86400], ["hour", 3600], ["minute", 60]]
      .find(([, each]) => Math.abs(seconds) >= 1.5 * each) ?? ["second", 1];
    const today = date.toDateString() === new Date().toDateString();
    time.title = date.toLocaleString();
    time.textContent = time.dataset.style === "relative"
      ? relative.format(Math.round(seconds / size), unit)
      : today ? date.toLocaleTimeString() : date.toLocaleString([], { dateStyle: "short", timeStyle: "short" });
  }
}

let settling;
function holdButtons() {
  const mark = (held) => document.querySelectorAll(".actions button").forEach((each) => (each.ariaDisabled = held));
  mark("true");
  clearTimeout(settling);
  settling = setTimeout(mark, SETTLE_MS, null);
}

// Unchanged elements stay as they are, and so keep their focus, selection and scroll position.
function merge(region, fresh) {
  const old = [...region.children];
  const next = [...fresh.children].map((element) => {
    const index = old.findIndex((each) => source.get(each) === element.outerHTML);
    if (index >= 0) return old.splice(index, 1)[0];
    source.set(element, element.outerHTML);
    return element;
  });
  const changed = old.length > 0 || next.length !== region.children.length;
  const link = region.contains(document.activeElement) && document.activeElement.getAttribute("href");
  old.forEach((each) => each.remove());
  next.forEach((each, index) => region.children[index] === each || region.insertBefore(each, region.children[index]));
  if (changed && link) {
    [...region.querySelectorAll("a")].find((each) => each.getAttribute("href") === link)?.focus({ preventScroll: true });
  }
  return changed;
}

let refreshing = false;
async function refresh() {
  if (refreshing || document.hidden || !document.querySelector("[data-live]:not(#config)")) return;
  refreshing = true;
  try {
    const answer = await fetch(address);
    byId("offline").hidden = answer.ok;
    if (!answer.ok) return;
    const page = new DOMParser().parseFromString(await answer.text(), "text/html");
    const regions = [...document.querySelectorAll("[data-live]")];
    if (regions.filter((region) => merge(region, page.getElementById(region.id))).length) holdButtons();
    showTimes();
  } catch {
    byId("offline").hidden = false;
  } finally {
    refreshing = false;
  }
}

// The catalog is large to render, and seldom changes.
const ticksPerRefresh = byId("tools") ? 4 : 1;
let ticks = 0;
let known;
function tick(waiting) {
  byId("offline").hidden = waiting !== null;
  if (waiting === null) return;
  byId("count").textContent = waiting.length;
  byId("count").hidden = !waiting.length;
  document.title = waiting.length ? `(${waiting.length}) ${title}` : title;
  if (known && waiting.some((id) => !known.includes(id))) {
    byId("done")?.remove();
    byId("spoken").textContent = `Calls waiting for you: ${waiting.length}`;
    if (!document.hasFocus() && window.Notification?.permission === "granted") {
      const notice = new Notification("A call is waiting for your approval", { tag: waiting.at(-1) });
      notice.onclick = () => (window.focus(), location.assign(`${document.body.dataset.root}/`));
    }
  }
  known = waiting;
  if (++ticks % ticksPerRefresh === 0) refresh();
}

// A browser allows six connections to one address, so one tab listens and tells the others.
const events = `${document.body.dataset.root}/events`;
const tabs = new BroadcastChannel(events);
tabs.onmessage = (message) => tick(message.data);
const tell = (waiting) => (tabs.postMessage(waiting), tick(waiting));
const listen = () => new Promise((giveUp) => {
  const stream = new EventSource(events);
  stream.onmessage = (message) => tell(JSON.parse(message.data));
  stream.onerror = () => {
    tell(null);
    if (stream.readyState === EventSource.CLOSED) giveUp();
  };
});
navigator.locks.request(events, listen);

addEventListener("submit", (event) => event.submitter?.ariaDisabled && event.preventDefault());
document.addEventListener("visibilitychange", () => (holdButtons(), refresh()));
addEventListener("keydown", (event) => {
  const search = document.querySelector("input[type=search]");
  if (event.key === "/" && search && event.target !== search) {
    event.preventDefault();
    search.focus();
  }
});
if (byId("notify") && window.Notification?.permission === "default") {
  byId("notify").hidden = false;
  byId("notify").onclick = () => Notification.requestPermission().then(() => byId("notify").remove());
}
if (byId("done")) history.replaceState(null, "", location.pathname);
showTimes();
holdButtons();
