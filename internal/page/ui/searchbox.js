// The search box, which moves to the list of what it matches.

import { currentPlace, linkTo } from "./place.js";

// Typing must pause for this many milliseconds before the daemon is asked.
const typingPause = 250;

// searchBox calls moved when it has changed the address. It returns a function that makes the box show the address.
export function searchBox(moved) {
  const box = document.getElementById("search");
  let timer;
  function search() {
    clearTimeout(timer);
    // One search is one step for the Back button, however many keys it took.
    history[currentPlace().search ? "replaceState" : "pushState"](null, "", linkTo({ search: box.value.trim() }));
    moved();
  }
  function show() {
    clearTimeout(timer);
    box.value = currentPlace().search;
  }
  box.addEventListener("input", () => {
    clearTimeout(timer);
    timer = setTimeout(search, typingPause);
  });
  box.form.addEventListener("submit", (event) => {
    event.preventDefault();
    search();
  });
  addEventListener("keydown", (event) => {
    if (event.key !== "/" || event.ctrlKey || event.metaKey || event.target.closest("input, dialog")) return;
    event.preventDefault();
    box.focus();
    box.select();
  });
  show();
  return show;
}
