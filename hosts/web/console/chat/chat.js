// The Chat page: the list of conversations, one transcript, and the box to write in.

import { api, get, randomId } from "../lib/api.js";
import { h, write } from "../lib/dom.js";
import { moment } from "../lib/format.js";
import { live } from "../lib/live.js";
import { action, alertLine, button, empty } from "../lib/widgets.js";
import { approvalDialog } from "./dialog.js";
import { Transcript } from "./transcript.js";

const unsent = new Map(); // Unsent text is kept here while the person visits another page.

export function chatPage({ me, pending, argument, signal }) {
  const id = /^[A-Za-z0-9][\w.-]{0,127}$/.test(argument) ? argument : randomId();
  history.replaceState(null, "", `#/chat/${id}`);
  const [alert, status] = [alertLine(), h("p.status", { role: "status" })];
  const box = h("textarea", { rows: 1, "aria-label": "Message", "data-focus": true });
  box.value = unsent.get(`${me.person}/${id}`) ?? "";
  signal.addEventListener("abort", () => unsent.set(`${me.person}/${id}`, box.value));

  let attempt = {};
  async function post(route, body) {
    // A retry uses the same key, because the first attempt may have arrived.
    const request = JSON.stringify([route, body]);
    if (attempt.request !== request) attempt = { request, key: randomId() };
    await api("POST", `/v1/conversations/${id}/${route}`, body, { "Idempotency-Key": attempt.key });
    attempt = {};
    scroller.toEnd();
    transcript.refresh();
  }
  const send = action(alert, async ({ target }) => {
    const text = box.value;
    box.focus();
    if (!text.trim()) return;
    await post("messages", { text, steer: target !== later });
    if (box.value.startsWith(text)) box.value = box.value.slice(text.length);
  });
  box.addEventListener("keydown", (event) => {
    if (event.key === "Enter" && !event.shiftKey && !event.isComposing) send(event);
  });
  // These buttons hide themselves, so each passes the focus on.
  const command = (route) =>
    action(alert, () => {
      box.focus();
      return post(route);
    });
  const stop = button("Stop", command("stop"));
  const undo = button("Undo last change", command("undo"), "quiet");
  const later = button("Send after this turn", send, "quiet");
  const earlier = button("Show earlier messages", action(alert, () => scroller.keepingPlace(() => transcript.showEarlier())), "more");

  function changed() {
    const { turn, queued, answering, prompts } = transcript.progress;
    const doing = answering ? "Answering your question…" : prompts.length ? "Waiting for an answer" : turn ? "Working…" : "";
    write(status, transcript.trouble || doing + (queued ? ` ${queued} more waiting.` : ""));
    const isEmpty = !transcript.node.hasChildNodes();
    box.placeholder = turn && !prompts.length ? "Steer this turn" : "Message sayso";
    stop.hidden = !turn && !answering;
    later.hidden = !turn;
    undo.hidden = Boolean(turn) || isEmpty;
    earlier.hidden = !transcript.hasEarlier;
    welcome.hidden = !transcript.isLoaded || !isEmpty;
    dialog.update();
    scroller.follow();
  }

  const chat = {
    changed,
    review: (code) => dialog.review(code),
    answer: (code, option) => action(alert, () => api("POST", `/v1/approvals/${code}/answer`, { option }))(),
    isRunning: (job) => transcript.progress.jobs.includes(job),
  };
  const transcript = new Transcript(id, chat, signal);
  const isHere = (code) => transcript.progress.prompts.includes(code) || id === `about-${code}`;
  const dialog = approvalDialog({ pending, signal, ask: (code, text) => post("ask", { code, text }) }, isHere, box);
  const welcome = empty("What should sayso do?", "It asks first whenever the policy says so. Send ", h("code", "!help"), " for its commands.");
  const scroller = followingScroller(welcome, earlier, transcript.node);
  changed();

  const composer = h("form.composer", { onsubmit: send }, h("header", status, undo, later), alert, h("div", box, stop, h("button.primary", "Send")));
  const onkeydown = ({ key }) => key === "Escape" && dialog.close();
  return h("div.chat", conversationList(id, signal), h("section.talk", { "aria-label": "Chat", onkeydown }, scroller.node, dialog.node, composer));
}

// The end stays in view until the person scrolls up.
function followingScroller(...children) {
  let [following, top] = [true, 0];
  const follow = () => following && (node.scrollTop = node.scrollHeight);
  function onscroll() {
    const atEnd = node.scrollHeight - node.scrollTop - node.clientHeight < 40;
    following = atEnd || (following && node.scrollTop >= top);
    top = node.scrollTop;
  }
  async function keepingPlace(addAbove) {
    const fromEnd = node.scrollHeight - node.scrollTop;
    await addAbove();
    node.scrollTop = node.scrollHeight - fromEnd;
  }
  const node = h("div.scroller", { onscroll, tabindex: 0, role: "region", "aria-label": "Transcript" }, children);
  new ResizeObserver(follow).observe(node);
  return { node, follow, keepingPlace, toEnd: () => (following = true) };
}

function conversationList(current, signal) {
  const list = h("div.threads");
  const link = ({ id, title, started_at }) =>
    h("a", { href: `#/chat/${id}`, "aria-current": id === current && "true" }, h("span.clip", title || "Untitled"), h("small.muted", moment(started_at)));
  live(list, signal, () => get("/v1/conversations"), ({ conversations }) =>
    conversations.length ? conversations.map(link) : h("p.muted", "Your conversations will be listed here."),
  );
  const toggle = button("Conversations", () => (toggle.ariaExpanded = String(toggle.ariaExpanded !== "true")), "toggle");
  toggle.ariaExpanded = "false";
  return h("aside", { "aria-label": "Conversations" }, toggle, h("a.button", { href: "#/chat" }, "New conversation"), list);
}
