// What an operator can do. Each function opens the dialog for one order.

import { news } from "./api.js";
import { clock, count, counted } from "./format.js";
import { modelLink } from "./route.js";

/** @type {Record<string, string>} */
export const FAULTS = {
  flipped: "Labels are flipped",
  shuffled: "Labels are joined to the wrong rows",
  stuck: "The label or reward feed is dead",
  unit: "A column changes its unit",
  zeroed: "A column is all zeros",
  missing: "A column goes missing",
  wild: "A column has wild values",
  duplicates: "Rows come more than once",
};
const FAULTS_OF_A_COLUMN = ["unit", "zeroed", "missing", "wild"];

/** @param {Model} model @param {string} verb @param {Partial<Order> & Pick<Order, "title" | "about" | "confirm">} order */
function ask(model, verb, order) {
  news.dispatchEvent(
    new CustomEvent("order", { detail: { model: model.name, verb, fields: [], body: () => ({}), ...order } }),
  );
}

/** @param {Model} model @param {string} kind */
const columnsOf = (model, kind) =>
  Object.entries(model.spec.columns ?? {}).flatMap(([name, its]) => (its === kind ? [name] : []));

/** @param {Model} model @param {Partial<Field>} field @returns {Field} */
function producerField(model, field) {
  const culprits = model.incidents.flatMap(({ culprit }) => culprit ?? []).reverse();
  const suggestions = [...new Set([...culprits, ...columnsOf(model, "categorical").map((name) => `${name}=`)])];
  return { name: "where", label: "Only those with", hint: "COLUMN=VALUE", suggestions, ...field };
}

/** @param {Model} model @param {Span} [span] */
export function quarantine(model, span) {
  ask(model, "quarantine", {
    title: "Quarantine events",
    about: "The model becomes exactly the one that never saw them. Nothing is deleted, and a release puts them back.",
    confirm: "Quarantine",
    fields: [
      { name: "events", label: "Events", hint: "20001-21000", value: span?.join("-") },
      { name: "since", label: "Arrived since", hint: "20m ago" },
      producerField(model, {}),
    ],
    body: ({ events, since, where }) => ({
      events: events.replace(/[,\s]/g, "").replace("–", "-") || undefined,
      since: since || undefined,
      where: where || undefined,
    }),
  });
}

/** @param {Model} model @param {Incident} incident */
export function quarantineIncident(model, { id }) {
  ask(model, "quarantine", {
    title: `Quarantine the events of incident ${id}`,
    about: "This takes out the bad events that have arrived so far. Nothing is deleted, and a release puts them back.",
    confirm: "Quarantine",
    body: () => ({ incident: id }),
  });
}

/** The versions that there is something to roll back to, the newest first. @param {Model} model */
export const earlierVersions = (model) =>
  model.versions.filter(({ events }) => events < model.events && events + 1 >= model.horizon.first_event).reverse();

/** @param {Model} model @param {number} [chosen] */
export function rollBack(model, chosen) {
  /** @type {[string, string][]} */
  const options = earlierVersions(model).map(({ version, events, time }) => [
    String(version),
    `Version ${version} · ${clock(time, model.now)} · ${counted(events, "event")}`,
  ]);
  const held = earlierVersions(model).find(({ version }) => version === model.serving)?.version;
  ask(model, "rollback", {
    title: "Roll back",
    about: "This quarantines all that was learned since the version, good and bad. A release undoes it.",
    confirm: "Roll back",
    fields: [{ name: "to", label: "To", options, value: String(chosen ?? held ?? options[0][0]) }],
    body: ({ to }) => ({ to }),
  });
}

/** @param {Model} model @param {Quarantine} quarantine */
export function release(model, { id, count: events }) {
  ask(model, "release", {
    title: `Release quarantine ${id}`,
    about: `The model learns its ${count(events)} events again, in their places, unless another quarantine holds them.`,
    confirm: "Release",
    body: () => ({ id }),
  });
}

/** @param {Model} model */
export function accept(model) {
  ask(model, "accept", {
    title: "Accept the change as drift",
    about:
      "Every open incident closes, and the model that has learned the change answers. Its events can still be quarantined later.",
    confirm: "Accept",
  });
}

/** @param {Model} model */
export function pause(model) {
  ask(model, "pause", {
    title: "Pause learning",
    about:
      "Predictions go on, and events are still journalled. They are learned when you resume, unless you quarantine them first.",
    confirm: "Pause",
  });
}

/** @param {Model} model */
export function resume(model) {
  ask(model, "resume", {
    title: "Resume learning",
    about: "The model learns what came meanwhile and has not been quarantined, under the guard, and goes on.",
    confirm: "Resume",
  });
}

/** @param {Model} model @param {string} [producer] */
export function block(model, producer) {
  ask(model, "block", {
    title: "Block a producer",
    about:
      "Its events are quarantined as they arrive, until you unblock it. They are still answered. Earlier ones stay, unless you give a time.",
    confirm: "Block",
    fields: [
      producerField(model, { label: "Events with", value: producer, required: true }),
      { name: "since", label: "And those since", hint: "20m ago" },
    ],
    body: ({ where, since }) => ({ where: [where], since: since || undefined }),
  });
}

/** @param {Model} model @param {Quarantine} quarantine */
export function unblock(model, { id, blocking }) {
  ask(model, "unblock", {
    title: `Unblock ${blocking}`,
    about: `Its new events are learned again. Those that were blocked stay in quarantine ${id}.`,
    confirm: "Unblock",
    body: () => ({ id }),
  });
}

/** @param {Model} model */
export function rollOut(model) {
  const percent = Math.round(100 * (model.spec.bandit?.rollout ?? 1));
  ask(model, "rollout", {
    title: "Set the policy's share",
    about: "Your rule gets the rest of the decisions that name its action. This also ends a fallback.",
    confirm: "Set the share",
    fields: [{ name: "share", label: "Share, in percent", value: String(percent), required: true }],
    body: ({ share }) => ({ share: parseFloat(share) / 100 }),
  });
}

/** @param {Model} model */
export function drill(model) {
  const numeric = columnsOf(model, "numeric");
  const faults = Object.entries(FAULTS).filter(([kind]) => numeric.length || !FAULTS_OF_A_COLUMN.includes(kind));
  const needsColumn = (/** @type {Record<string, string>} */ { fault }) => FAULTS_OF_A_COLUMN.includes(fault);
  ask(model, "drill", {
    title: "Start a drill",
    about: `A scratch copy learns the latest events of ${model.name} with a fault among them, slowly enough to watch. The model itself is not touched, but alerts and the webhook do hear of the copy.`,
    confirm: "Start the drill",
    fields: [
      { name: "fault", label: "Fault", options: faults, value: faults[0][0] },
      {
        name: "column",
        label: "Column",
        options: numeric.map((name) => [name, name]),
        value: numeric[0],
        shownIf: needsColumn,
      },
      producerField(model, { label: "Only in rows with" }),
      {
        name: "repair",
        label: "Repaired by",
        options: [
          ["guard", "The guard"],
          ["me", "Me, against the clock"],
        ],
        value: "guard",
      },
    ],
    body: (values) => ({
      fault: values.fault,
      column: needsColumn(values) ? values.column : undefined,
      where: values.where || undefined,
      manual: values.repair === "me",
    }),
    then: (answer) => location.assign(modelLink(answer.model)),
  });
}
