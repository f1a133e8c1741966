// The YAML editor: line numbers, validation while typing, a dry run, a backtest and saving.

import { $, callApi, debounce, createElement, showToast } from "./app.js";
import { showBacktest, showRecords } from "./records.js";

const form = $("#editor");
const { text, agent } = form.elements;
const validationMessage = $("#validation");
let savedText = text.value;
let errorLine = null;

const getFormValues = () => ({ name: agent.value.trim(), text: text.value });

function renderLineNumbers() {
  const count = Math.max(text.value.split("\n").length, 14);
  text.rows = count + 1;
  const numbers = Array.from({ length: count }, (_, index) => createElement(index + 1 === errorLine ? "del" : "span", {}, `${index + 1}\n`));
  $("#lines").replaceChildren(...numbers);
}

function showValidationResult(message, error) {
  errorLine = error?.line;
  validationMessage.className = `notice ${error ? "failing" : "good"}`;
  validationMessage.textContent = errorLine ? `Line ${errorLine}: ${message}` : message;
  renderLineNumbers();
}

async function runAndShowErrors(action) {
  const originalText = text.value;
  try {
    await action();
  } catch (error) {
    if (text.value === originalText) showValidationResult(error.message, error);
  }
}

const validateText = () =>
  runAndShowErrors(async () => {
    const submitted = getFormValues();
    const { schedule } = await callApi("POST", "validate", submitted);
    if (text.value === submitted.text) showValidationResult(`Valid. Runs ${schedule}.`);
  });

const scheduleValidation = debounce(validateText, 350);

form.addEventListener("input", () => {
  renderLineNumbers();
  scheduleValidation();
});

$("#try").addEventListener("click", async ({ currentTarget: button }) => {
  button.disabled = true;
  await runAndShowErrors(async () => showRecords($("#dry-run"), await callApi("POST", "try", getFormValues())));
  button.disabled = false;
});

$("#backtest")?.addEventListener("click", async ({ currentTarget: button }) => {
  button.disabled = true;
  const path = `agents/${encodeURIComponent(agent.value)}/backtest`;
  await runAndShowErrors(async () => showBacktest($("#dry-run"), await callApi("POST", path, { text: text.value, limit: 50 })));
  button.disabled = false;
});

form.addEventListener("submit", (event) => {
  event.preventDefault();
  runAndShowErrors(async () => {
    const { name, text: submittedText } = getFormValues();
    const path = `agents/${encodeURIComponent(name)}`;
    const { revision } = form.dataset;
    const file = revision ? await callApi("PUT", `${path}/file`, { text: submittedText, revision }) : await callApi("POST", "agents", getFormValues());
    savedText = submittedText;
    if (!revision) return location.assign(`/${path}`);
    form.dataset.revision = file.revision;
    showToast("Saved.");
  });
});

text.addEventListener("keydown", (event) => {
  if (event.key === "s" && (event.ctrlKey || event.metaKey)) {
    event.preventDefault();
    form.requestSubmit();
  }
});

addEventListener("beforeunload", (event) => text.value !== savedText && event.preventDefault());

// The picker passes its settings through session storage.
const pickerAgent = !form.dataset.revision && JSON.parse(sessionStorage.getItem("pickerAgent"));
if (pickerAgent) {
  sessionStorage.removeItem("pickerAgent");
  ({ name: agent.value, text: text.value } = pickerAgent);
}
renderLineNumbers();
validateText();
