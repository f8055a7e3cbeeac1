// The Chat page: the list of conversations, one transcript, and the box to write in.

import { api, get, randomId } from "../lib/api.js";
import { approvalDialog } from "./dialog.js";
import { h, write } from "../lib/dom.js";
import { moment } from "../lib/format.js";
import { action, alertLine, button, empty, load } from "../lib/widgets.js";
import { Transcript } from "./transcript.js";

const unsent = new Map(); // Unsent text is kept here while the person visits another page.

export function chatPage({ me, pending, argument, signal }) {
  const id = /^[A-Za-z0-9][\w.-]{0,127}$/.test(argument) ? argument : randomId();
  history.replaceState(null, "", `#/chat/${id}`);
  const path = `/v1/conversations/${id}`;
  const [alert, status, list] = [alertLine(), h("p.status", { role: "status" }), h("div.threads")];
  const box = h("textarea", { rows: 1, placeholder: "Message sayso", "aria-label": "Message", "data-focus": true });
  box.value = unsent.get(`${me.person}/${id}`) ?? "";
  signal.addEventListener("abort", () => unsent.set(`${me.person}/${id}`, box.value));

  let attempt = {};
  async function post(text) {
    // A retry uses the same key, because the first attempt may have arrived.
    if (attempt.text !== text) attempt = { text, key: randomId() };
    await api("POST", `${path}/messages`, { text, steer: true }, { "Idempotency-Key": attempt.key });
    attempt = {};
    following = true;
  }
  const send = action(alert, async () => {
    const text = box.value;
    if (!text.trim()) return;
    await post(text);
    if (box.value.startsWith(text)) box.value = box.value.slice(text.length);
  });
  box.addEventListener("keydown", (event) => {
    if (event.key === "Enter" && !event.shiftKey && !event.isComposing) send(event);
  });
  const stop = button("Stop", action(alert, () => api("POST", `${path}/stop`)));
  stop.hidden = true;

  let following = true; // The end stays in view until the person scrolls up.
  let top = 0;
  const follow = () => following && (scroller.scrollTop = scroller.scrollHeight);
  function onscroll() {
    const atEnd = scroller.scrollHeight - scroller.scrollTop - scroller.clientHeight < 40;
    following = atEnd || (following && scroller.scrollTop >= top);
    top = scroller.scrollTop;
  }

  let relisting;
  const relist = () => load(list, () => conversations(id));
  function changed(kind) {
    const waiting = transcript.openCodes.length > 0;
    const doing = waiting ? "Waiting for an answer" : transcript.busy ? "Working…" : "";
    write(status, transcript.connected ? doing : "Reconnecting…");
    stop.hidden = !transcript.busy;
    welcome.hidden = transcript.node.hasChildNodes();
    follow();
    if (kind === "prompt") pending.refresh();
    if (kind !== "draft" && kind !== "connection" && !list.querySelector("[aria-current]")) {
      clearTimeout(relisting);
      relisting = setTimeout(() => signal.aborted || relist(), 300);
    }
  }

  const say = (text) => action(alert, () => post(text))();
  const transcript = new Transcript(`${path}/events`, { say, changed, review: (code) => dialog.open(code) }, signal);
  const dialog = approvalDialog(pending, (code) => transcript.openCodes.includes(code), signal);
  const welcome = empty(
    "What should sayso do?",
    "It asks first whenever the policy says so. Send ",
    h("code", "!help"),
    " for its commands.",
  );
  const scroller = h("div.scroller", { onscroll }, welcome, transcript.node);
  new ResizeObserver(follow).observe(scroller);
  const toggle = button("Conversations", () => (toggle.ariaExpanded = String(toggle.ariaExpanded !== "true")), "toggle");
  toggle.ariaExpanded = "false";
  relist();

  return h(
    "div.chat",
    h("aside", { "aria-label": "Conversations" }, toggle, h("a.button", { href: "#/chat" }, "New conversation"), list),
    h(
      "section.talk",
      { "aria-label": "Chat" },
      scroller,
      h("form.composer", { onsubmit: send }, status, alert, h("div", box, stop, h("button.primary", "Send"))),
    ),
    dialog.node,
  );
}

async function conversations(current) {
  const { conversations } = await get("/v1/conversations");
  if (!conversations.length) return h("p.muted", "Your conversations will be listed here.");
  return conversations.map(({ id, title, started_at }) =>
    h(
      "a",
      { href: `#/chat/${id}`, "aria-current": id === current && "true" },
      h("span.clip", title || "Untitled"),
      h("small.muted", moment(started_at)),
    ),
  );
}
