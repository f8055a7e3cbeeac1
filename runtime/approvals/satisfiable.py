"""Finds approval requirements that nobody could meet, at start-up and before each prompt."""

from collections.abc import Iterator
from datetime import UTC, datetime

from runtime.access import HOOK, Access, LookedUp, host_of
from runtime.approvals.requirements import Approvers, requirements_for
from runtime.protocol import Choice, Place, Sender, StartupError
from runtime.settings import GroupSettings, RuleSettings, Settings
from runtime.store.tables import ApprovalRequirements, Vote
from runtime.util.text import counted, describe_approvers

_EMAIL_HINT = " PagerDuty can name only people who have an `email` there."
_WHENEVER = datetime.min.replace(tzinfo=UTC)


def check_satisfiable(settings: Settings, hosts: frozenset[str]) -> None:
    everywhere = hosts | {host_of(account) for account in _accounts(settings, "")}
    hint = _EMAIL_HINT if any(group.pagerduty for group in settings.groups.values()) else ""
    # [policy] stands for every channel without a table, on whichever host.
    tables = {"policy": [f"{host}:" for host in sorted(everywhere) or [""]]}
    tables |= {f'channels."{channel}"': [channel] for channel in settings.channels}
    for key, channels in tables.items():
        for rule_key, rules in _rule_sets(settings, key, channels[0]):
            requirements = requirements_for(settings, channels[0], rules)
            if not any(can_be_met(settings, requirements, channel) for channel in channels):
                raise StartupError(
                    f"nobody could approve a call here: it needs {needs(requirements)}. "
                    "Lower `quorum` or add `approvers`. Each approver must be a member or an admin and, "
                    f"to vote from another platform than the request's, have a [people] entry.{hint}",
                    rule_key,
                )


def needs(requirements: ApprovalRequirements) -> str:
    text = " and ".join(
        f"{counted(quorum.needed, 'approval')} from "
        + (describe_approvers(quorum.approvers, "the requester") or "nobody")
        for quorum in requirements.quorums
    )
    return text if requirements.self_approval else f"{text}, not counting the requester"


def _rule_sets(settings: Settings, key: str, channel: str) -> Iterator[tuple[str, list[RuleSettings]]]:
    yield key, []
    for number, rule in enumerate(settings.policy.rules):
        if rule.effect == "ask":
            yield f"policy.rules.{number}" + ("" if key == "policy" else f" (in {channel})"), [rule]
    for number, rule in enumerate(settings.channel(channel).rules):
        if rule.effect == "ask":
            yield f"{key}.rules.{number}", [rule]


def _accounts(settings: Settings, channel: str, requirements: ApprovalRequirements | None = None) -> set[str]:
    names = [*settings.access.admins, *settings.access.members, *(settings.channel(channel).members or ())]
    names += requirements.entries if requirements else []
    names += [account for person in settings.people.values() for account in person.ids]
    return {name for name in names if ":" in name and host_of(name) != "group"}


def _with_full_groups(
    settings: Settings, accounts: set[str], requirements: ApprovalRequirements, channel: str
) -> Access:
    spare = range(min(max(quorum.needed for quorum in requirements.quorums) + 1, 1000))
    anyone = [*accounts, *(f"{host}:someone{n}" for host in {host_of(channel), "slack"} for n in spare)]

    def could_have(group: GroupSettings) -> list[str]:
        if group.slack:
            return [account for account in anyone if host_of(account) == "slack"]
        if group.pagerduty:
            return [name for name, person in settings.people.items() if person.email]
        return [*anyone, *settings.people]

    lists = {name: could_have(group) for name, group in settings.groups.items()}
    return Access(settings, looked_up=LookedUp(lists))


def can_be_met(
    settings: Settings,
    requirements: ApprovalRequirements,
    channel: str,
    requester: Sender | None = None,
    access: Access | None = None,
) -> bool:
    """Whether this requester's call, or anyone's, would pass if everybody approved it.

    `access` knows who is in the looked-up groups now. Without it, each has everyone whom it ever could.
    """
    hook = requester and requester.account.startswith(HOOK)
    if not (requirements.guarded or hook) and all(
        "requester" in quorum.approvers for quorum in requirements.quorums
    ):
        return True  # This holds with no members too, because a new bot must start to tell people their ids.
    accounts = _accounts(settings, channel, requirements)
    access = access or _with_full_groups(settings, accounts, requirements, channel)
    accounts.update(access.named_accounts())
    anonymous = range(
        max(quorum.needed for quorum in requirements.quorums) + 1
    )  # These stand in for the people whom `*` admits.
    people = [Sender(account, "", insider=True) for account in accounts if not account.endswith("*")]
    people += [Sender(f"{host_of(channel)}:#{n}", "", insider=True) for n in anonymous[:1000]]
    people += [
        Sender(f"{host_of(channel)}:", "", person=n) for n, one in settings.people.items() if not one.ids
    ]
    people += [requester] if requester and not hook else []
    votes = [
        Vote(person, Place(where), Choice.APPROVE, None, _WHENEVER)
        for person in people
        for where in (channel, *requirements.routes, *(to for _, to in requirements.escalations))
        if where == channel or host_of(where) == host_of(person.account)
    ]
    askers = (
        who for who in people if host_of(who.account) == host_of(channel) and access.admits(who, channel)
    )
    return any(
        Approvers(access, requirements, who, channel).satisfied(votes)
        for who in ([requester] if requester else askers)
    )
