// The picker's list of fields, one row per field.

import { $, $$, createElement } from "./app.js";

const FIELD_TYPES = ["text", "int", "number", "price", "date", "url", "bool"];
const list = $("#fields");
// Per row, the settings that have no input createElement, such as `pattern`.
const extraSettings = new WeakMap();

export function addField({ name, select = ".", type = "", ...rest }, isKey = false) {
  const usedNames = new Set($$(".field-name", list).map((input) => input.value));
  let uniqueName = name;
  for (let suffix = 2; usedNames.has(uniqueName); suffix++) uniqueName = `${name}${suffix}`;
  const types = [createElement("option", { value: "" }, "as is"), ...FIELD_TYPES.map((typeName) => createElement("option", { selected: typeName === type }, typeName))];
  const removeButton = createElement("button", { type: "button", className: "quiet", ariaLabel: `Remove ${uniqueName}` }, "✕");
  const row = createElement(
    "div",
    {},
    createElement("input", { type: "checkbox", checked: isKey, ariaLabel: "Identifies the record", title: "Identifies the record" }),
    createElement("input", { className: "field-name", value: uniqueName, ariaLabel: "Name", required: true }),
    createElement("input", { className: "mono", value: select, ariaLabel: "Selector", spellcheck: false }),
    createElement("select", { ariaLabel: "Type" }, ...types),
    removeButton,
  );
  removeButton.addEventListener("click", () => {
    row.remove();
    list.dispatchEvent(new Event("input", { bubbles: true }));
  });
  extraSettings.set(row, rest);
  list.append(row);
  return row;
}

export function setFields({ fields = {}, key = [] }) {
  list.replaceChildren(...["Key", "Field", "Selector", "Type", ""].map((heading) => createElement("span", {}, heading)));
  for (const [name, field] of Object.entries(fields)) {
    addField({ ...(typeof field === "string" ? { select: field } : field), name }, [key].flat().includes(name));
  }
}

/** Return the keys `key` and `fields` of an agent file. */
export function getFields() {
  const key = [];
  const entries = $$(":scope > div", list).map((row) => {
    const [isKey, name, select, type] = row.children;
    const options = { ...(type.value && { type: type.value }), ...extraSettings.get(row) };
    if (isKey.checked) key.push(name.value);
    return [name.value, Object.keys(options).length ? { select: select.value, ...options } : select.value];
  });
  return { key: key.length > 1 ? key : key[0], fields: entries.length ? Object.fromEntries(entries) : undefined };
}
