// The console: the frame around the pages, and what outlives them. It uses only the public HTTP API.
//
// | File | Job |
// | --- | --- |
// | `api`, `loaded`, `route` | Requests and the token; keeping an answer fresh; addresses |
// | `overview-page`, `model-page`, `incident-page`, `sign-in` | The pages |
// | `health`, `advice`, `summary`, `banners` | What a state amounts to, in words |
// | `timeline`, `drawing`, `plot` | The timeline, on the chart that the reports have too |
// | `monitors`, `records`, `samples`, `findings`, `bandit`, `join`, `practice` | The other panels |
// | `orders`, `dialog`, `preview` | What an operator can do |
// | `widgets`, `format` | Elements; numbers and times |

import { hasToken, keepToken, news } from "./api.js";
import { OrderDialog } from "./dialog.js";
import { incidentPage } from "./incident-page.js";
import { modelPage } from "./model-page.js";
import { overviewPage } from "./overview-page.js";
import { currentRoute, modelLink } from "./route.js";
import { signIn } from "./sign-in.js";
import { Component, h, render } from "./vendor/preact.mjs";
import { box, button, el, link, notice, quoted } from "./widgets.js";

const THEME = "eddy-theme";
const THEMES = ["auto", "light", "dark"];
/** In milliseconds. */
const MESSAGE_STAYS = 12_000;

/** @param {import("./route.js").Route | undefined} route */
function pageAt(route) {
  if (!route) return notice("Not found", box("p", "There is no such page."), link("#/", "All models"));
  const { model, incident, query } = route;
  return !model ? overviewPage() : incident ? incidentPage(model, incident, query) : modelPage(model, query);
}

/** @param {import("./route.js").Route | undefined} route */
const trailOf = (route) =>
  [route?.model, route?.incident && `Incident ${route.incident}`].flatMap((part) => part || []);

/**
 * @typedef {object} State
 * @property {import("./route.js").Route | undefined} route
 * @property {string} theme
 * @property {{ complaint?: string }} [signedOut]
 * @property {Order} [order]
 * @property {string} [message]
 */

/** @extends {Component<{}, State>} */
class Console extends Component {
  /** @type {State} */
  state = { route: currentRoute(), theme: localStorage.getItem(THEME) ?? THEMES[0] };
  #messageTimer = 0;

  componentDidMount() {
    const detail = (/** @type {Event} */ event) => /** @type {CustomEvent} */ (event).detail;
    addEventListener("hashchange", () => this.#arrive());
    news.addEventListener("order", (event) => this.setState({ order: detail(event) }));
    news.addEventListener("changed", (event) => this.#say(detail(event)));
    news.addEventListener("refused", (event) => this.#signOut(detail(event).status));
  }

  #arrive() {
    const [before, route] = [this.state.route, currentRoute()];
    this.setState({ route, order: undefined }, () => {
      if (String(trailOf(before)) !== String(trailOf(route))) {
        scrollTo(0, 0);
        document.querySelector("main")?.focus({ preventScroll: true });
      } else if (route?.query.has("quarantine") && route.query.get("quarantine") !== before?.query.get("quarantine")) {
        document.getElementById("details")?.scrollIntoView();
      }
    });
  }

  /** @param {string | undefined} message */
  #say(message) {
    clearTimeout(this.#messageTimer);
    this.#messageTimer = window.setTimeout(() => this.setState({ message: undefined }), MESSAGE_STAYS);
    this.setState({ message });
  }

  /** @param {number} [status] Of the answer that refused the token. */
  #signOut(status) {
    if (this.state.signedOut) return;
    const complaint =
      status === 403
        ? "That is the application's token. The console needs the admin's."
        : "The server does not know that token.";
    this.setState({ signedOut: { complaint: status && hasToken() ? complaint : undefined }, order: undefined });
    keepToken(null);
  }

  #nextTheme() {
    const theme = THEMES[(THEMES.indexOf(this.state.theme) + 1) % THEMES.length];
    localStorage.setItem(THEME, theme);
    this.setState({ theme });
  }

  #bar() {
    const { route, theme } = this.state;
    const [model, incident] = trailOf(route);
    return box(
      "header.top",
      el(
        "nav",
        { "aria-label": "Breadcrumbs" },
        el("a.brand", { href: "#/" }, el("img", { src: "console/icon.svg", alt: "" }), "Eddy"),
        model && link(modelLink(model), model),
        incident && box("span", incident),
      ),
      el("button.quiet", { type: "button", onClick: () => this.#nextTheme() }, `Theme: ${theme}`),
      hasToken() && button("Sign out", () => this.#signOut(), ".quiet"),
    );
  }

  render() {
    const { route, theme, signedOut, order, message } = this.state;
    document.documentElement.dataset.theme = theme;
    document.title = [...trailOf(route).reverse(), "Eddy"].join(" · ");
    const page = signedOut ? signIn(signedOut.complaint, () => this.setState({ signedOut: undefined })) : pageAt(route);
    return [
      this.#bar(),
      el("main", { tabIndex: -1 }, page),
      order && h(OrderDialog, { order, onClose: () => this.setState({ order: undefined }) }),
      el(
        ".messages",
        { role: "status" },
        message &&
          box(
            ".message",
            box("p", quoted(message)),
            button("Dismiss", () => this.#say(undefined), ".quiet"),
          ),
      ),
    ];
  }
}

render(h(Console, {}), /** @type {HTMLElement} */ (document.getElementById("console")));
