// The navigation, and the page that the address names: #/PAGE or #/PAGE/ARGUMENT.

import { api } from "./api.js";
import { approvalsPage } from "./approvals.js";
import { auditPage } from "./audit.js";
import { chatPage } from "./chat.js";
import { fill, h, svg, write } from "./dom.js";
import { healthPage } from "./health.js";
import { action, alertLine, brand, button, empty } from "./widgets.js";
import { Pending } from "./pending.js";
import { policyPage } from "./policy.js";
import { turnsPage } from "./turns.js";
import { usagePage } from "./usage.js";

const PAGES = [
  { name: "Chat", draw: chatPage, needs: "can_chat", icon: "M4 5h16v11H10l-4 4v-4H4z" },
  { name: "Approvals", draw: approvalsPage, icon: "M4 4h16v16H4zM8 12l3 3 5-6" },
  { name: "Turns", draw: turnsPage, icon: "M4 6h8M8 12h9M13 18h7" },
  { name: "Policy", draw: policyPage, needs: "admin", icon: "M12 3l8 3v6c0 4-3 7-8 9-5-2-8-5-8-9V6z" },
  { name: "Audit", draw: auditPage, needs: "admin", icon: "M5 3h14v18H5zM9 8h6M9 12h6M9 16h3" },
  { name: "Usage", draw: usagePage, needs: "admin", icon: "M5 20v-7M12 20V4M19 20V9" },
  { name: "Health", draw: healthPage, needs: "admin", icon: "M3 12h4l3-7 4 14 3-7h4" },
].map((page) => ({ ...page, path: page.name.toLowerCase() }));

export function showShell(me, session) {
  const pages = PAGES.filter((page) => !page.needs || me[page.needs]);
  const pending = new Pending(session);
  const count = h("span.count");
  const trouble = alertLine();
  const main = h("main", { tabindex: -1 });
  const links = pages.map(({ name, path, icon }) =>
    h(
      "a",
      { href: `#/${path}` },
      svg("svg", { viewBox: "0 0 24 24", "aria-hidden": "true" }, svg("path", { d: icon })),
      h("span", name),
      path === "approvals" && count,
    ),
  );
  const signOut = action(trouble, async () => {
    await api("POST", "/logout");
    dispatchEvent(new Event("signedout"));
  });
  const who = h("div.who", h("span", me.name, me.admin && h("small.muted", " admin")), button("Sign out", signOut, "quiet"));
  const side = h("header.side", brand(), h("nav", { "aria-label": "Pages" }, links), who);
  fill(document.body, h("div.shell", side, h("div.stage", trouble, main)));

  let current = pages[0];
  let visit = new AbortController();

  function update() {
    const waiting = pending.approvals?.length ?? 0;
    write(count, waiting ? String(waiting) : "");
    write(trouble, pending.trouble);
    document.title = `${waiting ? `(${waiting}) ` : ""}${current?.name ?? "Not found"} · sayso`;
  }

  function route() {
    visit.abort();
    visit = new AbortController();
    const [, path, argument = ""] = location.hash.split("/");
    current = path ? pages.find((page) => page.path === path) : pages[0];
    links.forEach((link, n) => (link.ariaCurrent = pages[n] === current ? "page" : null));
    const missing = () => h("div.page", empty("No such page", "It may be for admins only."));
    fill(main, (current?.draw ?? missing)({ me, pending, argument, signal: visit.signal }));
    if (current?.path === "chat") links[0].href = location.hash; // The Chat link returns to this conversation.
    main.scrollTop = 0;
    (main.querySelector("[data-focus]") ?? main).focus({ preventScroll: true });
    update();
  }

  session.addEventListener("abort", () => visit.abort());
  addEventListener("hashchange", route, { signal: session });
  pending.watch(update, session);
  route();
}
