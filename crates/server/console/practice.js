// Faults on purpose: how a drill is going, and the demo's buttons.

import { announce, call, modelPath } from "./api.js";
import { capital, count, counted, percent } from "./format.js";
import { FAULTS } from "./orders.js";
import { modelLink } from "./route.js";
import { banner, box, button, el, link } from "./widgets.js";

const SCRATCH_PREFIX = "drill-";

/** @param {Error} problem */
const complain = (problem) => announce(`${capital(problem.message)}.`);

/** @param {Drill} drill @returns {[Tone, string, string]} */
function verdict({ outcome, failure, manual }) {
  if (failure) return ["bad", "The drill stopped.", `${capital(failure)}.`];
  if (!outcome)
    return [
      "plain",
      "A drill is running.",
      manual
        ? "The fault goes on until you stop it, with a block or a pause, and take its events out."
        : "Watch the guard.",
    ];
  const failed = outcome.checks.filter(({ passed }) => !passed);
  if (failed.length) {
    return [
      "bad",
      "The drill failed.",
      failed.map(({ name, expected, found }) => `${capital(name)}: expected ${expected}, found ${found}.`).join(" "),
    ];
  }
  const [{ events_to_detect, bad_quarantined, good_quarantined }] = outcome.faults;
  const repair =
    outcome.team_seconds === null
      ? `${percent(bad_quarantined)} of the bad events were taken out, with ${count(good_quarantined)} good ones`
      : `you repaired it ${outcome.team_seconds} seconds later`;
  return [
    "good",
    "The drill passed.",
    `The alarm came after ${counted(events_to_detect ?? 0, "event")}, and ${repair}. The repair is exact.`,
  ];
}

/** @param {Model} model */
export function drillBanner({ name, drill }) {
  if (!name.startsWith(SCRATCH_PREFIX)) return null;
  const leave = () => location.assign(drill ? modelLink(drill.of) : "#/");
  const remove = button("Delete the copy", () => call("DELETE", modelPath(name)).then(leave, complain));
  if (!drill) return banner("plain", "This is a drill's scratch copy. Nothing depends on it.", remove);
  const [tone, title, more] = verdict(drill);
  const fault = [FAULTS[drill.fault] ?? drill.fault, drill.column, drill.where].filter(Boolean).join(" · ");
  return banner(
    tone,
    [
      box("", box("b", title), ` ${more}`),
      box(".faint", `${fault} · on a scratch copy of `, link(modelLink(drill.of), drill.of)),
    ],
    remove,
  );
}

/** @param {Model[]} models */
export function demoBanner(models) {
  const buttons = models.flatMap((model) =>
    model.demo_faults.map(({ name, about, remaining }) => {
      const onClick = () =>
        remaining || call("POST", modelPath(model.name, "/inject"), { fault: name }).then(() => announce(), complain);
      const attributes = { type: "button", key: name, onClick, "aria-disabled": remaining > 0 };
      return el("button.small", attributes, about, remaining > 0 && ` · ${count(remaining)} to go`);
    }),
  );
  return (
    buttons.length > 0 && banner("plain", [box("b", "Demo."), " The traffic is simulated. Inject a fault:"], buttons)
  );
}
