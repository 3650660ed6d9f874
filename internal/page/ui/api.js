// Calls to the daemon's JSON API. Addresses are relative, so a proxy may put the daemon under a path.

import * as clock from "./clock.js";
import * as token from "./token.js";
import { second, span } from "./words.js";

const callTimeout = 10 * second;

// Problem is a call that failed. Its status is 0 if the daemon gave no answer.
export class Problem extends Error {
  constructor(status, detail) {
    super(detail);
    this.status = status;
  }

  get outage() {
    return this.status === 0 || this.status >= 500;
  }
}

// InputError is bad input, such as a name that cannot be asked for. It says nothing of whether the daemon is up.
export class InputError extends Problem {
  constructor(detail) {
    super(400, detail);
  }
}

export const access = (signal) => call("v1/access", { signal });
export const role = async (name, signal) => (await call(named("access", name), { signal })).role;
export const list = (query, signal) => call(`v1/locks?${new URLSearchParams(query)}`, { signal });
export const unclean = (query, signal) => call(`v1/unclean?${new URLSearchParams(query)}`, { signal });
export const names = (query, signal) => call(`v1/names?${new URLSearchParams(query)}`, { signal });
export const endings = (query, signal) => call(`v1/history?${new URLSearchParams(query)}`, { signal });
export const freezes = async (signal) => (await call("v1/freezes", { signal })).freezes;
export const status = async (name, signal) => call(named("locks", name), { signal });
export const history = async (name, limit, signal) => call(`${named("history", name)}?limit=${limit}`, { signal });
export const versions = async (name, limit, signal) => call(`${named("versions", name)}?limit=${limit}`, { signal });

export const hold = (name, request, secret) => post("hold", name, request, { "Lease-Secret": secret });
export const release = (name, secret) =>
  call(named("locks", name), { method: "DELETE", headers: { "Lease-Secret": secret } });
export const freeze = (request) => send("v1/freeze", request);
export const thaw = async (request) => (await send("v1/thaw", request)).freezes.length > 0;

// intervene always sends the lease's id, so that it cannot hit a later lease. It reports whether it took effect.
export async function intervene(verb, { name, id }, { who, reason }) {
  const affected = await post(verb, name, { id, who, reason });
  return affected.leases.length > 0;
}

const post = (verb, name, body, headers) => send(named(verb, name), body, headers);

const send = (address, body, headers) =>
  call(address, {
    method: "POST",
    body: JSON.stringify(body),
    headers: { "Content-Type": "application/json", ...headers },
  });

function named(route, name) {
  const segments = name.split("/");
  // The browser would resolve these, and ask about another name.
  if (segments.includes(".") || segments.includes("..")) {
    throw new InputError('a name cannot have a "." or ".." segment');
  }
  return `v1/${route}/${segments.map(encodeURIComponent).join("/")}`;
}

async function call(address, { signal, headers = {}, ...request }) {
  if (token.get()) headers.Authorization = `Bearer ${token.get()}`;
  const timeout = AbortSignal.timeout(callTimeout);
  const sent = performance.now();
  let response, body;
  try {
    const either = AbortSignal.any([timeout, signal].filter(Boolean));
    response = await fetch(address, { ...request, headers, signal: either });
    body = response.status === 204 ? {} : await response.json();
  } catch {
    if (timeout.aborted) {
      throw new Problem(0, `lockd did not answer within ${span(callTimeout)}; it or its store may be stuck`);
    }
    if (!response) throw new Problem(0, "lockd cannot be reached");
  }
  if (response.ok && body) {
    clock.adjust(response.headers.get("Date"), sent);
    return body;
  }
  if (body?.detail) throw new Problem(response.status, body.detail);
  throw new Problem(0, `the answer, with status ${response.status}, is not lockd's; a proxy may be in the way`);
}
