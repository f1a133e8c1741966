// Renders the records of a dry run, or the events of a backtest, as a table.

import { createElement } from "./app.js";

const formatValue = (value) => (value === null ? "–" : typeof value === "object" ? JSON.stringify(value) : String(value));

function createCell(value) {
  const className = typeof value === "number" ? "number" : value === null ? "muted" : "";
  return createElement("td", { className }, createElement("span", { className: "clip", title: formatValue(value) }, formatValue(value)));
}

function createTable(records) {
  const names = [...new Set(records.flatMap(Object.keys))];
  if (names.length === 1 && records.length === 1) return createElement("p", { className: "diff pad" }, formatValue(records[0][names[0]]));
  const createHeading = (name) => createElement("th", { className: typeof records[0][name] === "number" ? "number" : "" }, name);
  const createRow = (record) => createElement("tr", {}, ...names.map((name) => createCell(record[name] ?? null)));
  const head = createElement("thead", {}, createElement("tr", {}, ...names.map(createHeading)));
  return createElement("div", { className: "scroll" }, createElement("table", {}, head, createElement("tbody", {}, ...records.map(createRow))));
}

const formatCount = (count, noun) => `${count} ${noun}${count === 1 ? "" : "s"}`;

function showTable(card, title, notes, rows) {
  const warnings = notes.map((warning) => createElement("p", { className: "pad muted small" }, warning));
  card.replaceChildren(createElement("h2", {}, title), ...warnings, ...(rows.length ? [createTable(rows)] : []));
  card.hidden = false;
}

export function showRecords(card, { records, total, notes }) {
  showTable(card, `${formatCount(total, "record")}${total > records.length ? `, the first ${records.length} shown` : ""}`, notes, records);
}

function describeChange({ record, previous, diff }) {
  if (diff?.length) return diff.map(({ removed, added }) => `${removed || "–"} → ${added || "–"}`).join("; ");
  const describeField = ([name, value]) => {
    const [oldText, newText] = [previous?.[name] ?? null, value].map(formatValue);
    return previous && oldText !== newText ? [`${name}: ${oldText} → ${newText}`] : [];
  };
  const changes = Object.entries(record ?? {}).flatMap(describeField);
  return (changes.length ? changes : Object.values(record ?? {}).map(formatValue)).join("; ");
}

export function showBacktest(card, { snapshots, events, total, failures, notes }) {
  const title = `${formatCount(total, "event")} in ${formatCount(snapshots, "stored check")}${total > events.length ? `, the last ${events.length} shown` : ""}`;
  const rows = events.map((event) => ({ time: new Date(event.at).toLocaleString(), event: event.event, key: event.key, change: describeChange(event) }));
  showTable(card, title, [...notes, ...failures.slice(0, 3).map(({ snapshot, cause }) => `${snapshot}: ${cause}`)], rows);
}
