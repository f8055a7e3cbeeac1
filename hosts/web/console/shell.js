// The navigation, and the page that the address names: #/PAGE or #/PAGE/ARGUMENT, with an optional ?QUERY.

import { Pending } from "./approvals/pending.js";
import { api } from "./lib/api.js";
import { followChanges } from "./lib/changes.js";
import { fill, h, svg, write } from "./lib/dom.js";
import { oneAtATime } from "./lib/live.js";
import { action, alertLine, brand, button, empty } from "./lib/widgets.js";
import { PAGES } from "./pages.js";

const ALWAYS_IN_VIEW = 3;
const icon = (d) => svg("svg", { viewBox: "0 0 24 24", "aria-hidden": "true" }, svg("path", { d }));

export function showShell(me, session) {
  const pages = PAGES.filter((page) => !page.needs || me[page.needs]);
  const pending = new Pending(session);
  const count = h("span.count");
  const [trouble, signOutTrouble] = [alertLine(), alertLine()];
  const main = h("main", { tabindex: -1 });
  const links = pages.map((page) =>
    h("a", { href: `#/${page.path}` }, icon(page.icon), h("span", page.name), page.path === "approvals" && count),
  );
  const signOut = action(signOutTrouble, async () => {
    await api("POST", "/logout");
    dispatchEvent(new Event("signedout"));
  });
  const who = h("div.who", h("span", me.name, me.admin && h("small.muted", " admin")), button("Sign out", signOut, "quiet"));
  const expand = (open) => (more.ariaExpanded = String(open));
  const more = button([icon("M4 7h16M4 12h16M4 17h16"), h("span", "More")], () => expand(more.ariaExpanded !== "true"), "menu");
  const rest = h("div.rest", links.slice(ALWAYS_IN_VIEW), h("div.account", signOutTrouble, who));
  function onkeydown({ key }) {
    if (key !== "Escape") return;
    expand(false);
    more.focus();
  }
  const onclick = ({ target }) => target.closest("a") && expand(false);
  const nav = h("nav", { "aria-label": "Pages", onkeydown, onclick }, links.slice(0, ALWAYS_IN_VIEW), more, rest);
  const stage = h("div.stage", { onfocusin: () => expand(false) }, trouble, main);
  fill(document.body, h("div.shell", h("header.side", brand(), nav), stage));

  let current = pages[0];
  const nextVisit = oneAtATime(session);

  function update() {
    const waiting = pending.approvals?.length ?? 0;
    write(count, waiting ? String(waiting) : "");
    write(trouble, pending.trouble);
    document.title = `${waiting ? `(${waiting}) ` : ""}${current?.name ?? "Not found"} · sayso`;
  }

  function route() {
    const signal = nextVisit();
    const [address, search] = location.hash.split("?");
    const [, path, argument = ""] = address.split("/");
    current = path ? pages.find((page) => page.path === path) : pages[0];
    links.forEach((link, n) => (link.ariaCurrent = pages[n] === current ? "page" : null));
    const missing = () => h("div.page", empty("No such page", "It may be for admins only."));
    const query = new URLSearchParams(search);
    fill(main, (current?.draw ?? missing)({ me, pending, argument, query, signal }));
    if (current?.path === "chat") links[0].href = location.hash; // The Chat link returns to this conversation.
    main.scrollTop = 0;
    (main.querySelector("[data-focus]") ?? main).focus({ preventScroll: true });
    update();
  }

  addEventListener("hashchange", route, { signal: session });
  followChanges(session);
  pending.watch(update, session);
  expand(false);
  route();
}
