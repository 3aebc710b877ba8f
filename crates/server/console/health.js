// What a model's state and its incidents amount to, in a word or two.

import { isShare } from "./format.js";

/** A loss this many times its baseline's is behind it, as for the alert; and a share, only by more than chance. */
const BEHIND = 1.1;
const BY_CHANCE = 0.005;

/** @param {Incident} incident */
export const canBeRepaired = ({ subject }) => ["labels", "inputs", "arrivals"].includes(subject);

/** @param {Incident} incident */
export const isUnrepaired = ({ outcome, quarantine }) => outcome === "burst" && quarantine === null;

/** Those that are open or still want repair, the newest first. @param {Model} model */
export const pendingIncidents = (model) =>
  model.incidents.filter((incident) => incident.outcome === "open" || isUnrepaired(incident)).reverse();

/** The quarantine that answered it, while that is in force. @param {Model} model @param {Incident} incident */
export const repairOf = (model, incident) => model.quarantines.find(({ id }) => id === incident.quarantine);

/** @param {Model} model @param {Incident} incident @returns {{ tone: Tone, words: string }} */
export function incidentState(model, incident) {
  if (incident.outcome === "open") {
    if (incident.needs_operator) return { tone: "bad", words: "Needs you" };
    return { tone: canBeRepaired(incident) ? "bad" : "warn", words: "Open" };
  }
  if (isUnrepaired(incident)) return { tone: "bad", words: "Not repaired" };
  if (repairOf(model, incident)) return { tone: "good", words: "Repaired" };
  if (incident.quarantine !== null) return { tone: "plain", words: "Released" };
  return { tone: "plain", words: incident.outcome === "drift" ? "Drift" : "Dismissed" };
}

/** @param {string} measure @param {number} one @param {number} other */
export const isBetter = (measure, one, other) => (measure === "reward" ? one > other : one < other);

/** The score of the last thousand events, and that of the best baseline. @param {Model} model */
export function recentScore({ recent, decisions, timeline: { measure } }) {
  const of = (/** @type {Figures} */ figures) =>
    figures.accuracy === undefined ? figures[measure] : 1 - figures.accuracy;
  const baselines = Object.entries(recent.baselines).flatMap(([name, figures]) => {
    const value = of(figures);
    return value === undefined ? [] : [{ name, value }];
  });
  // A bandit's baselines are rough estimates, so the best of them would often be only the luckiest.
  const best = decisions
    ? (baselines.find(({ name }) => name === "rule") ?? baselines.at(0))
    : baselines.sort((left, right) => (isBetter(measure, left.value, right.value) ? -1 : 1)).at(0);
  const own = of(recent.metrics);
  return {
    measure,
    own,
    best,
    isBehind:
      !decisions &&
      best !== undefined &&
      own !== undefined &&
      own > BEHIND * best.value + (isShare(measure) ? BY_CHANCE : 0),
  };
}

/** @param {Model} model @returns {{ tone: Tone, words: string }} */
export function health(model) {
  const pending = pendingIncidents(model);
  /** @type {[unknown, Tone, string][]} */
  const states = [
    [pending.some((incident) => incident.needs_operator || isUnrepaired(incident)), "bad", "Needs you"],
    [pending.length, pending.some(canBeRepaired) ? "bad" : "warn", "Incident open"],
    [model.stale, "warn", "Not answering"],
    [model.paused, "warn", "Paused"],
    [model.decisions?.fallback, "warn", "Fallen back"],
    [!model.last_arrival, "plain", model.labels?.waiting ? "Waiting for labels" : "No events yet"],
    [recentScore(model).isBehind, "warn", "Behind its baseline"],
  ];
  const [, tone, words] = states.find(([isSo]) => isSo) ?? [true, "good", "Healthy"];
  return { tone, words };
}
