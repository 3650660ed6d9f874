// The form that asks for a token.

import { field } from "./dialog.js";
import { h } from "./dom.js";
import { fullStop } from "./words.js";

export function signInForm(refusal, signIn) {
  function submit(event) {
    event.preventDefault();
    const token = new FormData(event.target).get("token").trim();
    event.target.reset();
    signIn(token);
  }
  return h("form", { key: "sign-in", id: "sign-in", class: "card", onsubmit: submit },
    h("h1", {}, "Sign in"),
    h("p", {}, "This daemon needs a token, such as one made by ",
      h("code", {}, "lockd token"), ". Only this tab keeps it."),
    !isSecureContext &&
      h("p", { class: "banner warn" }, "This connection has no TLS, so anyone on the network can read the token."),
    // A header cannot carry other characters.
    field("Token", {
      type: "password", name: "token", required: true,
      pattern: "\\s*[!-~]+\\s*", title: "A token is one word of ASCII.",
    }),
    h("div", { role: "alert" }, refusal && h("p", { class: "banner bad" }, "Refused: ", fullStop(refusal))),
    h("button", { class: "primary" }, "Sign in"));
}
