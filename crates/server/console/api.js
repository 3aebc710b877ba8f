// The one way to the server. Paths are relative, so the console works under a proxy's prefix too.

const TOKEN = "eddy-token";
/** Milliseconds until a look is given up, lest a dead connection leave a page frozen. An order takes its time. */
const PATIENCE = 30_000;

/** Says `refused` when a token is needed, and `changed` after anything that the pages should show at once. */
export const news = new EventTarget();

export class Problem extends Error {
  /** @param {number} status 0 if the server did not answer. @param {string} detail */
  constructor(status, detail) {
    super(detail);
    this.status = status;
  }
}

export const hasToken = () => sessionStorage.getItem(TOKEN) !== null;

/** It is kept until the tab closes. @param {string | null} token */
export function keepToken(token) {
  if (token === null) sessionStorage.removeItem(TOKEN);
  else sessionStorage.setItem(TOKEN, token);
}

/** @param {string} name @param {string} route */
export const modelPath = (name, route = "") => `v1/models/${encodeURIComponent(name)}${route}`;

/**
 * @param {string} method
 * @param {string} path
 * @param {object} [body]
 * @returns {Promise<any>}
 */
export async function call(method, path, body) {
  const token = sessionStorage.getItem(TOKEN);
  const headers = { "content-type": "application/json", ...(token && { authorization: `Bearer ${token}` }) };
  const signal = method === "GET" ? AbortSignal.timeout(PATIENCE) : undefined;
  const response = await fetch(path, { method, headers, signal, body: JSON.stringify(body), cache: "no-store" }).catch(
    () => {
      throw new Problem(0, "the server does not answer");
    },
  );
  const answer = response.status === 204 ? {} : await response.json().catch(() => undefined);
  if (response.ok && answer) return answer;
  const problem = new Problem(response.status, answer?.detail ?? `the server answered ${response.status}`);
  if (response.status === 401 || (response.status === 403 && problem.message.includes("admin token"))) {
    news.dispatchEvent(new CustomEvent("refused", { detail: problem }));
  }
  throw problem;
}

/** @param {string} [message] What was done, for the operator to read. */
export function announce(message) {
  news.dispatchEvent(new CustomEvent("changed", { detail: message }));
}
