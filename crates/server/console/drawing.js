// A model's timeline, as the chart takes it: scores along its events, with what happened drawn on them.

import {
  brief,
  capital,
  clock,
  count,
  counted,
  figure,
  isShare,
  percent,
  printable,
  range,
  score,
  seriesName,
} from "./format.js";
import { incidentState, recentScore } from "./health.js";

/** @typedef {import("./chart.js").Note} Note */

export const INKS = {
  model: "ink0",
  rule: "ink2",
  baseline: "ink10",
  incident: "ink4",
  drift: "ink1",
  quarantine: "ink3",
};

/** The events that a timeline covers. @param {Stretch[]} stretches @returns {Span} */
export const covered = (stretches) => [stretches[0].first_event, stretches[stretches.length - 1].last_event];

/** @param {Stretch} stretch */
export const middle = ({ first_event, last_event }) => (first_event - 1 + last_event) / 2;

/** @param {Model} model @param {string[]} names Of its series. @returns {import("./chart.js").Line[]} */
function namedLines({ timeline: { series, stretches } }, names) {
  return names.map((name) => ({
    name: seriesName(name),
    ink: name === "model" || name === "rule" ? INKS[name] : INKS.baseline,
    points: stretches.map((stretch) => [middle(stretch), stretch.scores[series.indexOf(name)]]),
    filled: name === "model",
    dashed: name === "last",
  }));
}

/** What even draws would have earned is a rough estimate, and is drawn only for want of another. @param {Model} model */
export function linesOf(model) {
  const { series } = model.timeline;
  return namedLines(model, series.length > 2 ? series.filter((name) => name !== "uniform") : series);
}

/** @param {Model} model @returns {Note[]} */
function incidentNotes(model) {
  return model.incidents.map((incident) => ({
    shape: "shade",
    ink: incident.outcome === "drift" || incident.outcome === "dismissed" ? INKS.drift : INKS.incident,
    from: incident.first_event - 1,
    to: incident.last_event,
    label: `Incident ${incident.id}`,
    detail: printable(
      `Incident ${incident.id}, ${incidentState(model, incident).words.toLowerCase()}: ${incident.summary}`,
    ),
  }));
}

/** @param {Model} model @returns {Note[]} */
function quarantineNotes({ quarantines }) {
  return quarantines.flatMap(({ id, events, count: size, by }) =>
    events.map(([first, last]) => ({
      shape: /** @type {const} */ ("bar"),
      ink: INKS.quarantine,
      from: first - 1,
      to: last,
      detail: printable(`Quarantine ${id}: ${counted(size, "event")}, by ${by}`),
    })),
  );
}

/** @param {Model} model @returns {Note[]} */
function pauseNotes({ backlog, events }) {
  const detail = `Paused: ${counted(backlog, "event")} not learned yet`;
  return backlog
    ? [{ shape: "shade", ink: INKS.baseline, from: events - backlog, to: events, label: "Paused", detail }]
    : [];
}

/** @param {Model} model @returns {Note[]} */
function versionNotes({ versions }) {
  return versions.map(({ version, events, cause }) => ({
    shape: "pin",
    ink: "chart-words",
    from: events,
    detail: `Version ${version}: ${cause}, after ${counted(events, "event")}`,
  }));
}

/** When an event arrived, as near as the stretches tell. @param {Stretch[]} stretches @param {number} event */
function arrivalOf(stretches, event) {
  return (stretches.find(({ last_event }) => last_event >= event) ?? stretches[stretches.length - 1]).time;
}

/** @param {Model} model @param {string} measure @param {Stretch} stretch */
export function describe(model, measure, stretch) {
  const scores = model.timeline.series.map(
    (name, place) => `${seriesName(name)} ${score(measure, stretch.scores[place])}`,
  );
  return `Events ${range([stretch.first_event, stretch.last_event])}. ${capital(scores.join(", "))}.`;
}

/** @param {Model} model @param {Span} [selected] @returns {import("./chart.js").Drawing} */
export function drawingOf(model, selected) {
  const { measure, stretches } = model.timeline;
  const [first, last] = covered(stretches);
  const eventTick = last / (last - first + 1) > 100 ? count : brief;
  const tip = (/** @type {number} */ x) => {
    const stretch = stretches.find(({ last_event }) => last_event >= x) ?? stretches[0];
    const rejected = stretch.rejected ? `, ${count(stretch.rejected)} rejected` : "";
    return `Events ${range([stretch.first_event, stretch.last_event])}\n${clock(stretch.time, model.now)}${rejected}`;
  };
  /** @type {Note[]} */
  const selection = selected
    ? [{ shape: "shade", ink: `${INKS.model} selected`, from: selected[0] - 1, to: selected[1] }]
    : [];
  return {
    x: {
      low: first - 1,
      high: last,
      tip,
      tick: (x) => `${eventTick(x)}\n${clock(arrivalOf(stretches, x), model.now)}`,
    },
    y: { low: 0, tip: (y) => score(measure, y), tick: isShare(measure) ? (y) => percent(y).replace(".0", "") : figure },
    lines: linesOf(model),
    notes: [
      ...incidentNotes(model),
      ...pauseNotes(model),
      ...quarantineNotes(model),
      ...versionNotes(model),
      ...selection,
    ],
  };
}

/** The model and the baseline that it is held to, small. @param {Model} model @returns {import("./chart.js").Drawing} */
export function sparklineOf(model) {
  const notes = incidentNotes(model).map((note) => ({ ...note, label: undefined }));
  const baseline = recentScore(model).best?.name;
  const lines = namedLines(model, baseline ? ["model", baseline] : ["model"]);
  return { x: {}, y: { low: 0 }, lines, notes, bare: true };
}
