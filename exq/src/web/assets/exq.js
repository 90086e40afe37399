// Conveniences only: every page works without this file.
"use strict";

// After so long without an answer the page says that it is stale, and after so long it asks anew.
const SLOW_MS = 3000;
const GIVE_UP_MS = 20000;
const MOST_NAMED = 10;

const root = document.documentElement;
const byId = (id) => document.getElementById(id);
const all = (selector) => [...document.querySelectorAll(selector)];
const ticked = () => all("input[name=job]:checked");

let refreshMs = 2000;
// While a form is on its way, an update would give a second click another token.
let sentAt = -Infinity;

// This runs before the first paint, so that the wrong theme never shows.
root.classList.add("scripted");
try {
  root.dataset.theme = localStorage.getItem("exq-theme") ?? "";
} catch {
  // Storage is blocked, so the system's theme applies.
}

function switchTheme() {
  const system = matchMedia("(prefers-color-scheme: dark)").matches ? "dark" : "light";
  const next = (root.dataset.theme || system) === "dark" ? "light" : "dark";
  root.dataset.theme = next === system ? "" : next;
  localStorage.setItem("exq-theme", root.dataset.theme);
}

function showSelection() {
  const toggle = byId("select-all");
  if (!toggle) return;
  const count = ticked().length;
  toggle.checked = count === all("input[name=job]").length;
  toggle.indeterminate = count > 0 && !toggle.checked;
  byId("selected").textContent = count ? `${count} selected` : "Select page";
  for (const button of all("button[value=selected]")) button.disabled = !count;
}

// Two parts with the same shape have the same controls in the same places.
function shape(part) {
  const describe = (element) => element.matches("button, .button, [type=checkbox]")
    ? [element.name, element.value, element.ariaLabel]
    : element.localName;
  return JSON.stringify([...part.querySelectorAll("*")].map(describe));
}

// Changes text and attributes in place, which keeps the focus, the ticks and a click that is under way.
function patch(old, fresh) {
  if (old.nodeName !== fresh.nodeName) return old.replaceWith(fresh);
  if (old.nodeValue !== fresh.nodeValue) old.nodeValue = fresh.nodeValue;
  if (old.nodeType !== Node.ELEMENT_NODE) return;
  for (const name of old.getAttributeNames()) if (!fresh.hasAttribute(name)) old.removeAttribute(name);
  for (const { name, value } of fresh.attributes) if (old.getAttribute(name) !== value) old.setAttribute(name, value);
  const [olds, freshes] = [[...old.childNodes], [...fresh.childNodes]];
  if (olds.length !== freshes.length) return old.replaceChildren(...freshes);
  olds.forEach((child, index) => patch(child, freshes[index]));
}

// Updates the parts that are marked `data-live`, and answers whether it left any as it was.
function update(page) {
  if (performance.now() - sentAt < GIVE_UP_MS) return true;
  // No row may move under someone who is about to press a button, or has ticked some.
  const isAiming = ticked().length > 0
    || document.querySelector("main [data-live] :is(button, .button, .actions, .check, [type=checkbox]):is(:hover, :focus-visible)");
  const selection = getSelection();
  let isHeld = false;
  for (const part of all("[data-live]")) {
    const fresh = page.getElementById(part.id);
    if (!fresh) continue;
    const isSame = shape(part) === shape(fresh);
    if (!selection.isCollapsed && part.contains(selection.anchorNode) || isAiming && !isSame) isHeld = true;
    else if (isSame) patch(part, fresh);
    else part.replaceWith(fresh);
  }
  showSelection();
  return isHeld;
}

function showState(state, trouble) {
  const [live, banner] = [byId("live"), byId("offline")];
  if (!live) return;
  live.dataset.state = live.textContent = live.ariaPressed === "true" ? state : "Paused";
  live.title = live.dataset.state === "Held"
    ? "Updates wait while you point at a button, or have ticked jobs or selected text"
    : "Pause or resume updates";
  const text = trouble ? `These figures are out of date. ${trouble}` : "";
  if (banner.textContent !== text) banner.textContent = text;
  banner.hidden = !text;
}

async function refresh() {
  // A URL that holds credentials can't be fetched.
  const url = location.origin + location.pathname + location.search;
  const response = await fetch(url, { signal: AbortSignal.timeout(GIVE_UP_MS) });
  const page = new DOMParser().parseFromString(await response.text(), "text/html");
  if (!response.ok || response.redirected) {
    return showState("Stale", page.getElementById("cause")?.textContent ?? "Reload the page to sign in again.");
  }
  if (byId("problem")) return location.reload();
  readInterval(page);
  showState(byId("live").ariaPressed === "true" && update(page) ? "Held" : "Live");
}

function readInterval(page) {
  refreshMs = 1000 * (page.getElementById("live")?.dataset.every ?? 2);
}

async function keepFresh() {
  if (document.hidden) {
    showState("Stale");
  } else if (byId("live")?.ariaPressed !== "false") {
    const silent = () => showState("Stale", "The dashboard's server doesn't answer.");
    const slow = setTimeout(silent, SLOW_MS);
    await refresh().catch(silent);
    clearTimeout(slow);
  }
  setTimeout(keepFresh, document.hidden ? 1000 : refreshMs);
}

addEventListener("DOMContentLoaded", () => {
  // A reload shouldn't report the last change again.
  if (byId("notice")) {
    const query = new URLSearchParams(location.search);
    for (const name of ["done", "count", "missed", "change"]) query.delete(name);
    history.replaceState(null, "", location.pathname + (query.size ? `?${query}` : ""));
  }
  readInterval(document);
  if (document.querySelector("#live, [data-retry]")) setTimeout(keepFresh, refreshMs);
});

addEventListener("pageshow", ({ persisted }) => {
  // Back may bring the page as it was left, with rows that are gone and a token that is spent.
  if (persisted) {
    for (const box of ticked()) box.checked = false;
    location.reload();
  }
  showSelection();
});

addEventListener("change", ({ target }) => {
  if (target.id === "select-all") for (const box of all("input[name=job]")) box.checked = target.checked;
  showSelection();
});

addEventListener("click", ({ target }) => {
  const button = target.closest("button");
  if (button?.id === "theme") switchTheme();
  if (button?.id === "dismiss") byId("notice").remove();
  if (button?.id === "live") {
    button.ariaPressed = button.ariaPressed !== "true";
    showState("Live");
  }
});

addEventListener("submit", (event) => {
  const question = event.submitter?.dataset.confirm;
  const names = event.submitter?.value === "selected" ? ticked().map((box) => box.ariaLabel) : [];
  if (names.length > MOST_NAMED) names.splice(MOST_NAMED, Infinity, `and ${names.length - MOST_NAMED} more`);
  if (question && !confirm([question, ...names].join("\n"))) event.preventDefault();
  else if (event.submitter?.formMethod !== "dialog") sentAt = performance.now();
});

addEventListener("keydown", (event) => {
  if (event.key !== "/" || event.ctrlKey || event.metaKey || event.target.type === "search") return;
  event.preventDefault();
  (byId("search") ?? document.querySelector(".find input")).focus();
});
