// The lists of what has happened to a model: incidents, quarantines, actions and versions.

import { capital, count, counted, range } from "./format.js";
import { incidentState } from "./health.js";
import * as orders from "./orders.js";
import { incidentLink, linkWith } from "./route.js";
import { badge, box, button, el, link, nothing, since, table } from "./widgets.js";

/** @param {Model} model @param {Incident} incident @param {boolean} namesModel */
export function incidentItem(model, incident, namesModel = false) {
  return el(
    "li",
    { key: `${model.name} ${incident.id}` },
    box(".state", badge(incidentState(model, incident))),
    box(
      ".words",
      link(incidentLink(model.name, incident.id), incident.summary),
      box(
        ".faint",
        namesModel && `${model.name} · `,
        `Incident ${incident.id} · `,
        incident.drill && "a drill · ",
        since(incident.time, model.now),
      ),
    ),
  );
}

/** @param {Model} model */
export function incidentList(model) {
  if (model.incidents.length === 0)
    return nothing(model.guard === "off" ? "The guard is off." : "The guard has seen no trouble.");
  return box(
    "ul.items",
    model.incidents.toReversed().map((incident) => incidentItem(model, incident)),
  );
}

/** @param {Model} model @param {Quarantine} quarantine */
function quarantineItem(model, quarantine) {
  const { id, events, by, reason, blocking, permanent } = quarantine;
  return el(
    "li",
    { key: id },
    box(
      ".words",
      box(
        "",
        box("b", `Quarantine ${id}`),
        ` · ${counted(quarantine.count, "event")}`,
        events.length > 0 && ` within ${range(events[0])} `,
        blocking && badge({ tone: "warn", words: `Blocking ${blocking}` }),
      ),
      box(".faint", `${by}: ${reason}`),
    ),
    box(
      ".buttons",
      events.length > 0 && link(linkWith({ tab: "quarantined", quarantine: String(id) }), "Sample"),
      blocking && button("Unblock…", () => orders.unblock(model, quarantine), ".small"),
      permanent
        ? box("span.faint", "Permanent")
        : button("Release…", () => orders.release(model, quarantine), ".small"),
    ),
  );
}

/** @param {Model} model */
export function quarantineList(model) {
  if (model.quarantines.length === 0) return nothing("No event is left out of the model.");
  return box(
    "ul.items",
    model.quarantines.toReversed().map((quarantine) => quarantineItem(model, quarantine)),
  );
}

/** @param {Model} model @param {Action[]} actions */
export function actionTable(model, actions) {
  if (actions.length === 0) return nothing("Nobody has acted on this model, nor has the guard.");
  const what = (/** @type {Action} */ { action, quarantine }) =>
    `${capital(action)}${quarantine === null ? "" : action === "quarantine" ? ` ${quarantine}` : ` (quarantine ${quarantine})`}`;
  return table(
    "Actions",
    [
      ["When", ".together.faint"],
      ["What", ".together"],
      ["Who", ".together"],
      ["Why", ".prose.why"],
      ["After event", ".number.wide"],
      ["Version", ".number.wide"],
    ],
    actions.toReversed().map((action) => ({
      cells: [
        since(action.time, model.now),
        what(action),
        action.by,
        action.reason,
        count(action.after_event),
        action.version,
      ],
    })),
  );
}

/** @param {Model} model */
export function versionTable(model) {
  if (model.versions.length === 0) return nothing("No version has been taken yet.");
  const earlier = orders.earlierVersions(model);
  const rows = model.versions.toReversed().map((one) => ({
    key: one.version,
    cells: [
      [
        `${one.version} `,
        one.version === model.serving && badge({ tone: "good", words: "Serving" }),
        one.pinned && badge({ tone: "plain", words: "Pinned" }),
      ],
      since(one.time, model.now),
      one.cause,
      count(one.events),
      count(one.learned),
      box("code", one.fingerprint),
      earlier.includes(one) && button("Go back…", () => orders.rollBack(model, one.version), ".small"),
    ],
  }));
  return table(
    "Versions",
    [
      ["Version"],
      ["Taken", ".together.faint"],
      ["Cause", ".wide"],
      ["Events", ".number.wide"],
      ["Learned", ".number.wide"],
      ["Fingerprint", ".wide.faint"],
      ["Undo", ".number"],
    ],
    rows,
  );
}
