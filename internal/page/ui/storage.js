// What lasts as long as the tab. A browser may block that, and then nothing outlasts a reload.

const kept = new Map();

export const get = (key) => kept.get(key) ?? stored((storage) => storage.getItem(key)) ?? "";

export function set(key, value) {
  kept.set(key, value);
  stored((storage) => storage.setItem(key, value));
}

export function clear() {
  kept.clear();
  stored((storage) => Object.keys(storage).filter((key) => key.startsWith("lockd-")).forEach((key) => storage.removeItem(key)));
}

function stored(use) {
  try {
    return use(sessionStorage);
  } catch {
    return null;
  }
}
