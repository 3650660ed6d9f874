// The token, which lasts as long as the tab. It is never in a cookie or an address.

const key = "lockd-token";

let token = stored((storage) => storage.getItem(key)) ?? "";

export const get = () => token;

export function set(value) {
  token = value;
  stored((storage) => (value ? storage.setItem(key, value) : storage.removeItem(key)));
}

function stored(use) {
  try {
    return use(sessionStorage);
  } catch {
    return null; // the browser blocks storage, so a reload asks again
  }
}
