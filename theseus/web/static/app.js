// Shared by every page: API calls, live updates, time formatting, the theme and keyboard shortcuts.

export const $ = (selector, root = document) => root.querySelector(selector);
export const $$ = (selector, root = document) => [...root.querySelectorAll(selector)];

export function createElement(tag, properties = {}, ...children) {
  const node = Object.assign(document.createElement(tag), properties);
  node.append(...children);
  return node;
}

export function debounce(action, milliseconds) {
  let timer;
  return () => {
    clearTimeout(timer);
    timer = setTimeout(action, milliseconds);
  };
}

export async function callApi(method, path, body) {
  const response = await fetch(`/api/${path}`, {
    method,
    headers: { "Content-Type": "application/json", "X-CSRF-Token": document.body.dataset.csrf },
    body: body && JSON.stringify(body),
  });
  const result = await response.json();
  if (!response.ok) throw Object.assign(new Error(result.error), result, { status: response.status });
  return result;
}

const clearToast = debounce(() => ($("#toast").textContent = ""), 5000);

export function showToast(text) {
  $("#toast").textContent = text;
  clearToast();
}

// Times

const TIME_UNITS = [["y", 31536000], ["d", 86400], ["h", 3600], ["min", 60], ["s", 1]];

function formatRelativeTime(date) {
  const seconds = (Date.now() - date) / 1000;
  const [unit, size] = TIME_UNITS.find(([, size]) => Math.abs(seconds) >= size) ?? [];
  if (!unit) return "now";
  const length = `${Math.floor(Math.abs(seconds) / size)} ${unit}`;
  return seconds < 0 ? `in ${length}` : `${length} ago`;
}

const dateFormat = new Intl.DateTimeFormat(undefined, { dateStyle: "medium", timeStyle: "medium" });

function formatTimeElements() {
  for (const option of $$("option[data-at]")) {
    option.textContent = dateFormat.format(new Date(option.dataset.at));
    delete option.dataset.at;
  }
  for (const time of $$("time")) {
    const date = new Date(time.dateTime);
    time.title = dateFormat.format(date);
    time.textContent = "absolute" in time.dataset ? time.title : formatRelativeTime(date);
  }
}

// Live updates: each element with data-live is replaced by the one with its id in a fresh copy of the page.

const renderedHtml = new Map($$("[data-live]").map((region) => [region.id, region.innerHTML]));
let revision = document.body.dataset.revision;

async function refreshLiveRegions() {
  const response = await fetch(location.href);
  if (!response.ok || response.redirected) return;
  const freshPage = new DOMParser().parseFromString(await response.text(), "text/html");
  document.title = freshPage.title;
  revision = freshPage.body.dataset.revision;
  for (const freshRegion of $$("[data-live]", freshPage)) {
    const region = document.getElementById(freshRegion.id);
    if (!region || renderedHtml.get(freshRegion.id) === freshRegion.innerHTML) continue;
    renderedHtml.set(freshRegion.id, freshRegion.innerHTML);
    const focused = region.contains(document.activeElement) && document.activeElement;
    const checkedValues = new Set($$(":checked", region).map((checkbox) => checkbox.value));
    const scrollPositions = $$(".scroll", region).map((pane) => pane.scrollLeft);
    region.replaceChildren(...freshRegion.childNodes);
    for (const checkbox of $$("[type=checkbox]", region)) checkbox.checked = checkedValues.has(checkbox.value);
    $$(".scroll", region).forEach((pane, index) => (pane.scrollLeft = scrollPositions[index] ?? 0));
    if (focused) $$("a, button, input", region).find((candidate) => getControlKey(candidate) === getControlKey(focused))?.focus({ preventScroll: true });
  }
  formatTimeElements();
  scrollTabIntoView();
}

/** Scroll the current tab into view, since the tab bar overflows on narrow screens. */
function scrollTabIntoView() {
  const [tabs, current] = [$(".tabs"), $(".tabs [aria-current]")];
  if (current && !tabs.scrollLeft) tabs.scrollLeft = current.offsetLeft - tabs.clientWidth / 2;
}

const getControlKey = (control) => control.dataset.control ?? control.href ?? control.dataset.post ?? control.value;

async function pollForChanges() {
  try {
    const summary = await callApi("GET", "summary");
    $("#offline").hidden = true;
    if (summary.revision !== revision && !document.hidden && getSelection().isCollapsed) await refreshLiveRegions();
    if (document.hidden) document.title = document.title.replace(/^(\(\d+\) )?/, summary.unread ? `(${summary.unread}) ` : "");
  } catch (error) {
    if (error.status === 401) location.reload();
    $("#offline").hidden = false;
  }
  formatTimeElements();
  setTimeout(pollForChanges, 2000);
}

// Buttons declare their API call in data attributes.

async function runButtonAction(button) {
  const { post, method = "POST", body, confirm: question, successMessage, redirect, selection } = button.dataset;
  if (question && !confirm(question)) return;
  const names = selection && $$(`${selection}:checked`).map((checkbox) => checkbox.value);
  if (names?.length === 0) return showToast("Select some agents first.");
  try {
    await callApi(method, post, { ...JSON.parse(body ?? "{}"), ...(names && { names }) });
    if (redirect) return location.assign(redirect);
    if (successMessage) showToast(successMessage);
    getSelection().removeAllRanges();
    await refreshLiveRegions();
  } catch (error) {
    showToast(error.message);
  }
}

function switchTheme() {
  const root = document.documentElement;
  const dark = root.dataset.theme ? root.dataset.theme === "dark" : matchMedia("(prefers-color-scheme: dark)").matches;
  root.dataset.theme = dark ? "light" : "dark";
  document.cookie = `theseus-theme=${root.dataset.theme}; path=/; max-age=31536000; samesite=lax`;
}

document.addEventListener("click", ({ target }) => {
  const button = target.closest("button");
  if (button?.dataset.post) runButtonAction(button);
  if (button?.id === "theme") switchTheme();
  if (button?.id === "help") $("#keys").showModal();
  if (target.dataset.selectAll) for (const checkbox of $$(target.dataset.selectAll)) checkbox.checked = target.checked;
});

document.addEventListener("change", ({ target }) => {
  if ("autoSubmit" in target.dataset) target.form.requestSubmit();
});

document.addEventListener("selectionchange", () => {
  const [button, selection] = [$("#ignore"), getSelection()];
  if (!button) return;
  button.hidden = selection.isCollapsed || !$("#text").contains(selection.anchorNode);
  if (button.hidden) return;
  const fragment = selection.getRangeAt(0).cloneContents();
  for (const deletion of $$("del", fragment)) deletion.remove();
  button.dataset.body = JSON.stringify({ text: fragment.textContent });
});

// The picker fetches a page automatically only if its URL was typed into this form, not taken from a link.
document.addEventListener("submit", ({ target }) => {
  if (target.matches(".watch")) sessionStorage.setItem("typedUrl", target.elements.url.value);
});

// Keyboard

function moveFocus(offset) {
  const targets = $$("[data-focus-target]");
  targets[Math.max(0, Math.min(targets.length - 1, targets.indexOf(document.activeElement) + offset))]?.focus();
}

document.addEventListener("keydown", (event) => {
  if (event.ctrlKey || event.metaKey || event.altKey || event.target.closest("input, textarea, select")) return;
  const control = $$("[data-key]").find((candidate) => candidate.dataset.key === event.key);
  if (event.key === "j" || event.key === "k") moveFocus(event.key === "j" ? 1 : -1);
  else if (control) control.click();
  else return;
  event.preventDefault();
});

for (const marker of $$("[data-read]")) callApi("POST", "read", JSON.parse(marker.dataset.read)).then(refreshLiveRegions);
formatTimeElements();
scrollTabIntoView();
if (revision) setTimeout(pollForChanges, 2000);
