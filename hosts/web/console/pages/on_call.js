// Who is in each looked-up group now, and who can approve in each channel.

import { get } from "../lib/api.js";
import { h, joined } from "../lib/dom.js";
import { live } from "../lib/live.js";
import { channelName, personName } from "../lib/names.js";
import { badge, card, empty, facts, page } from "../lib/widgets.js";

export function onCallPage({ signal }) {
  const body = h("div.stack");
  live(body, signal, () => get("/v1/on-call"), ({ groups, rosters }) => [
    groups.length > 0 && [h("h2", "Groups"), h("div.list", groups.map(groupRow))],
    rosters.length ? rosters.map(rosterCard) : empty("No channels yet", "A channel appears here once you have made a request in it."),
  ]);
  return page("On call", "Who is in each rota now, and who can approve and is notified in each of your channels.", body);
}

const names = ({ people, more, others = [] }) => joined([...others, ...people.map(personName), ...(more ? [`and ${more} more`] : [])]);

function groupRow(group) {
  const nobody = group.known ? "Nobody" : "It cannot be looked up, so it gives nobody any rights.";
  return h(
    "div.row",
    h(
      "span.grow",
      h("strong", group.name),
      h("span", group.people.length ? names(group) : nobody),
      group.unmatched > 0 && h("small.muted", `It also lists ${group.unmatched} whom the config does not know.`),
    ),
    !group.known ? badge("unknown", "bad") : !group.people.length && badge("empty", "warn"),
  );
}

function rosterCard({ channel, pools: [usual, ...byRule], notified, shut_out, freeze }) {
  const approvers = (pool) => {
    const who = names(pool);
    const wanted = pool.needed === 1 ? "One approval" : `${pool.needed} approvals`;
    const own = pool.self_approval ? "" : " Nobody can approve their own request.";
    return who.length ? [`${wanted} from: `, who, `.${own}`] : `${wanted}, and nobody can give one now.`;
  };
  return card(
    channelName(channel),
    facts({
      "A call needs": approvers(usual),
      "Also needed": byRule.length > 0 && byRule.map((pool) => h("div", h("code", pool.rule), " ", approvers(pool))),
      Notified: notified.people.length ? names(notified) : "Nobody",
      "Not admitted": shut_out.people.length > 0 && [names(shut_out), ", though listed as approvers"],
      Freeze: freeze,
    }),
  );
}
