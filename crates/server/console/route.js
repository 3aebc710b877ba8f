// Addresses. All that decides what a page shows comes after `#`, so any page can be shared.

/** @typedef {{ model?: string, incident?: string, query: URLSearchParams }} Route */

/** @returns {Route | undefined} */
export function currentRoute() {
  const [path, query] = location.hash.replace(/^#\/?/, "").split("?");
  const found = /^(?:models\/([\w.-]+)(?:\/incidents\/(\d+|latest))?\/?)?$/.exec(path);
  return found ? { model: found[1], incident: found[2], query: new URLSearchParams(query) } : undefined;
}

/** @param {string} model */
export const modelLink = (model) => `#/models/${model}`;

/** @param {string} model @param {number} incident */
export const incidentLink = (model, incident) => `${modelLink(model)}/incidents/${incident}`;

/** This page with some of its query changed. @param {Record<string, string | undefined>} changes */
export function linkWith(changes) {
  const [path, before] = location.hash.split("?");
  const query = new URLSearchParams(before);
  for (const [key, value] of Object.entries(changes)) {
    if (value === undefined) query.delete(key);
    else query.set(key, value);
  }
  return query.size ? `${path}?${query}` : path;
}
