// What only a bandit has: its actions, and the join of rewards to decisions.

import { shownActions } from "./findings.js";
import { count, percent } from "./format.js";
import { Component, h } from "./vendor/preact.mjs";
import { badge, box, nothing, panel, table } from "./widgets.js";

/** More than this share of rewards lost is trouble, as it is for the alert. */
const MOST_LOST = 0.05;
/** So many windows in a row with no reward are no accident. */
const FEWEST_WINDOWS = 200;
/** In milliseconds. */
const RECENT = 10_500;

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

/** @typedef {Record<"accepted" | "late" | "unknown" | "repeated" | "unrewarded", number>} Counts */

/** @type {[keyof Counts, string][]} */
const OUTCOMES = [
  ["accepted", "Rewards joined"],
  ["late", "Too late"],
  ["unknown", "Unknown id"],
  ["repeated", "Repeated"],
  ["unrewarded", "Windows with no reward"],
];

/** @param {Counts} counts @returns {{ tone: Tone, words: string }} */
function joinHealth({ accepted, late, unknown, repeated, unrewarded }) {
  if (late + unknown > MOST_LOST * (accepted + late + unknown + repeated))
    return { tone: "bad", words: "Losing rewards" };
  if (accepted > 0) return { tone: "good", words: "Joining" };
  return unrewarded >= FEWEST_WINDOWS ? { tone: "bad", words: "No rewards" } : { tone: "plain", words: "Quiet" };
}

/**
 * The server's counts are since the start, so it remembers them to tell what is recent.
 * @extends {Component<{ decisions: Decisions, now: string }>}
 */
class JoinPanel extends Component {
  /** @type {{ time: number, decisions: Decisions }[]} */
  #seen = [];

  render() {
    const [{ decisions }, time] = [this.props, Date.parse(this.props.now)];
    if (decisions.open === undefined)
      return panel("Reward join", null, nothing("It has learned from logs, and made no decisions of its own."));
    this.#seen = [...this.#seen.filter((earlier) => time - earlier.time <= RECENT), { time, decisions }];
    const seconds = Math.round((time - this.#seen[0].time) / 1000);
    const countsSince = (/** @type {Partial<Counts>} */ before) =>
      /** @type {Counts} */ (
        Object.fromEntries(OUTCOMES.map(([key]) => [key, Math.max((decisions[key] ?? 0) - (before[key] ?? 0), 0)]))
      );
    const [all, recent] = [countsSince({}), countsSince(this.#seen[0].decisions)];
    const total = Object.values(all).reduce((sum, part) => sum + part) || 1;
    const rows = OUTCOMES.map(([key, name]) => ({
      cells: [name, seconds ? count(recent[key]) : "–", count(all[key]), percent(all[key] / total)],
    }));
    return panel(
      "Reward join",
      box(".title", box("span.faint", `${count(decisions.open)} waiting`), badge(joinHealth(seconds ? recent : all))),
      table(
        "Rewards",
        [
          ["Outcome"],
          [seconds ? `Last ${seconds} s` : "Lately", ".number"],
          ["In all", ".number"],
          ["Share", ".number"],
        ],
        rows,
      ),
    );
  }
}

/** @param {Model} model */
export function banditPanels(model) {
  const { decisions, now } = model;
  return (
    decisions &&
    box(".pair", panel("Actions", null, shownActions(model), againstRule(decisions)), h(JoinPanel, { decisions, now }))
  );
}
