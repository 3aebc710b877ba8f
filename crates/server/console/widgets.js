// The small parts that pages are made of. Strings only ever become text nodes.

import { ago, capital, moment, printable } from "./format.js";
import { h } from "./vendor/preact.mjs";

/**
 * @param {string} selector A tag and its classes, such as `p.faint`.
 * @param {Record<string, unknown> | null} [attributes]
 * @param {...Child} children
 * @returns {import("preact").VNode<any>}
 */
export function el(selector, attributes, ...children) {
  const [tag, ...classes] = selector.split(".");
  const shown = children.map((child) => (typeof child === "string" ? printable(child) : child));
  return h(tag || "div", { class: classes.join(" ") || undefined, ...attributes }, ...shown);
}

/** The same, with no attributes. @param {string} selector @param {...Child} children */
export const box = (selector, ...children) => el(selector, null, ...children);

/** @param {string} href @param {...Child} children */
export const link = (href, ...children) => el("a", { href }, ...children);

/** @param {string} words @param {() => void} onClick @param {string} classes */
export function button(words, onClick, classes = "") {
  return el(`button${classes}`, { type: "button", key: words, onClick }, words);
}

/** @param {{ tone: Tone, words: string }} state */
export const badge = ({ tone, words }) => box(`span.badge.${tone}`, words);

/** @param {string} time @param {string} now */
export const since = (time, now) => el("time", { dateTime: time, title: moment(time) }, ago(time, now));

/** A sentence of the server's, which quotes names in backticks. @param {string} text */
export const quoted = (text) => text.split("`").map((part, place) => box(place % 2 ? "code" : "span", part));

/** The same for a problem's detail, which has no capital and no full stop. @param {string} detail */
export const sentence = (detail) => quoted(`${capital(detail)}.`);

/** @param {string} title @param {Child} beside @param {...Child} body */
export function panel(title, beside, ...body) {
  return el("section.panel", { "aria-label": title }, box("header", box("h2", title), beside), ...body);
}

/** @param {Tone} tone @param {Child} words @param {...Child} buttons */
export function banner(tone, words, ...buttons) {
  return box(`.banner.${tone}`, box(".words", words), box(".buttons", ...buttons));
}

/** What stands where there is nothing to show. @param {...Child} words */
export const nothing = (...words) => box("p.nothing", ...words);

/** A page that is only a message. @param {string} title @param {...Child} body */
export const notice = (title, ...body) => box("section.panel.notice", box("h1", title), ...body);

/** @param {string} name @param {Child} value @param {...Child} remark */
export function stat(name, value, ...remark) {
  return box(".stat", box(".name", name), box(".value", value), box(".remark", ...remark));
}

/** @param {[string, Child][]} pairs Those with no value are left out. */
export function facts(pairs) {
  const given = pairs.filter(([, value]) => value);
  return box("dl.facts", ...given.map(([name, value]) => box("", box("dt", name), box("dd", value))));
}

/** A bar from 0 to 1, with a notch at `notch`. @param {number} share @param {string} classes @param {number} [notch] */
export function meter(share, classes, notch) {
  const across = (/** @type {number} */ part) => `${100 * Math.min(Math.max(part, 0), 1)}%`;
  return box(
    `.meter${classes}`,
    el(".filled", { style: { width: across(share) } }),
    notch !== undefined && el(".notch", { style: { left: across(notch) } }),
  );
}

/**
 * @param {string} name For those who cannot see it.
 * @param {[title: string, classes?: string][]} columns
 * @param {{ key?: unknown, cells: Child[] }[]} rows
 */
export function table(name, columns, rows) {
  const cell = (/** @type {Child} */ content, /** @type {number} */ place) =>
    box(`td${columns[place][1] ?? ""}`, content);
  const headings = columns.map(([title, classes = ""]) => box(`th${classes}`, title));
  return el(
    ".scrolls",
    { tabIndex: 0, role: "group", "aria-label": name },
    box(
      "table",
      box("thead", box("tr", headings)),
      box(
        "tbody",
        rows.map(({ key, cells }) => el("tr", { key }, cells.map(cell))),
      ),
    ),
  );
}

/** Links of which one is the current. @param {string} name @param {[string, string, boolean][]} choices */
export function choices(name, choices, classes = ".segments") {
  const links = choices.map(([words, href, isCurrent]) =>
    el("a", { href, key: words, "aria-current": isCurrent }, words),
  );
  return el(`nav${classes}`, { "aria-label": name }, links);
}

/** Grey shapes in the place of what is on its way. @param {...string} shapes */
export function skeleton(...shapes) {
  return el(
    ".skeleton",
    { role: "status", "aria-label": "Loading" },
    shapes.map((shape) => box(`.${shape}`)),
  );
}
