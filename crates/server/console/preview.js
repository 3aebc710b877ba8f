// What an order would do.

import { count, counted, measureName, range, score } from "./format.js";
import { isBetter } from "./health.js";
import { box, meter, stat } from "./widgets.js";

/** @param {Preview} preview */
function events({ taken_out, put_back, span }) {
  const [name, affected] = put_back ? ["Events put in", put_back] : ["Events taken out", taken_out];
  return stat(
    span ? name : "Events affected",
    count(affected),
    span ? `within ${range(span)}` : "none in the model now",
  );
}

/** @param {Preview} preview */
function scores({ measure, before, after, held }) {
  const most = Math.max(...[before, after, held].map((value) => Math.abs(value ?? 0))) || 1;
  const hasChanged = before !== null && after !== null && score(measure, before) !== score(measure, after);
  const tone = !hasChanged ? ".plain" : isBetter(measure, after, before) ? ".good" : ".bad";
  /** @type {[string, number | null, string][]} */
  const rows = [
    ["Held version", held, ".plain"],
    ["Before", before, ".plain"],
    ["After", after, tone],
  ];
  const shown = rows.flatMap(([name, value, classes]) =>
    value === null
      ? []
      : [box(".score", box("span", name), meter(Math.abs(value) / most, classes), box("b", score(measure, value)))],
  );
  return box(
    ".stat.scores",
    box(".name", measureName(measure)),
    shown.length ? shown : box(".remark", "No events are left to score it on."),
  );
}

/** @param {Preview} preview */
export function previewOf(preview) {
  const { scored, closes, held, reaches_waiting } = preview;
  const remarks = [
    reaches_waiting && "It also takes those that match and still wait for their labels or rewards.",
    closes.length > 0 && `This closes incident ${closes.join(" and ")}.`,
    scored > 0 && `Scored on the latest ${counted(scored, "event")} that the model has both before and after.`,
    held !== null && "The held version is the one that answers now.",
  ];
  return [box(".effects", events(preview), scores(preview)), box("p.faint", remarks.filter(Boolean).join(" "))];
}
