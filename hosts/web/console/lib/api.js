// Requests to the bot. Any 401 raises "signedout" on the window.

import { learnNames } from "./names.js";

let csrf = "";
let skew = 0;

// The time is taken from the bot's clock, because that clock expires approvals.
export const now = () => Date.now() + skew;

export async function api(method, path, body, headers = {}) {
  let response;
  try {
    response = await fetch(path, {
      method,
      body: body && JSON.stringify(body),
      headers: { "Content-Type": "application/json", "X-CSRF-Token": csrf, ...headers },
      signal: AbortSignal.timeout(30_000),
    });
  } catch {
    throw new Error("sayso cannot be reached. Check your connection, and that it is running.");
  }
  const ahead = Date.parse(response.headers.get("Date")) - Date.now();
  skew = Math.abs(ahead) > 3000 ? ahead : 0;
  if (response.ok) {
    const { names, ...answer } = await response.json();
    learnNames(names);
    return answer;
  }
  if (response.status === 401 && path !== "/login") dispatchEvent(new Event("signedout"));
  const problem = await response.json().catch(() => ({})); // A proxy's error page is not JSON.
  const error = new Error(problem.detail || `The server answered ${response.status}.`);
  throw Object.assign(error, { status: response.status });
}

export const get = (path, query) => api("GET", query ? `${path}?${new URLSearchParams(query)}` : path);

export async function identify() {
  const me = await get("/v1/me");
  csrf = me.csrf;
  return me;
}

export const randomId = () =>
  Array.from(crypto.getRandomValues(new Uint8Array(8)), (n) => n.toString(16).padStart(2, "0")).join("");
