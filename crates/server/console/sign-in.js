// Asks for the token. The address stays as it is, so a link still leads where it should afterwards.

import { keepToken } from "./api.js";
import { box, el, notice, quoted } from "./widgets.js";

/** @param {string | undefined} complaint @param {() => void} onEntered */
export function signIn(complaint, onEntered) {
  const onSubmit = (/** @type {SubmitEvent & { target: HTMLFormElement }} */ event) => {
    event.preventDefault();
    keepToken(String(new FormData(event.target).get("token")).trim());
    onEntered();
  };
  const input = {
    id: "token",
    name: "token",
    type: "password",
    required: true,
    pattern: " *[!-~]+ *",
    autocomplete: "current-password",
  };
  return notice(
    "Sign in",
    box("p.faint", quoted("This server needs its admin token, `EDDY_ADMIN_TOKEN`. It is kept until this tab closes.")),
    el(
      "form",
      { onSubmit },
      box(".field", el("label", { for: "token" }, "Admin token"), el("input", { ...input, ref: focus })),
      el("p.refusal", { role: "alert" }, complaint),
      box("button.primary", "Sign in"),
    ),
  );
}

/** @param {HTMLElement | null} element */
function focus(element) {
  element?.focus();
}
