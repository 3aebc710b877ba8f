// The health of the join of rewards to decisions, or of late labels to their events.

import { capital, count, percent } from "./format.js";
import { Component, h } from "./vendor/preact.mjs";
import { badge, box, panel, table } from "./widgets.js";

/** More than this share lost is trouble, as it is for the alert. */
const MOST_LOST = 0.05;
/** So many windows in a row with no reward are no accident. */
const FEWEST_WINDOWS = 200;
/** In milliseconds. */
const RECENT = 10_500;

/** @typedef {Record<"accepted" | "late" | "unknown" | "repeated" | "expired", number>} Counts */
/** @typedef {{ noun: "reward" | "label", waiting: number, counts: Counts, now: string }} Join */

/** @param {Join["noun"]} noun @param {Counts} counts @returns {{ tone: Tone, words: string }} */
function joinHealth(noun, { accepted, late, unknown, repeated, expired }) {
  if (late + unknown > MOST_LOST * (accepted + late + unknown + repeated))
    return { tone: "bad", words: `Losing ${noun}s` };
  if (accepted > 0) return { tone: "good", words: "Joining" };
  // Labels often come in batches, and only for the rare class.
  return noun === "reward" && expired >= FEWEST_WINDOWS
    ? { tone: "bad", words: "No rewards" }
    : { tone: "plain", words: "Quiet" };
}

/**
 * The server's counts are since the start, so it remembers them to tell what is recent.
 * @extends {Component<Join>}
 */
class JoinPanel extends Component {
  /** @type {{ time: number, counts: Counts }[]} */
  #seen = [];

  render() {
    const [{ noun, waiting, counts }, time] = [this.props, Date.parse(this.props.now)];
    this.#seen = [...this.#seen.filter((earlier) => time - earlier.time <= RECENT), { time, counts }];
    /** @type {[keyof Counts, string][]} */
    const outcomes = [
      ["accepted", "Joined"],
      ["late", "Too late"],
      ["unknown", "Unknown id"],
      ["repeated", "Repeated"],
      ["expired", `Windows with no ${noun}`],
    ];
    const [seconds, recent] = [Math.round((time - this.#seen[0].time) / 1000), { ...counts }];
    for (const [key] of outcomes) recent[key] = Math.max(counts[key] - this.#seen[0].counts[key], 0);
    const total = outcomes.reduce((sum, [key]) => sum + counts[key], 0) || 1;
    const rows = outcomes.map(([key, name]) => ({
      cells: [name, seconds ? count(recent[key]) : "–", count(counts[key]), percent(counts[key] / total)],
    }));
    const isQuiet = outcomes.every(([key]) => recent[key] === 0);
    return panel(
      `${capital(noun)} join`,
      box(".title", box("span.faint", `${count(waiting)} waiting`), badge(joinHealth(noun, isQuiet ? counts : recent))),
      table(
        `${capital(noun)}s`,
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

/** Nothing, for a model whose events have all come whole. @param {Model} model */
export function joinPanel({ decisions, labels, now }) {
  if (labels) return h(JoinPanel, { noun: "label", waiting: labels.waiting, counts: labels, now });
  if (decisions?.open === undefined) return null;
  const { open, accepted = 0, late = 0, unknown = 0, repeated = 0, unrewarded: expired = 0 } = decisions;
  return h(JoinPanel, { noun: "reward", waiting: open, counts: { accepted, late, unknown, repeated, expired }, now });
}
