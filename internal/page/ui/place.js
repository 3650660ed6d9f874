// Where the user is. It lives in the address's fragment, so that it can be linked to and the Back button works.

// here returns `name` for one name; else the list's `search`, whether that is `thorough`, and the page `after`.
export function here() {
  const fields = new URLSearchParams(location.hash.slice(1));
  return Object.fromEntries(["name", "search", "thorough", "after"].map((field) => [field, fields.get(field) ?? ""]));
}

export const linkTo = (place) =>
  `#${new URLSearchParams(Object.entries(place).filter(([, value]) => value))}`.replaceAll("%2F", "/");
