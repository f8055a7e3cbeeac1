// The form that changes a channel's policy. Nothing is saved until its replay has been shown.

import { api } from "../lib/api.js";
import { fill, h } from "../lib/dom.js";
import { picker } from "../lib/filters.js";
import { duration, moment, number } from "../lib/format.js";
import { channelName } from "../lib/names.js";
import { action, alertLine, badge, button, field } from "../lib/widgets.js";

const CHANGES = ["allow", "ask", "deny", "mode ask", "mode read-only", "mode auto"];

export const codeInput = (attributes) => h("input.mono", { spellcheck: "false", autocapitalize: "off", ...attributes });
const calls = (count) => `${number(count)} ${count === 1 ? "call" : "calls"}`;

export function changeForm(path, channel, tool, news, onSaved) {
  const kind = picker("change", "", [["", "Choose"], ...CHANGES.map((each) => [each, each])], { required: true });
  const match = codeInput({ required: true, pattern: ".*\\S.*", maxlength: 2000, placeholder: "git log *" });
  const lasts = h("input", { value: "1 h", size: 8, required: true, pattern: ".*\\S.*" });
  const [everyCall, endless] = [h("input", { type: "checkbox" }), h("input", { type: "checkbox" })];
  const [review, alert] = [h("div.stack"), alertLine()];
  const isMode = () => kind.value.startsWith("mode ");
  const read = () => ({
    ...(isMode()
      ? { mode: kind.value.replace("mode ", "") }
      : { effect: kind.value, tool: tool.value, match: everyCall.checked ? null : match.value.trim() }),
    lasts: endless.checked ? null : lasts.value.trim(),
  });

  // A review is of what the form held then, so any edit takes it away.
  function oninput() {
    tool.disabled = everyCall.disabled = isMode();
    match.disabled = isMode() || everyCall.checked;
    lasts.disabled = endless.checked;
    for (const each of [review, alert, news]) fill(each);
  }
  function close() {
    oninput();
    kind.focus();
  }
  const save = (change) =>
    action(alert, async () => {
      const { id } = await api("POST", `${path}/grants`, change);
      kind.value = match.value = "";
      everyCall.checked = endless.checked = false;
      close();
      news.textContent = id ? `Saved as rule ${id}.` : "This loosens the policy, so it was put to the channel's approvers.";
      await onSaved();
    });
  const onsubmit = action(alert, async () => {
    oninput();
    const change = read();
    const preview = await api("POST", `${path}/replay`, change);
    if (JSON.stringify(change) !== JSON.stringify(read())) return;
    const title = h("h3", { tabindex: -1 }, "Before you save");
    const confirm = button(preview.needs_approvers ? "Ask the approvers" : "Save", save({ ...change, exact: preview.exact }), "primary");
    fill(review, h("div.stack.review", title, describe(channel, change, preview), replay(preview.replay), h("div.form", confirm, button("Cancel", close))));
    title.focus(); // A second Enter then saves nothing.
  });

  const form = h(
    "form.form",
    { onsubmit, oninput },
    h("div.form.whole", field("Change", kind), field("Tool", tool), field("Matches", match), field("Lasts", lasts)),
    h("label.check", everyCall, "Every call of the tool"),
    h("label.check", endless, "No end"),
    h("button.last", "Review"),
  );
  oninput();
  return [form, review, news, alert];
}

const describe = (channel, { tool, mode }, { change, allows_all, exact, exists, lasts_seconds, needs_approvers }) => [
  h("p", h("code", change), " in ", channelName(channel), lasts_seconds ? `, for ${duration(lasts_seconds)}.` : ", with no end."),
  allows_all && h("p.alert", `Every ${tool} call would run unasked, unless a stricter rule matches it.`),
  mode === "auto" && h("p.alert", "Every call would run unasked, unless a stricter rule matches it."),
  exact && h("p.muted", "No pattern can stand for that line, so this allows it only character for character."),
  exists && h("p.muted", "This is in force already, so saving replaces it. A restriction keeps the later of the two ends."),
  needs_approvers && h("p.muted", "This loosens the policy, so the channel's approvers must agree to it."),
];

function replay({ judged, since, changed, denials_overridden, groups, not_judged }) {
  if (!judged && !not_judged.length) return h("p.muted", "This channel has no past calls to try it on.");
  const covered = since ? ` They are those since ${moment(since)}, and the latest denials before that.` : "";
  return [
    h("p", `Tried on ${calls(judged)} from this channel's past, it changes ${changed ? `the verdict of ${number(changed)}` : "no verdict"}.${covered}`),
    denials_overridden > 0 && h("p.alert", `${calls(denials_overridden)} that people denied would run unasked.`),
    [...groups, ...not_judged].map(group),
  ];
}

function group({ was, now, why, count, approved, denied, overrides_denial, examples }) {
  const answers = [approved > 0 && `${number(approved)} approved`, denied > 0 && `${number(denied)} denied`].filter(Boolean);
  const rest = count - examples.reduce((sum, each) => sum + each.count, 0);
  return h(
    "details.replayed",
    { open: overrides_denial },
    h("summary", now ? [badge(was), " → ", badge(now)] : badge("not judged"), ` ${calls(count)}`, answers.length > 0 && ` (${answers.join(", ")})`),
    h("p.muted", `Because ${why}`),
    h("ul", examples.map((each) => h("li", `${number(each.count)} × ${each.tool} `, h("code", each.text))), rest > 0 && h("li", `and ${number(rest)} more`)),
  );
}
