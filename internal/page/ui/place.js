// Where the user is. It lives in the address's fragment, so that it can be linked to and the Back button works.

// currentPlace returns `name` for one name, or else a `view`, which is empty for the list, and its page `after`.
// The list has a `search`, which may be `thorough`. History has `since`, `prefix` and `unclean`.
export function currentPlace() {
  const fields = new URLSearchParams(location.hash.slice(1));
  const known = ["name", "view", "search", "thorough", "since", "prefix", "unclean", "after"];
  return Object.fromEntries(known.map((field) => [field, fields.get(field) ?? ""]));
}

export const linkTo = (place) =>
  `#${new URLSearchParams(Object.entries(place).filter(([, value]) => value))}`.replaceAll("%2F", "/");
