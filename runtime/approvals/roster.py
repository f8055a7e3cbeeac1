"""Works out who could approve a call in a channel at this moment. This module does no I/O."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

from runtime.access import Access, is_account
from runtime.approvals.requirements import Approvers, requirements_for
from runtime.protocol import Quorum, Sender
from runtime.settings import RuleSettings, Settings
from runtime.store.tables import ApprovalRequirements

_NOBODY = Sender("", "")


@dataclass(frozen=True)
class Pool:
    """One list of approvers."""

    needed: int
    people: list[str]  # These are names in [people], and the account ids of those who have none.
    open_ended: list[str]  # These entries, such as `requester`, stand for no fixed list of people.
    shut_out: list[str]  # The list names these people, but they cannot vote here.
    self_approval: bool


@dataclass(frozen=True)
class Roster:
    usual: Pool
    by_rule: list[tuple[RuleSettings, Pool]]  # Calls that match one of these rules need its pool too.
    notified: list[str]
    unknown_groups: list[str]  # These groups matter here, and are empty because their lookups fail.

    @property
    def shut_out(self) -> list[str]:
        pools = [self.usual, *(pool for _, pool in self.by_rule)]
        return sorted({person for pool in pools for person in pool.shut_out})


def roster(settings: Settings, access: Access, channel: str) -> Roster:
    usual = requirements_for(settings, channel)
    entries = usual.entries
    by_rule = []
    for rule in (*settings.policy.rules, *settings.channel(channel).rules):
        stricter = requirements_for(settings, channel, [rule])
        if (stricter.quorums, stricter.self_approval) != (usual.quorums, usual.self_approval):
            by_rule.append((rule, _pool(settings, access, channel, stricter, stricter.quorums[-1])))
            entries += stricter.entries
    return Roster(
        _pool(settings, access, channel, usual, usual.quorums[0]),
        by_rule,
        access.people(usual.notify),
        access.unknown_groups([*entries, *usual.notify]),
    )


def _pool(
    settings: Settings, access: Access, channel: str, requirements: ApprovalRequirements, quorum: Quorum
) -> Pool:
    approvers = Approvers(access, replace(requirements, quorums=(quorum,)), _NOBODY, channel)
    names = quorum.approvers
    named = [sender for sender in _everyone(settings, access, names) if _is_named(access, sender, names)]
    able = {access.person(sender) for sender in named if not approvers.objection(sender, channel)}
    return Pool(
        needed=quorum.needed,
        people=sorted(able),
        open_ended=[name for name in names if name in ("requester", "members") or name.endswith(":*")],
        shut_out=sorted({access.person(sender) for sender in named} - able),
        self_approval=requirements.self_approval,
    )


def _everyone(settings: Settings, access: Access, names: Sequence[str]) -> list[Sender]:
    accounts = [*access.named_accounts(), *filter(is_account, names)]
    on_the_web = [Sender(f"web:{name}", "", person=name) for name in settings.people]
    return [*(Sender(account, "", insider=True) for account in accounts), *on_the_web]


def _is_named(access: Access, sender: Sender, names: Sequence[str]) -> bool:
    by_name = access.among(replace(sender, insider=False), names)
    return by_name or ("admins" in names and access.is_admin(sender))
