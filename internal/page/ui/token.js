// The token, which lasts as long as the tab. It is never in a cookie or an address.

import * as storage from "./storage.js";

const key = "lockd-token";

export const get = () => storage.get(key);
export const set = (token) => storage.set(key, token);
