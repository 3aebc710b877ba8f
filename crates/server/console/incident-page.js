// One incident: what happened, what it means, what to do, and the evidence.

import { stepsFor, storyOf } from "./advice.js";
import { modelPath } from "./api.js";
import { standingBanners } from "./banners.js";
import { count, moment, range } from "./format.js";
import { incidentState, pendingIncidents } from "./health.js";
import { loaded } from "./loaded.js";
import { EVERY } from "./model-page.js";
import { monitorsPanel } from "./monitors.js";
import { actionTable } from "./records.js";
import { incidentLink, modelLink } from "./route.js";
import { incidentSample } from "./samples.js";
import { Timeline } from "./timeline.js";
import { h } from "./vendor/preact.mjs";
import { badge, box, el, facts, link, panel, since, skeleton } from "./widgets.js";

/** Events that wait for their labels have no numbers yet. @param {Incident} incident */
const isNumbered = ({ subject }) => subject !== "arrivals";

/** @param {Model} model @param {Incident} incident */
function verdict(model, incident) {
  const state = incidentState(model, incident);
  const steps = stepsFor(model, incident).map(([question, buttons]) =>
    el(".step", { key: question }, box("span.faint", question), buttons),
  );
  return el(
    `section.panel.verdict.${state.tone}`,
    { "aria-label": "Incident" },
    box(
      ".title",
      badge(state),
      box(
        "span.faint",
        `Incident ${incident.id} of `,
        link(modelLink(model.name), model.name),
        " · ",
        since(incident.time, model.now),
      ),
    ),
    box("h1", incident.summary),
    box("p", storyOf(model, incident)),
    steps.length > 0 && box(".steps", steps),
    facts([
      ["Alarm", moment(incident.time)],
      ["Events", isNumbered(incident) && range([incident.first_event, incident.last_event])],
      ["Noticed at event", count(incident.opened_at)],
      ["Closed at event", incident.closed_at !== null && count(incident.closed_at)],
      ["Producer", incident.culprit],
    ]),
  );
}

/** @param {Model} model @param {Incident} incident @param {URLSearchParams} query */
function details(model, incident, query) {
  const isAbout = (/** @type {Action} */ { quarantine, after_event }) =>
    (quarantine !== null && quarantine === incident.quarantine) ||
    (after_event >= incident.opened_at && after_event <= (incident.closed_at ?? Infinity));
  const actions = model.actions.filter(isAbout);
  return box(
    ".page",
    standingBanners(model),
    verdict(model, incident),
    h(Timeline, { model, beside: link(modelLink(model.name), "The whole model") }),
    actions.length > 0 && panel("What has been done", null, actionTable(model, actions)),
    incident.outcome === "open" &&
      incident.subject !== "labels" &&
      isNumbered(incident) &&
      monitorsPanel(model, query.has("columns"), 3),
    isNumbered(incident) && panel("A few of its events", null, incidentSample(model, incident)),
  );
}

/** An alert knows only the model, so its link leads on to the incident that matters most. @param {Model} model */
function goToLatest(model) {
  const incident = pendingIncidents(model).at(0) ?? model.incidents.at(-1);
  location.replace(incident ? incidentLink(model.name, incident.id) : modelLink(model.name));
  return skeleton("title", "graph");
}

/** @param {string} name @param {string} id @param {URLSearchParams} query */
export function incidentPage(name, id, query) {
  const wanted = { key: `${name} ${id}`, isPage: true };
  if (id === "latest") return loaded({ ...wanted, path: modelPath(name, "/overview?latest=1"), show: goToLatest });
  const show = (/** @type {Model} */ model) =>
    model.incidents.filter((incident) => incident.id === Number(id)).map((incident) => details(model, incident, query));
  return loaded({ ...wanted, path: modelPath(name, `/overview?incident=${id}`), every: EVERY, show });
}
