// What must be known before acting on a model, at the top of its pages.

import { counted } from "./format.js";
import * as orders from "./orders.js";
import { demoBanner, drillBanner } from "./practice.js";
import { banner, box, button, sentence } from "./widgets.js";

/** @param {Model} model */
export function standingBanners(model) {
  const resume = button("Resume learning…", () => orders.resume(model));
  return [
    drillBanner(model),
    demoBanner([model]),
    model.stale && banner("warn", [box("b", "This is how the model was a while ago. "), sentence(model.stale)]),
    model.decisions?.fallback &&
      banner(
        "warn",
        [
          box("b", "Your rule has taken over,"),
          " since the policy earned credibly less. It gets its share back when it is ahead again.",
        ],
        button("Set its share…", () => orders.rollOut(model)),
      ),
    model.paused &&
      banner(
        "warn",
        [
          box("b", "Learning is paused."),
          ` Predictions go on. Waiting to be learned: ${counted(model.backlog, "event")}.`,
        ],
        resume,
      ),
  ];
}
