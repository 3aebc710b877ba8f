// What a model has learned, and for a bandit what it shows.

import { modelPath } from "./api.js";
import { capital, count, figure, percent } from "./format.js";
import { loaded } from "./loaded.js";
import { box, meter, nothing, table } from "./widgets.js";

/** Inspecting reads the model from the disk, so it is done seldom. In milliseconds. */
const ACTIONS_EVERY = 15_000;

/** @param {string | number | null} fact */
const shown = (fact) => (typeof fact !== "number" ? fact : Number.isInteger(fact) ? count(fact) : figure(fact));

/** A table of one figure for each row draws it as a bar too. @param {Finding} finding */
function findingTable({ name, about, columns, rows, more }) {
  const hasBars = columns.length === 2 && rows.every(([, value]) => typeof value === "number");
  const largest = Math.max(...rows.map(([, value]) => Math.abs(Number(value)))) || 1;
  const bar = (/** @type {number} */ value) => meter(Math.abs(value) / largest, value < 0 ? ".warn" : ".accent");
  /** @type {[string, string][]} */
  const headings = columns.map((title, place) => [title, typeof rows[0]?.[place] === "number" ? ".number" : ""]);
  return box(
    "section",
    box("h3", capital(name)),
    box("p.faint", `${about}.`),
    table(
      name,
      hasBars ? [...headings, ["size"]] : headings,
      rows.map((row) => ({ cells: [...row.map(shown), ...(hasBars ? [bar(Number(row[1]))] : [])] })),
    ),
    more > 0 && box("footer.faint", `And ${count(more)} more.`),
  );
}

/** @param {Model} model */
export function learned(model) {
  return loaded({
    key: "learned",
    path: modelPath(model.name, "/inspect?top=12"),
    show: (/** @type {{ findings: Finding[] }} */ { findings }) =>
      findings.some(({ rows }) => rows.length)
        ? box(".findings", findings.map(findingTable))
        : nothing("It has learned nothing yet."),
  });
}

/** @param {Model} model */
export function shownActions(model) {
  const show = (/** @type {{ findings: Finding[] }} */ { findings: [{ about, rows, more }] }) => {
    if (rows.length === 0) return nothing("No decision's window has closed yet.");
    const cells = rows.map(([action, , share, reward]) => ({
      cells: [
        action,
        meter(Number(share), ".accent"),
        percent(Number(share)),
        typeof reward === "number" ? reward.toFixed(3) : "–",
      ],
    }));
    return [
      table("Actions", [["Action"], ["How often"], ["Share", ".number"], ["Reward", ".number"]], cells),
      box("footer.faint", `${about}.`, more > 0 && ` There are ${count(more)} more.`),
    ];
  };
  return loaded({ path: modelPath(model.name, "/inspect?top=12"), every: ACTIONS_EVERY, show });
}
