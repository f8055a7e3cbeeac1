// The sign-in page, which is shown when there is no session.

import { api } from "./lib/api.js";
import { fill, h } from "./lib/dom.js";
import { action, alertLine, brand, button } from "./lib/widgets.js";

const door = (title, ...body) => h("main.door", h("div.card", brand(), h("h1", title), ...body));

// The link works only once, so it is used on a button press. A link preview may run scripts, but never presses.
export function signIn(token, enter) {
  const alert = alertLine();
  const press = action(alert, async () => {
    try {
      await api("POST", "/login", { token });
    } catch (error) {
      if (error.status !== 401) throw error;
      return fill(document.body, signedOut(error.message));
    }
    await enter();
  });
  return door(
    "Sign in to the console",
    h("p.muted", "This link works once. Go on only if you asked for it yourself."),
    alert,
    button("Sign in", press, "primary"),
  );
}

export const signedOut = (why) =>
  door(
    "You are signed out",
    alertLine(why),
    h("p", "To get a sign-in link, send ", h("code", "!login"), " to the bot in a direct chat."),
    h("p.muted", "Or, on the bot's machine, run ", h("code", "sayso login PERSON"), "."),
  );

export const unreachable = (why, retry) => door("The console did not load", alertLine(why), button("Try again", retry));
