// Decides between the sign-in page and the console.

import { identify } from "./lib/api.js";
import { onChange, tellOtherTabs } from "./lib/changes.js";
import { fill } from "./lib/dom.js";
import { showShell } from "./shell.js";
import { signedOut, signIn, unreachable } from "./signin.js";

let session = new AbortController();
let shown = ""; // This names the person whose console is on screen, and their rights.
let person;

// Shows the console of whoever is signed in now. All of a browser's tabs share one session.
async function enter() {
  try {
    const me = await identify();
    if (person && me.person !== person) return location.replace("/"); // A new page holds nothing of theirs.
    person = me.person;
    if (shown === (shown = JSON.stringify([me.person, me.admin, me.can_chat]))) return;
    session.abort();
    session = new AbortController();
    showShell(me, session.signal);
  } catch (error) {
    if (error.status !== 401 && !shown) fill(document.body, unreachable(error.message, enter));
  }
}

function start() {
  addEventListener("signedout", () => {
    session.abort();
    if (shown) tellOtherTabs("session");
    shown = "";
    document.title = "sayso";
    fill(document.body, signedOut());
  });
  onChange("session", enter);
  // A tab that was frozen, or kept for the Back button, has heard nothing.
  document.addEventListener("visibilitychange", () => document.hidden || enter());
  return enter();
}

function signedIn() {
  tellOtherTabs("session");
  return start();
}

const token = location.pathname === "/login" ? location.hash.slice(1) : "";
if (location.pathname === "/login") history.replaceState(null, "", "/");
if (token) fill(document.body, signIn(token, signedIn));
else start();
