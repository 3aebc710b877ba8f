// A model in brief, as its card and its page both give it.

import { count, figure, measureName, score, seriesName } from "./format.js";
import { recentScore } from "./health.js";
import { box, since, stat } from "./widgets.js";

/** @param {Model} model */
export function kindOf({ spec: { task, learner, target }, guard }) {
  const goal = task === "decide" ? "bandit" : `${task} ${task === "classify" || task === "regress" ? target : ""}`;
  return `${goal.trim()} · ${learner} · guard: ${guard}`;
}

/** @param {Model} model */
export function scoreStat(model) {
  const { measure, own, best, isBehind } = recentScore(model);
  const against = best
    ? `baseline ${score(measure, best.value)} (${seriesName(best.name)})`
    : own === undefined
      ? "nothing is scored yet"
      : "it has no baseline";
  return stat(measureName(measure), box(isBehind ? "span.odd" : "span", score(measure, own)), against);
}

/** @param {Model} model */
export function throughputStat({ events_per_second: rate, last_arrival, now }) {
  if (!last_arrival) return stat("Throughput", "–", "no events yet");
  const value = rate === 0 ? "Idle" : [rate >= 10 ? count(rate) : figure(rate), box("small", " /s")];
  return stat("Throughput", value, "last event ", since(last_arrival, now));
}
