// Where an incident stands, in words for someone who has just been woken, and what they can do about it.

import { counted } from "./format.js";
import { canBeRepaired, isUnrepaired, repairOf } from "./health.js";
import * as orders from "./orders.js";
import { button } from "./widgets.js";

/** @typedef {[question: string, buttons: Child[]]} Step */

/** @param {Model} model @param {Incident} incident */
function openStory({ serving, version, guard }, incident) {
  if (!canBeRepaired(incident))
    return "This has taught the model nothing wrong, so there is nothing to repair. Look for its cause.";
  if (incident.subject === "arrivals")
    return "These events still wait for their labels, so the model has not learned them yet. A quarantine keeps them out.";
  const served =
    serving === version
      ? "The model that answers has learned the suspect events."
      : `Version ${serving}, from before the trouble, answers in the model's place${incident.subject === "labels" ? ", and is scored below against the suspect labels" : ""}.`;
  if (incident.needs_operator)
    return `It has lasted, and the data cannot say whether it is a fault or a real change. ${served}`;
  return `${served} If the trouble ends, ${guard === "repair" ? "the guard repairs the model by itself" : "the repair is up to you"}.`;
}

/** @param {Model} model @param {Incident} incident */
export function storyOf(model, incident) {
  const repair = repairOf(model, incident);
  if (incident.outcome === "open") return openStory(model, incident);
  if (isUnrepaired(incident))
    return "The trouble is over, but the model has learned the bad events, and still has them.";
  if (repair) {
    const who = repair.by === "guard" ? "The guard" : repair.by;
    return `${who} took out ${incident.subject === "arrivals" ? "its events, with those that still wait" : counted(repair.count, "event")}. The model is exactly the one that never saw them.`;
  }
  if (incident.quarantine !== null)
    return `Quarantine ${incident.quarantine} has been released, so the model has these events again.`;
  if (incident.subject === "arrivals" && incident.outcome === "dismissed")
    return "It is over. Unless you quarantine its events, they will be learned when their labels are due.";
  return incident.outcome === "drift"
    ? "The change lasted, and has been learned."
    : "It passed, and left nothing to repair.";
}

/** @param {Model} model @param {Incident} incident @returns {Step[]} */
export function stepsFor(model, incident) {
  const [repair, { culprit }] = [repairOf(model, incident), incident];
  const takeOut = (/** @type {string} */ classes) =>
    button("Quarantine its events…", () => orders.quarantineIncident(model, incident), classes);
  /** @type {Step} */
  const acceptance = ["A real change?", [button("Accept as drift…", () => orders.accept(model))]];
  if (!canBeRepaired(incident)) return incident.outcome === "open" ? [acceptance] : [];
  if (repair)
    return repair.permanent
      ? []
      : [["Were they good events?", [button("Release them…", () => orders.release(model, repair))]]];
  if (incident.outcome !== "open")
    return [
      [
        isUnrepaired(incident) ? "To repair it" : "A fault after all?",
        [takeOut(isUnrepaired(incident) ? ".primary" : "")],
      ],
    ];
  const stop = culprit
    ? !model.quarantines.some(({ blocking }) => blocking === culprit) &&
      button(`Block ${culprit}…`, () => orders.block(model, culprit))
    : !model.paused && button("Pause learning…", () => orders.pause(model));
  return [
    ["A fault?", [takeOut(".primary")]],
    ...(stop ? [/** @type {Step} */ (["Still coming?", [stop]])] : []),
    acceptance,
  ];
}
