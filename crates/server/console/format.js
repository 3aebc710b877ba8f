// Numbers, times and users' words, as they are shown.

const whole = new Intl.NumberFormat("en", { maximumFractionDigits: 0 });
const compact = new Intl.NumberFormat("en", { notation: "compact", maximumSignificantDigits: 4 });
const rounded = new Intl.NumberFormat("en", { maximumSignificantDigits: 3 });
const clockTime = new Intl.DateTimeFormat("en-GB", { timeStyle: "medium" });
const dayAndTime = new Intl.DateTimeFormat("en-GB", {
  day: "numeric",
  month: "short",
  hour: "2-digit",
  minute: "2-digit",
});
const fullTime = new Intl.DateTimeFormat("en-GB", { dateStyle: "medium", timeStyle: "long" });

/** @type {Record<string, string>} */
const MEASURES = {
  mae: "Mean absolute error",
  mean_score: "Mean anomaly score",
  reward: "Mean reward",
  reward_rmse: "Error of its reward estimates",
};
/** @type {Record<string, string>} */
const SERIES = {
  majority: "majority class",
  last: "last value",
  mean: "running mean",
  rule: "your rule",
  uniform: "even draws",
  logged: "logged policy",
};
/** @type {[string, number][]} */
const AGES = [
  ["days", 86400],
  ["hours", 3600],
  ["min", 60],
  ["s", 1],
];

export const count = whole.format;

/** @param {number} value */
export const brief = (value) => compact.format(value).replace("K", "k");

/** @param {number} value @param {string} noun */
export const counted = (value, noun) => `${count(value)} ${noun}${value === 1 ? "" : "s"}`;

/** @param {number} share */
export const percent = (share, decimals = 1) => `${(100 * share).toFixed(decimals)}%`;

/** To three digits. @param {number} value */
export function figure(value) {
  const size = Math.abs(value);
  if (size >= 1e12 || (size > 0 && size < 1e-4)) return value.toExponential(2);
  return size >= 1000 ? count(value) : rounded.format(value);
}

/** @param {Span} span */
export const range = ([first, last]) => (first === last ? count(first) : `${count(first)}–${count(last)}`);

/** @param {string} words */
export const capital = (words) => words.charAt(0).toUpperCase() + words.slice(1);

/** @param {string} measure */
export const measureName = (measure) => MEASURES[measure] ?? capital(measure.replaceAll("_", " "));

/** @param {string} series */
export const seriesName = (series) => SERIES[series] ?? series;

/** @param {string} measure */
export const isShare = (measure) => measure === "error_rate" || measure === "hamming_loss";

/** @param {string} measure @param {number | null | undefined} value */
export function score(measure, value) {
  return value == null ? "–" : isShare(measure) ? percent(value) : figure(value);
}

/** With its day, unless that is today. @param {string | number} time @param {string} now */
export function clock(time, now) {
  const date = new Date(time);
  return (date.toDateString() === new Date(now).toDateString() ? clockTime : dayAndTime).format(date);
}

/** @param {string} time */
export const moment = (time) => fullTime.format(new Date(time));

/** @param {string} time @param {string} now By the server's clock. */
export function ago(time, now) {
  const seconds = (Date.parse(now) - Date.parse(time)) / 1000;
  const [unit, length] = AGES.find(([, length]) => seconds >= 2 * length) ?? [];
  return unit && length ? `${Math.floor(seconds / length)} ${unit} ago` : "just now";
}

/** Spells out whatever is unseen, or could reorder the words around it. @param {string} text */
export function printable(text) {
  return text.replace(/[\p{Cc}\u202a-\u202e\u2066-\u2069]/gu, (unseen) => `\\u{${unseen.charCodeAt(0).toString(16)}}`);
}
