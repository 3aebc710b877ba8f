// Fetches what a part of a page shows, and keeps it fresh while the tab is in sight.

import { call, news } from "./api.js";
import { Component, h } from "./vendor/preact.mjs";
import { banner, box, button, link, notice, sentence, skeleton } from "./widgets.js";

/**
 * @template T
 * @typedef {object} Wanted
 * @property {string} path When it changes, the old answer stays until the new one comes.
 * @property {(answer: T) => Child} show
 * @property {number} [every] Milliseconds from an answer to the next request.
 * @property {boolean} [isPage]
 * @property {unknown} [key] When it changes, all starts afresh.
 */

/** @extends {Component<Wanted<any>, { answer?: unknown, problem?: import("./api.js").Problem }>} */
class Loaded extends Component {
  /** Only the latest request is listened to. */
  #asked = 0;
  #timer = 0;
  #ended = new AbortController();

  #load = async () => {
    const asked = ++this.#asked;
    clearTimeout(this.#timer);
    const outcome = await call("GET", this.props.path).then(
      (answer) => ({ answer, problem: undefined }),
      (problem) => (problem.status === 404 ? { answer: undefined, problem } : { problem }),
    );
    if (asked !== this.#asked) return;
    this.setState(outcome);
    if (this.props.every) this.#timer = window.setTimeout(this.#poll, this.props.every);
  };

  #poll = () => {
    if (this.props.every && !document.hidden) this.#load();
  };

  componentDidMount() {
    news.addEventListener("changed", this.#load, { signal: this.#ended.signal });
    document.addEventListener("visibilitychange", this.#poll, { signal: this.#ended.signal });
    this.#load();
  }

  /** @param {Wanted<any>} before */
  componentDidUpdate(before) {
    if (before.path !== this.props.path) this.#load();
  }

  componentWillUnmount() {
    this.#asked++;
    clearTimeout(this.#timer);
    this.#ended.abort();
  }

  render() {
    const [{ answer, problem }, { show, isPage }] = [this.state, this.props];
    if (!answer && !problem) return isPage ? skeleton("title", "tiles", "graph", "lines") : skeleton("lines");
    const [cause, retry] = [sentence(problem?.message ?? ""), button("Try again", this.#load)];
    if (!answer && isPage) {
      const title = problem?.status === 404 ? "Not found" : "This page cannot be loaded";
      return notice(title, box("p", cause), box(".buttons", retry, link("#/", "All models")));
    }
    const warning = problem && banner("bad", [cause, Boolean(answer) && " What is shown may be out of date."], retry);
    return [h("div", { role: "alert", class: "problem" }, warning), answer ? show(answer) : null];
  }
}

/** @template T @param {Wanted<T>} wanted */
export const loaded = (wanted) => h(Loaded, wanted);
