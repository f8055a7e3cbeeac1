// A channel's policy: what the file says, what was granted since, and what a call would get.

import { api, get } from "../lib/api.js";
import { fill, h, joined } from "../lib/dom.js";
import { byName, keepInAddress, offer, picker } from "../lib/filters.js";
import { duration, moment } from "../lib/format.js";
import { live, oneAtATime, whenChanged } from "../lib/live.js";
import { channelText, personName } from "../lib/names.js";
import { action, alertLine, badge, button, card, empty, facts, field, page, statusLine, table } from "../lib/widgets.js";
import { changeForm, codeInput } from "./policy_change.js";

const CHOOSE = ["", "Choose a channel"];

export function policyPage({ query, signal }) {
  const [view, trouble] = [h("div.stack"), alertLine()];
  const channel = picker("channel", query.get("channel"), [CHOOSE], { onchange: show });
  const tools = [picker("tool", "shell"), picker("tool", "shell")];
  const nextVisit = oneAtATime(signal);

  function show() {
    const visit = nextVisit();
    keepInAddress(channel.value ? { channel: channel.value } : {});
    if (!channel.value) return fill(view, empty("Choose a channel", "Each channel has a policy of its own."));
    return fill(view, channelView(channel.value, tools, visit));
  }
  whenChanged(signal, async () => {
    try {
      const found = await get("/v1/channels");
      offer(channel, [CHOOSE, ...byName(found.channels, channelText)]);
      for (const each of tools) offer(each, found.tools.map((name) => [name, name]));
      trouble.textContent = "";
    } catch (error) {
      trouble.textContent = channel.value ? "" : error.message; // A channel's own view says so too.
    }
  });
  show();
  const lead = "What may run in each channel. Changes made here stay within what the file allows.";
  return page("Policy", lead, h("div.form", field("Channel", channel)), trouble, view);
}

function channelView(channel, [changeTool, testTool], signal) {
  const path = `/v1/channels/${encodeURIComponent(channel)}`;
  const [terms, alert, news, saved] = [h("div.stack"), alertLine(), statusLine(), statusLine()];
  const revoke = (id) =>
    action(alert, async () => {
      news.textContent = saved.textContent = "";
      news.textContent = (await api("DELETE", `${path}/grants/${id}`)).detail;
      await refresh();
    });
  const trial = trialForm(path, testTool);
  const change = changeForm(path, channel, changeTool, saved, () => ((news.textContent = ""), refresh()));
  const [changing, testing] = [card("Change the policy", change), card("Test a call", trial.nodes)];
  changing.hidden = testing.hidden = true;
  const refresh = live(terms, signal, () => get(path), (policy) => {
    [changing.hidden, testing.hidden] = [policy.locked, false];
    trial.again();
    return [card("In force", summary(policy)), card("Rules in the file", ruleTable(policy.rules)), card("Grants", grantTable(policy.grants, revoke))];
  });
  return [terms, news, alert, changing, testing];
}

const summary = (policy) => [
  policy.freezes.map((freeze) => h("p.alert", `${freeze} Until then every change asks, whatever follows.`)),
  facts({
    Mode: policy.mode,
    Approvals: [`${policy.quorum} from `, joined(policy.approvers.map(personName), " or ")],
    "Own requests": policy.self_approval ? "An approver may approve their own" : "Someone else must approve",
    Timeout: duration(policy.timeout_seconds),
    Presets: policy.presets.join(", "),
  }),
  policy.locked && h("p.muted", "The file locks this channel, so its policy cannot be changed here."),
];

function ruleTable(rules) {
  if (!rules.length) return h("p.muted", "The file has no rules for this channel, so its mode decides.");
  const row = ({ id, effect, tool, match, reason }) => [id, badge(effect), tool, match ? h("code", match) : "any call", reason];
  return table(["Rule", "Effect", "Tool", "Matches", "Reason"], rules.map(row));
}

function grantTable(grants, revoke) {
  if (!grants.length) return h("p.muted", "Nothing has been changed from chat or from here.");
  const row = ({ id, change, by, expires_at, uses, in_force }) => [
    id,
    [h("code", change), !in_force && [" ", badge("not in force")]],
    by,
    expires_at ? moment(expires_at) : "no end",
    uses,
    h("span", { "data-key": id }, button("Revoke", revoke(id), "danger")),
  ];
  return table(["Rule", "Change", "By", "Until", "Uses", ""], grants.map(row));
}

// A verdict goes when its input changes, and is worked out again when the policy does.
function trialForm(path, tool) {
  const [verdict, alert] = [h("p", { role: "status" }), alertLine()];
  const text = codeInput({ required: true, placeholder: "Nothing runs" });
  let latest = null;
  async function test(event) {
    event?.preventDefault();
    const mine = (latest = Symbol());
    fill(verdict);
    fill(alert);
    try {
      const { effect, why } = await api("POST", `${path}/test`, { tool: tool.value, text: text.value });
      if (latest === mine) fill(verdict, badge(effect), " ", why);
    } catch (error) {
      if (latest === mine) fill(alert, error.message);
    }
  }
  function oninput() {
    latest = null;
    fill(verdict);
    fill(alert);
  }
  const form = h("form.form", { onsubmit: test, oninput }, field("Tool", tool), field("Command or arguments", text), h("button", "Test"));
  return { nodes: [form, verdict, alert], again: () => latest && test() };
}
