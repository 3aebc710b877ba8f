// A chart among the elements of a page.

import { Chart } from "./chart.js";
import { Component, createRef } from "./vendor/preact.mjs";
import { el } from "./widgets.js";

/** @extends {Component<{ drawing: import("./chart.js").Drawing, attributes: Record<string, unknown>, onChart?: (chart: Chart) => void }>} */
export class Plot extends Component {
  /** @type {import("preact").RefObject<HTMLElement | null>} */
  #host = createRef();
  /** @type {Chart | undefined} */
  #chart;

  componentDidMount() {
    if (!this.#host.current) return;
    this.#chart = new Chart(this.#host.current, this.props.drawing);
    this.props.onChart?.(this.#chart);
  }

  componentDidUpdate() {
    this.#chart?.draw(this.props.drawing);
  }

  componentWillUnmount() {
    this.#chart?.destroy();
  }

  render() {
    return el(".chart", { ref: this.#host, ...this.props.attributes });
  }
}
