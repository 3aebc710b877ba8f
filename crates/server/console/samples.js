// A few of the events that were rejected or quarantined, or that an incident is about.

import { modelPath } from "./api.js";
import { count } from "./format.js";
import { loaded } from "./loaded.js";
import { box, nothing, quoted, table } from "./widgets.js";

const MOST_COLUMNS = 14;
const LONGEST_CELL = 160;
/** In deviations, as the guard has it. */
const FAR = 6;

/** @typedef {Record<string, unknown>} Row */

/** @param {unknown} value */
function text(value) {
  // The last digits of a long number are only rounding.
  if (typeof value === "number") return String(Number(value.toPrecision(15)));
  const whole = typeof value === "string" ? value : JSON.stringify(value);
  return whole.length > LONGEST_CELL ? `${whole.slice(0, LONGEST_CELL)}…` : whole;
}

/** A decision with its context as columns, and without the actions that were offered. @param {Row} event @returns {Row} */
function flattened(event) {
  const { context, actions, ...rest } = event;
  return Array.isArray(actions) ? { ...rest, .../** @type {Row} */ (context) } : event;
}

/** @param {Model} model @param {Row[]} events @param {string} story The columns that it names come first. */
function eventTable({ spec, monitors }, events, story) {
  const known = new Set([...events.flatMap(Object.keys), ...Object.keys(monitors?.columns ?? {})]);
  const isNamed = (/** @type {string} */ name) => ` ${story.replace(/[=,]/g, " ")} `.includes(` ${name} `);
  const rank = (/** @type {string} */ name) => (isNamed(name) ? 0 : name === spec.target ? 1 : 2);
  const names = [...known]
    .filter((name) => name !== "_event" && name !== "_arrived")
    .sort((left, right) => rank(left) - rank(right));
  const shown = names.slice(0, MOST_COLUMNS);
  const cell = (/** @type {Row} */ event, /** @type {string} */ name) => {
    if (!Object.hasOwn(event, name)) return box("span.faint", "–");
    const [value, { mean = 0, deviation = 0 } = {}] = [event[name], monitors?.columns[name]];
    const isFar = typeof value === "number" && deviation > 0 && Math.abs(value - mean) > FAR * deviation;
    return isFar ? box("b.odd", text(value)) : text(value);
  };
  const classes = (/** @type {string} */ name) =>
    `${events.some((event) => typeof event[name] === "number") ? ".number" : ".together"}${isNamed(name) ? ".named" : ""}`;
  return [
    table(
      "Sample of events",
      [["Event", ".faint"], ...shown.map((name) => /** @type {[string, string]} */ ([name, classes(name)]))],
      events.map((event) => ({ cells: [count(Number(event._event)), ...shown.map((name) => cell(event, name))] })),
    ),
    names.length > shown.length && box("footer.faint", `And ${names.length - shown.length} more columns.`),
  ];
}

/** @param {Row[]} events */
function rejectedTable(events) {
  const cells = (/** @type {Row} */ event) => [
    count(Number(event._event)),
    quoted(text(event._rejected)),
    box("code", text(event._text)),
  ];
  return table(
    "Rejected events",
    [
      ["Event", ".faint.together"],
      ["Why", ".prose"],
      ["As it came", ".prose"],
    ],
    events.map((event) => ({ cells: cells(event) })),
  );
}

/** @param {Model} model @param {string} query @param {(events: Row[]) => Child} show */
function sample(model, query, show) {
  return loaded({
    key: query,
    path: modelPath(model.name, `/sample?${query}`),
    show: (/** @type {{ events: Row[] }} */ { events }) =>
      events.length ? show(events.map(flattened)) : nothing("None of these events is in the journal."),
  });
}

/** @param {Model} model */
export const rejectedSample = (model) =>
  model.rejected ? sample(model, "rejected=true", rejectedTable) : nothing("No event has been rejected.");

/** @param {Model} model @param {Quarantine} quarantine */
export const quarantineSample = (model, { id, reason }) =>
  sample(model, `quarantine=${id}`, (events) => eventTable(model, events, reason));

/** @param {Model} model @param {Incident} incident */
export const incidentSample = (model, { id, subject, summary }) =>
  subject === "rejected"
    ? rejectedSample(model)
    : sample(model, `incident=${id}`, (events) => eventTable(model, events, summary));
