// The guard's watch on each column, the worst first.

import { figure, percent } from "./format.js";
import { linkWith } from "./route.js";
import { box, link, meter, nothing, panel, table } from "./widgets.js";

const MOST_ODD_ROWS = 20;
/** In standard errors. Less than this comes about by chance. */
const ODD = 5;
/** Each with what it counts, and how many cells its recent share is of. @type {[keyof ColumnMonitor, string, number][]} */
const SIGNALS = [
  ["missing", "missing", 256],
  ["rejected", "rejected", 256],
  ["far", "far out", 256],
  ["tiny", "near zero", 256],
  ["repeated", "repeated", 256],
  ["new_categories", "new", 32],
];

/** @param {Gauge & { rise: number }} left @param {Gauge & { rise: number }} right */
const worstFirst = (left, right) =>
  right.rise - left.rise || Math.round(50 * right.usual) - Math.round(50 * left.usual);

/** The signal that has risen most or, while none stands out, the commonest. @param {ColumnMonitor} monitor */
function worstSignal(monitor) {
  const signals = SIGNALS.flatMap(([key, words, cells]) => {
    const gauge = monitor[key];
    if (typeof gauge !== "object") return [];
    const error = Math.sqrt(Math.max(gauge.usual * (1 - gauge.usual), 0.02) / cells);
    const rise = (gauge.recent - gauge.usual) / error;
    return [{ ...gauge, words, rise: rise >= ODD ? rise : 0 }];
  });
  return signals.sort(worstFirst)[0];
}

/** The columns, and then what is watched of whole rows. @param {Model} model @returns {[string, ColumnMonitor][]} */
function monitorsOf({ monitors, spec }) {
  const columns = Object.entries(monitors?.columns ?? {});
  if (!monitors || columns.length === 0) return [];
  if (spec.target) columns.push([spec.target, { missing: monitors.unlabelled }]);
  return [...columns, ["(whole row)", { rejected: monitors.rejected }]];
}

/** @param {Model} model @param {boolean} showsAll @param {number} usualRows */
export function monitorsPanel(model, showsAll, usualRows) {
  const watched = monitorsOf(model).map(([name, monitor]) => ({
    name,
    monitor,
    ...worstSignal(monitor),
  }));
  if (watched.length === 0) {
    const words = model.monitors
      ? "Columns are watched from their first few hundred events on."
      : "The guard is off, so no column is watched.";
    return panel("Columns", null, nothing(words));
  }
  watched.sort(worstFirst);
  const odd = watched.filter(({ rise }) => rise).length;
  const few = Math.max(usualRows, Math.min(odd, MOST_ODD_ROWS));
  const rows = watched.slice(0, showsAll ? undefined : few).map(({ name, monitor, words, usual, recent, rise }) => ({
    key: name,
    cells: [
      box(rise ? "b" : "span", name),
      monitor.mean === undefined ? "" : `${figure(monitor.mean)} ± ${figure(monitor.deviation ?? 0)}`,
      box(rise ? "b.odd" : "span.faint", words),
      percent(usual),
      box(rise ? "b.odd" : "span", percent(recent)),
      meter(recent, rise ? ".bad" : ".plain", usual),
    ],
  }));
  const toggle = link(
    linkWith({ columns: showsAll ? undefined : "all" }),
    showsAll ? "Show the worst" : `Show all ${watched.length}`,
  );
  return panel(
    "Columns",
    box(
      "span.faint",
      odd ? `${odd} of ${watched.length} unusual` : "All as usual",
      watched.length > few && [" · ", toggle],
    ),
    table(
      "Monitors",
      [
        ["Column"],
        ["Usual value", ".faint.wide.together"],
        ["Cells that are", ".together"],
        ["Usually", ".number.faint"],
        ["Now", ".number"],
        ["Share", ".wide.together"],
      ],
      rows,
    ),
  );
}
