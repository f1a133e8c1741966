// The selector picker: shows a page and what would be extracted from it, and turns clicks into selectors.

import { $, $$, callApi, debounce, createElement } from "./app.js";
import { addField, getFields, setFields } from "./fields.js";
import { showRecords } from "./records.js";
import { inferField, queryAll, buildRecordSelector, buildSelector } from "./selectors.js";

const HINTS = {
  records: "Click one of the repeated items.",
  field: "Click a value inside an outlined record to add it as a field.",
  next: "Click the link to the next page.",
  select: "Click the part to watch. Click it again to widen it.",
  ignore: "Click each part to leave out.",
};
const OUTLINE_STYLES = `
  [data-theseus~=record] { outline: 2px solid #2b55d4 !important; outline-offset: 1px; }
  [data-theseus~=field] { background: #ffdf6b80 !important; }
  [data-theseus~=ignored] { outline: 2px dashed #b3261e !important; opacity: .4; }
  [data-theseus-hover] { outline: 2px dashed #e07800 !important; cursor: crosshair !important; }`;

const form = $("#settings");
const inputs = form.elements;
const frame = $("#page");
const urlInput = $(".watch input");
let preview, selectedSuggestion, pickMode, lastPicked, latestRequest;

const getPage = () => frame.contentDocument;

function setMessage(node, text) {
  node.textContent = text ?? "";
  node.hidden = !text;
}

async function loadPreview() {
  $("#message").classList.remove("failing");
  setMessage($("#message"), "Fetching the page…");
  try {
    preview = await callApi("POST", "previews", { url: urlInput.value, browser: $("#render").checked });
  } catch (error) {
    $("#message").classList.add("failing");
    return setMessage($("#message"), error.message);
  }
  setMessage($("#message"), "");
  $("#picker").hidden = false;
  setMessage($("#source"), preview.source);
  frame.hidden = preview.source !== null;
  if (!frame.hidden) frame.src = `/previews/${preview.id}`;
  for (const button of $$("[data-pick]")) button.hidden = preview.format !== "html";
  if (preview.format === "html") preview.suggestions.push({ kind: "records", settings: {}, records: 0 });
  inputs.agent.value = preview.name;
  inputs.kind.replaceChildren(...preview.suggestions.map((suggestion, index) => createElement("option", { value: index }, formatSuggestion(suggestion))));
  selectSuggestion(preview.suggestions[0]);
}

// Rounded down, so that 100% means that nothing is left out.
const formatCoverage = (coverage) => `${Math.floor(coverage * 100)}% of the main content`;

function formatSuggestion(suggestion) {
  const subject = describeSubject(suggestion);
  return suggestion.coverage === undefined ? subject : `${subject}: ${formatCoverage(suggestion.coverage)}`;
}

function describeSubject({ kind, settings, records }) {
  if (kind === "text") return settings.select ? "The text of the main part" : "The text of the page";
  if (kind === "product") return `This product's price and stock${settings.fields ? ", and the page's text" : ""}`;
  if (kind === "feed") return `The feed's ${records} entries`;
  return settings.records ? `A list of ${records} records (${settings.records})` : "A list that I pick";
}

function selectSuggestion(suggestion) {
  selectedSuggestion = suggestion;
  for (const section of $$("[data-for]")) section.hidden = !section.dataset.for.includes(selectedSuggestion.kind);
  for (const name of ["records", "next", "select", "ignore"]) inputs[name].value = selectedSuggestion.settings[name] ?? "";
  setFields(selectedSuggestion.settings);
  setPickMode({ records: selectedSuggestion.settings.records ? "field" : "records", text: "select" }[selectedSuggestion.kind]);
  updateResults();
}

function setPickMode(mode) {
  pickMode = preview.format === "html" ? mode : undefined;
  for (const button of $$("[data-pick]")) button.ariaPressed = button.dataset.pick === pickMode;
  $("#hint").textContent = HINTS[pickMode] ?? "The page as Theseus gets it.";
}

function getSettings() {
  const getInputValue = (name) => inputs[name].value.trim() || undefined;
  const kindSettings = {
    records: { records: getInputValue("records"), ...getFields(), next: getInputValue("next") },
    text: { select: getInputValue("select"), ignore: getInputValue("ignore") },
  }[selectedSuggestion.kind];
  const where = selectedSuggestion.kind === "text" ? undefined : getInputValue("where");
  const notify = getInputValue("notify") && [getInputValue("notify")];
  // A field that was removed or renamed must not stay in `allow_empty`.
  const optionalNames = selectedSuggestion.settings.allow_empty?.filter((name) => name in (kindSettings?.fields ?? {}));
  const allow_empty = optionalNames?.length ? optionalNames : undefined;
  return { url: preview.url, browser: $("#render").checked || undefined, ...selectedSuggestion.settings, ...kindSettings, allow_empty, where, every: getInputValue("every"), notify };
}

/** Show the records that the current settings extract. Returns their YAML, or undefined if they are invalid. */
async function updateResults() {
  outlineMatches();
  const request = (latestRequest = callApi("POST", `previews/${preview.id}/records`, { settings: getSettings() }));
  try {
    const extraction = await request;
    if (request === latestRequest) {
      setMessage($("#error"), "");
      setMessage($("#coverage"), [`This watches ${formatCoverage(extraction.coverage)}.`, ...(selectedSuggestion.notes ?? [])].join(" "));
      showRecords($("#results"), extraction);
    }
    return extraction.text;
  } catch (error) {
    if (request === latestRequest) setMessage($("#error"), error.message);
  }
}

function outlineMatches() {
  if (!getPage()?.body) return;
  for (const node of $$("[data-theseus]", getPage())) delete node.dataset.theseus;
  const markNodes = (nodes, role) => nodes.forEach((node) => (node.dataset.theseus = `${node.dataset.theseus ?? ""} ${role}`));
  const { records, select, ignore, next, fields = {} } = getSettings();
  const recordNodes = queryAll(getPage(), selectedSuggestion.kind === "text" ? select : records);
  markNodes(recordNodes, "record");
  markNodes(queryAll(getPage(), ignore), "ignored");
  markNodes(queryAll(getPage(), next?.split("::")[0]), "field");
  for (const field of Object.values(fields).filter((field) => !field.select?.startsWith(":not("))) {
    for (const record of recordNodes) markNodes(queryAll(record, `:scope ${(field.select ?? field).split("::")[0] || ":not(*)"}`).slice(0, 1), "field");
  }
}

/** Scroll the previewed page, but not the dashboard, to the first outlined record. */
function scrollToFirstRecord() {
  const top = getPage()?.querySelector("[data-theseus~=record]")?.getBoundingClientRect().top;
  if (top < 0 || top > frame.clientHeight * 0.6) frame.contentWindow.scrollBy(0, top - 60);
}

const CLICK_HANDLERS = {
  async records(node) {
    const records = buildRecordSelector(node);
    selectSuggestion({ ...(await callApi("POST", `previews/${preview.id}/fields`, { records })), kind: "records" });
  },
  field(node) {
    const record = node.closest("[data-theseus~=record]");
    if (!record) throw new Error("That is outside the records. To watch another list, pick one of its items as the record.");
    addField(inferField(node, record));
  },
  next(node) {
    inputs.next.value = buildSelector(node.closest("a") ?? node);
    setPickMode("field");
  },
  select(node) {
    const [currentNode] = queryAll(getPage(), inputs.select.value);
    const parentNode = currentNode?.contains(node) && currentNode === lastPicked && currentNode.parentElement;
    lastPicked = parentNode || node;
    inputs.select.value = buildSelector(lastPicked);
  },
  ignore(node) {
    inputs.ignore.value = [inputs.ignore.value, buildSelector(node)].filter(Boolean).join(", ");
  },
};

frame.addEventListener("load", () => {
  if (!preview) return;
  getPage().head.append(Object.assign(getPage().createElement("style"), { textContent: OUTLINE_STYLES }));
  getPage().addEventListener("mouseover", ({ target }) => target.toggleAttribute("data-theseus-hover", Boolean(pickMode)));
  getPage().addEventListener("mouseout", ({ target }) => target.removeAttribute("data-theseus-hover"));
  getPage().addEventListener("auxclick", (event) => event.preventDefault());
  getPage().addEventListener("click", async (event) => {
    event.preventDefault();
    try {
      await CLICK_HANDLERS[pickMode]?.(event.target);
      updateResults();
    } catch (error) {
      setMessage($("#error"), error.message);
    }
  });
  outlineMatches();
  scrollToFirstRecord();
});

form.addEventListener("input", debounce(updateResults, 250));
inputs.kind.addEventListener("change", () => {
  selectSuggestion(preview.suggestions[inputs.kind.value]);
  scrollToFirstRecord();
});
$("#render").addEventListener("change", loadPreview);
$("#type-field").addEventListener("click", () => addField({ name: "field", select: "" }).children[1].select());
for (const button of $$("[data-pick]")) button.addEventListener("click", () => setPickMode(button.dataset.pick));

$("#as-yaml").addEventListener("click", async () => {
  const text = await updateResults();
  if (!text) return;
  sessionStorage.setItem("pickerAgent", JSON.stringify({ name: inputs.agent.value, text }));
  location.assign("/new");
});

form.addEventListener("submit", async (event) => {
  event.preventDefault();
  const text = await updateResults();
  if (!text) return;
  try {
    const { name } = await callApi("POST", "agents", { name: inputs.agent.value.trim(), text });
    location.assign(`/agents/${encodeURIComponent(name)}`);
  } catch (error) {
    setMessage($("#error"), error.message);
  }
});

if (urlInput.value === sessionStorage.getItem("typedUrl")) loadPreview();
else if (urlInput.value.includes("${")) urlInput.value = ""; // A link must not be able to send a secret to another site.
else setMessage($("#message"), "Press Preview to fetch this page.");
