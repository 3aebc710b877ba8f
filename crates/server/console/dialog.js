// The dialog of an order: its fields, then its preview, then who and why. It cannot be sent unseen.

import { announce, call, modelPath } from "./api.js";
import { previewOf } from "./preview.js";
import { Component, createRef } from "./vendor/preact.mjs";
import { box, button, el, nothing, sentence, skeleton } from "./widgets.js";

const OPERATOR = "eddy-operator";
/** Milliseconds without a key before a preview is asked for. */
const TYPING = 400;

/**
 * @typedef {object} State
 * @property {Record<string, string>} values
 * @property {Preview} [preview] Of the values as they are now.
 * @property {string} [flaw] Why they have no preview.
 * @property {string} [problem] Why the order was refused.
 * @property {boolean} [isSending]
 */

/** @extends {Component<{ order: Order, onClose: () => void }, State>} */
export class OrderDialog extends Component {
  /** @type {import("preact").RefObject<HTMLDialogElement | null>} */
  #dialog = createRef();
  #asked = 0;
  #timer = 0;
  #previewing = Promise.resolve();

  /** @param {{ order: Order, onClose: () => void }} props */
  constructor(props) {
    super(props);
    const given = Object.fromEntries(props.order.fields.map(({ name, value = "" }) => [name, value]));
    /** @type {State} */
    this.state = { values: { ...given, reason: "", by: localStorage.getItem(OPERATOR) ?? "" } };
  }

  componentDidMount() {
    this.#dialog.current?.showModal();
    this.#preview();
  }

  componentWillUnmount() {
    this.#asked++;
    clearTimeout(this.#timer);
  }

  #isBlank() {
    const { fields } = this.props.order;
    return fields.length > 0 && fields.every(({ name }) => !this.state.values[name].trim());
  }

  /** A preview may replay much of the journal, so each waits for the one before, and is dropped if it is then out of date. */
  #preview = () => {
    const [{ model, verb, body, then }, asked] = [this.props.order, this.#asked];
    this.setState({ flaw: undefined });
    this.#previewing = this.#previewing.then(async () => {
      if (then || this.#isBlank() || asked !== this.#asked) return;
      const outcome = await call("POST", modelPath(model, `/${verb}?preview=true`), body(this.state.values)).then(
        ({ preview }) => ({ preview }),
        (problem) => ({ flaw: problem.message }),
      );
      if (asked === this.#asked) this.setState(outcome);
    });
  };

  /** @param {string} name @param {string} value */
  #enter(name, value) {
    this.setState(({ values }) => ({ values: { ...values, [name]: value } }));
    if (name === "reason" || name === "by") return;
    this.#asked++;
    this.setState({ preview: undefined, flaw: undefined, problem: undefined });
    clearTimeout(this.#timer);
    this.#timer = window.setTimeout(this.#preview, TYPING);
  }

  #send = async (/** @type {Event} */ event) => {
    event.preventDefault();
    const [{ model, verb, body, then }, { values }] = [this.props.order, this.state];
    const record = then ? {} : { reason: values.reason.trim(), by: values.by.trim() || "console" };
    localStorage.setItem(OPERATOR, values.by.trim());
    this.setState({ isSending: true, problem: undefined });
    try {
      const answer = await call("POST", modelPath(model, `/${verb}`), { ...body(values), ...record });
      this.#dialog.current?.close();
      then?.(answer);
      announce(answer.message);
    } catch (problem) {
      this.setState({ isSending: false, problem: /** @type {Error} */ (problem).message });
    }
  };

  /** @param {Field} field @param {boolean} autofocus */
  #field({ name, label, hint, required, options, suggestions, shownIf }, autofocus) {
    if (shownIf && !shownIf(this.state.values)) return null;
    const onInput = (/** @type {{ target: HTMLInputElement }} */ { target }) => this.#enter(name, target.value);
    const common = { id: `field-${name}`, value: this.state.values[name], onInput, autofocus };
    const typed = {
      placeholder: hint,
      required,
      pattern: required ? ".*\\S.*" : undefined,
      autocomplete: "off",
      autocapitalize: "off",
    };
    return el(
      `.field.${name}`,
      { key: name },
      el("label", { for: common.id }, label),
      options
        ? el(
            "select",
            common,
            options.map(([value, words]) => el("option", { value }, words)),
          )
        : el("input", { ...common, ...typed, list: suggestions && `${name}-suggestions` }),
      suggestions &&
        el(
          "datalist",
          { id: `${name}-suggestions` },
          suggestions.map((value) => el("option", { value })),
        ),
    );
  }

  #previewed() {
    const { preview, flaw } = this.state;
    if (preview) return previewOf(preview);
    if (this.#isBlank()) return nothing("Say which events, to see what would change.");
    return flaw
      ? box("p.refusal", sentence(flaw), " ", button("Try again", this.#preview, ".small"))
      : skeleton("lines");
  }

  render() {
    const [{ order, onClose }, { preview, problem, isSending }] = [this.props, this.state];
    const isFilled = order.fields.length === 0 || order.fields[0].value !== undefined;
    const record = [
      el("section.preview", { "aria-label": "Preview", "aria-live": "polite" }, this.#previewed()),
      box(
        ".fields",
        this.#field({ name: "reason", label: "Reason", hint: "For the history", required: true }, isFilled),
        this.#field({ name: "by", label: "Your name", hint: "console" }, false),
      ),
    ];
    return el(
      "dialog",
      { ref: this.#dialog, onClose, "aria-labelledby": "order-title" },
      el(
        "form",
        { onSubmit: this.#send },
        el("h2", { id: "order-title" }, order.title, box("span.faint", order.model)),
        box("p.faint", order.about),
        order.fields.length > 0 &&
          box(
            `.fields.${order.verb}`,
            order.fields.map((field) => this.#field(field, false)),
          ),
        !order.then && record,
        el("p.refusal", { role: "alert" }, problem && sentence(problem)),
        box(
          ".buttons",
          button("Cancel", () => this.#dialog.current?.close()),
          el(
            "button.primary",
            { disabled: isSending || !(preview || order.then) },
            isSending ? "Working…" : order.confirm,
          ),
        ),
      ),
    );
  }
}
