// A channel's policy: what the file says, what was granted since, and what a call would get.

import { api, get } from "../lib/api.js";
import { fill, h } from "../lib/dom.js";
import { duration, moment } from "../lib/format.js";
import { action, alertLine, badge, button, card, facts, field, load, page, select, table } from "../lib/widgets.js";

const MODES = ["ask", "read-only", "auto"];
const EFFECTS = ["allow", "ask", "deny"];

export function policyPage() {
  const body = h("div.stack");
  load(body, async () => {
    const { channels, tools } = await get("/v1/channels");
    const view = h("div.stack");
    const show = () => load(fill(view), () => channelView(picker.value, tools));
    const picker = select(channels, { onchange: show });
    show();
    return [h("div.form", field("Channel", picker)), view];
  });
  return page("Policy", "What may run in each channel. Changes made here stay within what the file allows.", body);
}

async function channelView(channel, tools) {
  const path = `/v1/channels/${encodeURIComponent(channel)}`;
  const [terms, grants, verdict] = [h("div"), h("div"), h("p", { role: "status" })];
  const [alert, news] = [alertLine(), h("p.muted", { role: "status" })];

  function draw(policy) {
    fill(terms, summary(policy));
    fill(grants, grantTable(policy.grants, revoke));
    fill(verdict); // The old verdict may no longer hold.
  }
  const revoke = (id) =>
    action(alert, async () => {
      const { detail } = await api("DELETE", `${path}/grants/${id}`);
      news.textContent = detail;
      draw(await get(path));
    });
  const add = (read) =>
    action(alert, async () => {
      news.textContent = "";
      const { id } = await api("POST", `${path}/grants`, read());
      news.textContent = id ? "Added." : "This loosens the policy, so it was put to the channel's approvers.";
      draw(await get(path));
    });

  const policy = await get(path);
  draw(policy);
  const locked = h("p.muted", "The file locks this channel, so its policy cannot be changed here.");
  return [
    card("In force", terms),
    card("Test a call", trialForm(path, tools, verdict)),
    card("Rules in the file", ruleTable(policy.rules)),
    card("Grants", grants, policy.locked ? locked : grantForm(tools, add), news, alert),
  ];
}

const summary = (policy) =>
  facts({
    Mode: policy.mode + (policy.locked ? " (locked)" : ""),
    Approvals: `${policy.quorum} from ${policy.approvers.join(" or ")}`,
    "Own requests": policy.self_approval ? "An approver may approve their own" : "Someone else must approve",
    Timeout: duration(policy.timeout_seconds),
    Presets: policy.presets.join(", "),
  });

function ruleTable(rules) {
  if (!rules.length) return h("p.muted", "The file has no rules for this channel, so its mode decides.");
  const row = ({ id, effect, tool, match, reason }) => [id, badge(effect), tool, match ? h("code", match) : "any call", reason];
  return table(["Rule", "Effect", "Tool", "Matches", "Reason"], rules.map(row));
}

function grantTable(grants, revoke) {
  if (!grants.length) return h("p.muted", "Nothing has been changed from chat or from here.");
  const row = ({ id, change, by, expires_at, uses, in_force }) => [
    [h("code", change), !in_force && [" ", badge("not in force")]],
    by,
    expires_at ? moment(expires_at) : "no end",
    uses,
    button("Revoke", revoke(id), "danger"),
  ];
  return table(["Change", "By", "Until", "Uses", ""], grants.map(row));
}

const toolPicker = (tools) => Object.assign(select(tools), { value: tools.includes("shell") ? "shell" : tools[0] });
const codeInput = (attributes) => h("input.mono", { spellcheck: "false", autocapitalize: "off", ...attributes });

function grantForm(tools, add) {
  const isMode = () => !EFFECTS.includes(change.value);
  const onchange = () => (tool.disabled = match.disabled = isMode());
  const change = select([...EFFECTS, ...MODES.map((mode) => `mode ${mode}`)], { onchange });
  const [tool, match] = [toolPicker(tools), codeInput({ placeholder: "any call, or such as: git log *" })];
  const lasts = h("input", { value: "1h", size: 8, placeholder: "no end" });
  const read = () => ({
    ...(isMode()
      ? { mode: change.value.replace("mode ", "") }
      : { effect: change.value, tool: tool.value, match: match.value.trim() || null }),
    lasts: lasts.value.trim() || null,
  });
  const fields = [field("Change", change), field("Tool", tool), field("Matches", match), field("Lasts", lasts)];
  return h("form.form.divided", { onsubmit: add(read) }, fields, h("button.primary", "Add"));
}

function trialForm(path, tools, verdict) {
  const [tool, alert] = [toolPicker(tools), alertLine()];
  const text = codeInput({ required: true, placeholder: "Nothing runs", oninput: () => fill(verdict) });
  const onsubmit = action(alert, async () => {
    fill(verdict);
    const { effect, why } = await api("POST", `${path}/test`, { tool: tool.value, text: text.value });
    fill(verdict, badge(effect), " ", why);
  });
  const fields = [field("Tool", tool), field("Command or arguments", text)];
  return [h("form.form", { onsubmit }, fields, h("button", "Test")), verdict, alert];
}
