// What a bandit shows, and how that does against the rule.

import { shownActions } from "./findings.js";
import { percent } from "./format.js";
import { box, panel } from "./widgets.js";

/** @param {Decisions} decisions */
function againstRule({ against_rule: trial, rollout, fallback }) {
  if (!trial) return null;
  const signed = (/** @type {number} */ value) => `${value > 0 ? "+" : ""}${value.toPrecision(2)}`;
  const share = `The policy gets ${percent(rollout, 0)} of the decisions${fallback ? ", since the rule has taken over" : ""}.`;
  return box(
    "footer.faint",
    `${share} It earns ${signed(trial.gain)} a decision against your rule (95% interval: ${signed(trial.low)} to ${signed(trial.high)}).`,
  );
}

/** @param {Model} model */
export const actionsPanel = (model) =>
  model.decisions && panel("Actions", null, shownActions(model), againstRule(model.decisions));
