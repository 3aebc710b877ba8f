// One model: its figures, its timeline, its columns and all that has happened to it.

import { modelPath } from "./api.js";
import { actionsPanel } from "./bandit.js";
import { standingBanners } from "./banners.js";
import { learned } from "./findings.js";
import { brief, count, counted, range } from "./format.js";
import { health, incidentState, pendingIncidents } from "./health.js";
import { joinPanel } from "./join.js";
import { loaded } from "./loaded.js";
import { monitorsPanel } from "./monitors.js";
import * as orders from "./orders.js";
import { actionTable, incidentList, quarantineList, versionTable } from "./records.js";
import { incidentLink, linkWith } from "./route.js";
import { quarantineSample, rejectedSample } from "./samples.js";
import { kindOf, scoreStat, throughputStat } from "./summary.js";
import { Timeline } from "./timeline.js";
import { h } from "./vendor/preact.mjs";
import { badge, banner, box, button, choices, el, nothing, panel, since, stat } from "./widgets.js";

export const EVERY = 1000;
/** How many of the latest events the timeline can show. */
const PERIODS = [5000, 50_000, 500_000, 5_000_000];
const USUAL_PERIOD = "50000";

/** @param {URLSearchParams} query */
function periodOf(query) {
  const [events, latest] = [/^(\d+)-(\d+)$/.exec(query.get("events") ?? ""), query.get("latest") ?? ""];
  if (events)
    return { span: /** @type {Span} */ ([Number(events[1]), Number(events[2])]), asked: `?events=${events[0]}` };
  if (latest === "all") return { latest, asked: "" };
  const chosen = /^\d+$/.test(latest) ? latest : USUAL_PERIOD;
  return { latest: chosen, asked: `?latest=${chosen}` };
}

/** @param {Model} model @param {ReturnType<typeof periodOf>} period */
function periodChoices(model, { span, latest }) {
  const useful = PERIODS.filter((events) => events < model.events || events <= Number(USUAL_PERIOD));
  /** @type {[string, string, boolean][]} */
  const all = [...useful.map(String), "all"].map((value, place) => [
    value === "all" ? "All" : `${place ? "" : "Last "}${brief(Number(value))}`,
    linkWith({ latest: value, events: undefined }),
    value === latest,
  ]);
  return choices("Events shown", span ? [[range(span), linkWith({}), true], ...all] : all);
}

/** @param {Model} model */
function heading(model) {
  const hasEvents = model.last_arrival !== null;
  return box(
    ".heading",
    box("", box(".title", box("h1", model.name), badge(health(model))), box("p.faint", kindOf(model))),
    box(
      ".buttons",
      hasEvents && button("Quarantine…", () => orders.quarantine(model)),
      orders.earlierVersions(model).length > 0 && button("Roll back…", () => orders.rollBack(model)),
      hasEvents && button("Block…", () => orders.block(model)),
      !model.paused && button("Pause…", () => orders.pause(model)),
      hasEvents && !model.drill && button("Drill…", () => orders.drill(model)),
    ),
  );
}

/** @param {Model} model @param {Incident} incident */
function incidentBanner(model, incident) {
  const { tone, words } = incidentState(model, incident);
  return banner(
    tone,
    [
      box("b", incident.summary),
      box(".faint", `Incident ${incident.id} · ${words.toLowerCase()} · `, since(incident.time, model.now)),
    ],
    el("a.button.primary", { href: incidentLink(model.name, incident.id) }, `See incident ${incident.id}`),
  );
}

/** @param {Model} model */
function stats(model) {
  const { serving, version, quarantines } = model;
  const leftOut = quarantines.reduce((all, quarantine) => all + quarantine.count, 0);
  return box(
    ".tiles",
    scoreStat(model),
    throughputStat(model),
    stat("Events", count(model.events), `${count(model.rejected)} rejected`),
    stat(
      "Quarantined",
      count(leftOut),
      quarantines.length ? `in ${counted(quarantines.length, "quarantine")}` : "nothing is left out",
    ),
    serving === version
      ? stat("Serving", "Live", version ? `newest version: ${version}` : "no version yet")
      : stat("Serving", box("span.held", `Version ${serving}`), "held from before the incident"),
  );
}

/** @param {Model} model @param {URLSearchParams} query */
function quarantinedTab(model, query) {
  const filled = model.quarantines.filter((quarantine) => quarantine.count > 0);
  const chosen = filled.find(({ id }) => String(id) === query.get("quarantine")) ?? filled.at(-1);
  if (!chosen) return nothing("No event is in quarantine.");
  /** @type {[string, string, boolean][]} */
  const links = filled.map(({ id }) => [`Quarantine ${id}`, linkWith({ quarantine: String(id) }), id === chosen.id]);
  return [
    box("header", box("span.faint", `A few of its ${counted(chosen.count, "event")}`), choices("Quarantine", links)),
    quarantineSample(model, chosen),
  ];
}

/** @param {Model} model @param {URLSearchParams} query */
function tabs(model, query) {
  /** @type {[string, string, () => Child][]} */
  const all = [
    ["history", "History", () => actionTable(model, model.actions)],
    ["versions", "Versions", () => versionTable(model)],
    ["quarantined", "Quarantined", () => quarantinedTab(model, query)],
    ["rejected", "Rejected", () => rejectedSample(model)],
    ["learned", "Learned", () => learned(model)],
  ];
  const shown = all.filter(([key]) => key !== "learned" || !model.decisions);
  const [current, , content] = shown.find(([key]) => key === query.get("tab")) ?? shown[0];
  /** @type {[string, string, boolean][]} */
  const links = shown.map(([key, title]) => [title, linkWith({ tab: key, quarantine: undefined }), key === current]);
  return el("section.panel", { id: "details", "aria-label": "Details" }, choices("Details", links, ".tabs"), content());
}

/** @param {string} name @param {URLSearchParams} query */
export function modelPage(name, query) {
  const period = periodOf(query);
  const show = (/** @type {Model} */ model) =>
    box(
      ".page",
      heading(model),
      standingBanners(model),
      pendingIncidents(model)
        .slice(0, 3)
        .map((incident) => incidentBanner(model, incident)),
      stats(model),
      h(Timeline, { model, beside: periodChoices(model, period) }),
      box(".pair", actionsPanel(model), joinPanel(model)),
      box(
        ".pair",
        monitorsPanel(model, query.has("columns"), 11),
        box(
          ".stack",
          panel("Incidents", null, incidentList(model)),
          panel("Quarantines in force", null, quarantineList(model)),
        ),
      ),
      tabs(model, query),
    );
  return loaded({ key: name, path: modelPath(name, `/overview${period.asked}`), every: EVERY, isPage: true, show });
}
