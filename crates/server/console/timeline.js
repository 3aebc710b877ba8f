// The timeline's panel, on which a range of events is chosen by pointer or by keyboard.

import { news } from "./api.js";
import { INKS, covered, describe, drawingOf, linesOf, middle } from "./drawing.js";
import { counted, measureName, range } from "./format.js";
import * as orders from "./orders.js";
import { Plot } from "./plot.js";
import { modelLink } from "./route.js";
import { Component, h } from "./vendor/preact.mjs";
import { box, button, el, nothing, panel } from "./widgets.js";

/** A pointer that moves fewer pixels than this has clicked. */
const LEAST_DRAG = 5;
/** A dragged range ends at a round number, of which about this many or more fit across. */
const STEPS_ACROSS = 100;

/** @param {Model} model */
function legend(model) {
  const keys = [
    ...linesOf(model).map(({ name, ink, dashed }) => [name, `${dashed ? "dashed" : "line"}.${ink}`]),
    ["incident", `shade.${INKS.incident}`],
    ["quarantine", `bar.${INKS.quarantine}`],
    ["version", "pin.chart-words"],
  ];
  return box(
    "ul.legend",
    keys.map(([name, classes]) => box("li", box(`i.${classes}`), name)),
  );
}

/**
 * @typedef {object} State
 * @property {Span} [selected]
 * @property {{ model: Model, from: number, clientX: number }} [drag] The chart stands still during one.
 * @property {string} [spoken] What the keyboard's cursor is on.
 */

/** @extends {Component<{ model: Model, beside: Child }, State>} */
export class Timeline extends Component {
  /** @type {import("./chart.js").Chart | undefined} */
  #chart;
  /** The events at which the keyboard's cursor is, and at which its selection began. */
  #cursor = Infinity;
  /** @type {number | undefined} */
  #anchor;

  #keepChart = (/** @type {import("./chart.js").Chart} */ chart) => {
    this.#chart = chart;
  };

  #clear = () => {
    this.#anchor = undefined;
    this.setState({ selected: undefined, drag: undefined });
  };

  componentDidMount() {
    news.addEventListener("changed", this.#clear);
  }

  componentWillUnmount() {
    news.removeEventListener("changed", this.#clear);
  }

  #press = (/** @type {PointerEvent} */ event) => {
    if (event.button !== 0 || !this.#chart) return;
    const from = this.#chart.valueAt(event);
    this.#chart.pointAt(from);
    this.setState({ selected: undefined, drag: { model: this.props.model, from, clientX: event.clientX } });
  };

  #move = (/** @type {PointerEvent & { currentTarget: HTMLElement }} */ event) => {
    const [{ drag }, chart] = [this.state, this.#chart];
    if (!drag || !chart || Math.abs(event.clientX - drag.clientX) < LEAST_DRAG) return;
    event.currentTarget.setPointerCapture(event.pointerId);
    chart.pointAt(undefined);
    const [first, last] = covered(drag.model.timeline.stretches);
    const step = Math.max(1, 10 ** Math.floor(Math.log10((last - first + 1) / STEPS_ACROSS)));
    const snapped = (/** @type {number} */ x) => (x > last - step / 2 ? last : Math.round(x / step) * step);
    const [from, to] = [drag.from, chart.valueAt(event)].map(snapped).sort((left, right) => left - right);
    this.setState({ selected: from < to ? [Math.max(from + 1, first), to] : undefined });
  };

  #key = (/** @type {KeyboardEvent} */ event) => {
    const [{ model }, { selected }] = [this.props, this.state];
    const { measure, stretches } = model.timeline;
    const placeOf = (/** @type {number} */ x) =>
      Math.max(
        stretches.findLastIndex(({ first_event }) => first_event <= x),
        0,
      );
    /** @type {Record<string, number | undefined>} */
    const moves = { ArrowLeft: -1, ArrowRight: 1, PageUp: -10, PageDown: 10, Home: -Infinity, End: Infinity };
    const move = moves[event.key];
    if (event.key === "Escape") this.#clear();
    else if (event.key === "Enter" && selected) orders.quarantine(model, selected);
    else if (move === undefined || event.altKey || event.metaKey) return;
    else {
      const place = Math.min(Math.max(placeOf(this.#cursor) + move, 0), stretches.length - 1);
      this.#anchor = event.shiftKey ? (this.#anchor ?? middle(stretches[placeOf(this.#cursor)])) : undefined;
      this.#cursor = middle(stretches[place]);
      const other = placeOf(this.#anchor ?? this.#cursor);
      const span = covered(stretches.slice(Math.min(place, other), Math.max(place, other) + 1));
      this.setState({
        selected: event.shiftKey ? span : undefined,
        spoken: describe(model, measure, stretches[place]),
      });
      this.#chart?.pointAt(this.#cursor);
    }
    event.preventDefault();
  };

  #selection() {
    const [{ model }, { selected }] = [this.props, this.state];
    if (!selected)
      return box(
        "span.faint",
        "Drag across the chart",
        box("span.wide", ", or use Shift and the arrow keys,"),
        " to choose events.",
      );
    const zoom = () => {
      location.assign(`${modelLink(model.name)}?events=${selected.join("-")}`);
      this.#clear();
    };
    return [
      el(
        "span",
        { role: "status" },
        box("b", range(selected)),
        ` · ${counted(selected[1] - selected[0] + 1, "event")}`,
      ),
      box(
        ".buttons",
        button("Quarantine these…", () => orders.quarantine(model, selected), ".primary.small"),
        button("Zoom in", zoom, ".small"),
        button("Clear", this.#clear, ".small"),
      ),
    ];
  }

  render() {
    const { selected, drag, spoken } = this.state;
    const model = drag?.model ?? this.props.model;
    const title = `${measureName(model.timeline.measure)} of what was served`;
    if (model.timeline.stretches.length === 0) {
      const words = model.last_arrival
        ? "There are no events in this range."
        : "The timeline starts with the first event.";
      return panel(title, this.props.beside, nothing(words));
    }
    const endDrag = () => this.setState({ drag: undefined });
    const attributes = {
      tabIndex: 0,
      role: "application",
      "aria-label": "Timeline. Arrow keys move along it, with Shift they choose events, and Enter quarantines those.",
      onPointerDown: this.#press,
      onPointerMove: this.#move,
      onPointerUp: endDrag,
      onPointerCancel: endDrag,
      onPointerLeave: endDrag,
      onKeyDown: this.#key,
      onBlur: () => this.#chart?.pointAt(undefined),
    };
    return panel(
      title,
      this.props.beside,
      box(".timeline", h(Plot, { onChart: this.#keepChart, drawing: drawingOf(model, selected), attributes })),
      el("span.unseen", { "aria-live": "polite" }, spoken),
      box("footer", legend(model), box(".selection", this.#selection())),
    );
  }
}
