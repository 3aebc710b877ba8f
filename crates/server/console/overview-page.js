// Every model at a glance, those in trouble first.

import { sparklineOf } from "./drawing.js";
import { counted } from "./format.js";
import { health, pendingIncidents } from "./health.js";
import { loaded } from "./loaded.js";
import { Plot } from "./plot.js";
import { demoBanner } from "./practice.js";
import { incidentItem } from "./records.js";
import { modelLink } from "./route.js";
import { kindOf, scoreStat, throughputStat } from "./summary.js";
import { h } from "./vendor/preact.mjs";
import { badge, banner, box, el, link, nothing, notice, panel, quoted } from "./widgets.js";

const EVERY = 2000;
const RECENT_INCIDENTS = 6;
/** @type {Tone[]} */
const URGENCY = ["bad", "warn", "good", "plain"];

/** @param {Model} model */
function card(model) {
  const state = health(model);
  return el(
    `article.panel.card.${state.tone}`,
    { key: model.name, "aria-label": model.name },
    box("header", box("h2", link(modelLink(model.name), model.name)), badge(state)),
    box("p.faint", `${kindOf(model)} · ${counted(model.events, "event")}`),
    box(".stats", scoreStat(model), throughputStat(model)),
    model.timeline.stretches.length > 1
      ? h(Plot, { drawing: sparklineOf(model), attributes: { "aria-hidden": true } })
      : box(".chart"),
  );
}

function welcome() {
  const example = [
    `curl -X PUT ${new URL("v1/models/returns", location.href)} \\`,
    `  -d '{"task": "classify", "target": "returned"}'`,
  ];
  return notice(
    "No models yet",
    box("p", "Make one, and it will show here:"),
    box(
      "pre",
      example.map((line) => box("", line)),
    ),
    box("p.faint", quoted("Or try `eddy demo --serve`, which brings models and traffic of its own.")),
  );
}

/** @param {{ models: Model[], unreadable: { name: string, detail: string }[] }} answer */
function overview({ models, unreadable }) {
  if (models.length + unreadable.length === 0) return welcome();
  const all = models.flatMap((model) => model.incidents.map((incident) => ({ model, incident })));
  all.sort((left, right) => Date.parse(right.incident.time) - Date.parse(left.incident.time));
  const pending = new Set(models.flatMap(pendingIncidents));
  const items = (/** @type {typeof all} */ some) =>
    box(
      "ul.items",
      some.map(({ model, incident }) => incidentItem(model, incident, true)),
    );
  const [open, closed] = [true, false].map((isPending) =>
    all.filter(({ incident }) => pending.has(incident) === isPending),
  );
  const urgency = (/** @type {Model} */ model) => URGENCY.indexOf(health(model).tone);
  return box(
    ".page",
    box(
      ".heading",
      box(
        "",
        box("h1", "Models"),
        box("p.faint", `${counted(models.length, "model")} · ${counted(open.length, "open incident")}`),
      ),
    ),
    demoBanner(models),
    unreadable.map(({ name, detail }) => banner("bad", [box("b", `${name} cannot be read: `), quoted(detail)])),
    open.length > 0 && panel("Open incidents", null, items(open)),
    box(".cards", models.toSorted((left, right) => urgency(left) - urgency(right)).map(card)),
    panel(
      "Recent incidents",
      null,
      closed.length ? items(closed.slice(0, RECENT_INCIDENTS)) : nothing("None has closed yet."),
    ),
  );
}

export const overviewPage = () =>
  loaded({ key: "overview", path: "v1/overview", every: EVERY, isPage: true, show: overview });
