// The dialog that confirms an action. Live updates never touch it, so it acts on exactly what it shows.

import { InputError } from "./api.js";
import { focusHeading, h, render } from "./dom.js";
import { fullStop } from "./words.js";

const dialog = document.getElementById("dialog");

// The browser gives the focus back to the button that opened the dialog, but that button is gone if its lease is.
dialog.addEventListener("close", () => {
  if (!dialog.open && !document.activeElement.closest("main, header")) focusHeading();
});

// Enter, held down a little too long on a button, must not go on to confirm.
dialog.addEventListener("keydown", (event) => {
  if (event.repeat && event.key === "Enter") event.preventDefault();
});

export const field = (label, input) =>
  h("label", {}, label, h("input", { type: "text", autocomplete: "off", ...input }));

export const dismiss = () => dialog.close();

// dismissAndClear also removes what was typed, which a closed dialog keeps.
export function dismissAndClear() {
  dismiss();
  render(dialog);
}

function explain(problem) {
  const cause = fullStop(problem.message);
  if (problem instanceof InputError) return cause;
  if (problem.outage) return `No answer: ${cause} It may have been done all the same; trying again is safe.`;
  return `Refused: ${cause}`;
}

// ask calls act with the form's answers. If that fails, the dialog stays, with the cause and all that was typed.
export function ask({ label, name, about, fields, dangerous, act }) {
  let busy = false;
  async function submit(event) {
    event.preventDefault();
    if (busy) return;
    const form = event.target;
    draw(true);
    try {
      await act(Object.fromEntries(new FormData(form)));
      if (form.isConnected) dismiss();
    } catch (problem) {
      if (!form.isConnected) return;
      draw(false, explain(problem));
      if (!dialog.open) dialog.showModal(); // it was closed while the call was under way
    }
  }
  function draw(working, failure) {
    busy = working;
    render(dialog, h("form", { onsubmit: submit },
      h("h2", { id: "dialog-title" }, `${label}: `, h("bdi", { class: "name" }, name)),
      h("p", { id: "dialog-about" }, about),
      fields,
      h("div", { role: "alert" }, failure && h("p", { class: "banner bad" }, failure)),
      h("div", { class: "buttons" },
        h("button", { type: "button", onclick: dismiss }, "Close"),
        h("button", { type: "submit", class: dangerous ? "primary danger" : "primary", "aria-disabled": busy },
          label))));
  }
  render(dialog);
  draw(false);
  dialog.showModal();
  dialog.querySelector("input").focus();
}
