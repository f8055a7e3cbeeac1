// Decides between the sign-in page and the console.

import { identify } from "./lib/api.js";
import { fill } from "./lib/dom.js";
import { showShell } from "./shell.js";
import { signedOut, signIn, unreachable } from "./signin.js";

let session = new AbortController();

async function enter() {
  try {
    const me = await identify();
    session = new AbortController();
    showShell(me, session.signal);
  } catch (error) {
    if (error.status !== 401) fill(document.body, unreachable(error.message, enter));
  }
}

addEventListener("signedout", () => {
  session.abort();
  document.title = "sayso";
  fill(document.body, signedOut());
});

const token = location.pathname === "/login" ? location.hash.slice(1) : "";
if (location.pathname === "/login") history.replaceState(null, "", "/");
if (token) fill(document.body, signIn(token, enter));
else enter();
