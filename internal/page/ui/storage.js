// The tab's session storage. If the browser blocks that, values are kept in memory, and are lost on a reload.

const kept = new Map();

export const get = (key) => kept.get(key) ?? stored((storage) => storage.getItem(key)) ?? "";

export function set(key, value) {
  kept.set(key, value);
  stored((storage) => storage.setItem(key, value));
}

export function clear() {
  kept.clear();
  stored((storage) => {
    for (const key of Object.keys(storage)) {
      if (key.startsWith("lockd-")) storage.removeItem(key);
    }
  });
}

function stored(use) {
  try {
    return use(sessionStorage);
  } catch {
    return null;
  }
}
