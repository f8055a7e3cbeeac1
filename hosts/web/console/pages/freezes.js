// The freezes that are in force. An admin can set one, and ask to lift one.

import { api, get } from "../lib/api.js";
import { h, write } from "../lib/dom.js";
import { offer, picker } from "../lib/filters.js";
import { moment } from "../lib/format.js";
import { live } from "../lib/live.js";
import { channelName, channelText } from "../lib/names.js";
import { action, alertLine, badge, button, card, empty, facts, field, page, statusLine } from "../lib/widgets.js";

const LIFTED = {
  lifted: "The freeze is lifted.",
  asked: "A second admin has been asked. The freeze holds until they approve.",
  approved: "You approved lifting the freeze.",
};

export function freezesPage({ me, signal }) {
  const [body, alert, status] = [h("div.stack"), alertLine(), statusLine()];
  const form = me.admin && freezeForm(() => refresh());
  const lift = (id) =>
    action(alert, async () => {
      write(status, "");
      write(status, LIFTED[(await api("DELETE", `/v1/freezes/${id}`)).state]);
      await refresh();
    });
  const refresh = live(body, signal, () => get("/v1/freezes"), (answer) => {
    if (form) form.update(answer);
    if (!answer.freezes.length) return empty("Nothing is frozen", "The usual policy applies.");
    return answer.freezes.map((freeze) => freezeCard(freeze, me.admin && lift(freeze.id)));
  });
  const lead = "During a freeze, reads go on. Every other call asks first, and whoever asked for it cannot approve it.";
  return page("Freezes", lead, alert, status, body, form && form.node);
}

function freezeCard({ id, label, channels, reason, by, ends_at, lifting }, lift) {
  const title = label === "all" ? "Every channel" : label || channelText(channels[0]);
  const waiting = lifting && [
    lifting.yours ? "You asked. It waits for a second admin, as " : `${lifting.by} asked. Decide it under Approvals, as `,
    h("a", { href: "#/approvals" }, lifting.code),
    ".",
  ];
  return h(
    "article.card",
    { "data-key": id, "aria-label": `Freeze of ${title}` },
    h("header", h("h2", label ? title : channelName(channels[0])), badge("frozen", "warn")),
    facts({
      Reason: reason,
      Until: `${new Date(ends_at).toLocaleDateString(undefined, { weekday: "long" })}, ${moment(ends_at)}`,
      "Set by": by,
      Channels: label && label !== "all" && channels.map((channel) => h("div", channelName(channel))),
      Lifting: waiting,
    }),
    lift && !lifting && h("div.choices", button("Lift", lift, "danger")),
  );
}

function freezeForm(refresh) {
  const [alert, status, hint] = [alertLine(), statusLine(), h("small.muted")];
  const scope = picker("scope", "", [], { required: true });
  const ends = h("input", { required: true, maxlength: 200, placeholder: "45 min, or Monday 09:00" });
  const reason = h("input", { required: true, maxlength: 300, placeholder: "Everyone will see it" });
  const onsubmit = action(alert, async () => {
    write(status, "");
    const body = { ...JSON.parse(scope.value), ends: ends.value, reason: reason.value };
    const { freeze, left_out } = await api("POST", "/v1/freezes", body);
    form.reset();
    write(status, `Frozen until ${moment(freeze.ends_at)}.${left_out && ` The other ${left_out} channels are not frozen.`}`);
    await refresh();
  });
  const fields = [field("What to freeze", scope), field("For or until", ends), field("Reason", reason)];
  const form = h("form.form.filters.long", { onsubmit }, fields, h("button.primary", "Freeze"));

  function update({ labels, channels, zone }) {
    const option = (text, value) => [value ? JSON.stringify(value) : "", text];
    offer(scope, [
      option("Choose…"),
      option("Every channel", { label: "all" }),
      ...labels.map((label) => option(`All ${label} channels`, { label })),
      ...channels.map((channel) => option(`Only ${channelText(channel)}`, { channel })),
    ]);
    write(hint, `A time that you type is read in ${zone}, unless you name a zone. Lifting a freeze early takes a second admin, if there is one.`);
  }
  return { node: card("Set a freeze", form, hint, alert, status), update };
}
