"""Works out who could approve a call in a channel at this moment. This module does no I/O."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace
from functools import cache

from runtime.access import Access, host_of, is_account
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


class Rosters:
    """Gives any channel's roster. What several channels have in common is worked out once."""

    def __init__(self, settings: Settings, access: Access) -> None:
        self._settings, self._access = settings, access
        self._named, self._people = cache(self._find_named), cache(access.people)
        self._pools: dict[object, Pool] = {}
        self._able_admins: dict[object, set[str]] = {}

    def of(self, channel: str) -> Roster:
        settings = self._settings
        usual = requirements_for(settings, channel)
        entries = usual.entries
        by_rule = []
        for rule in (*settings.policy.rules, *settings.channel(channel).rules):
            stricter = requirements_for(settings, channel, [rule])
            if (stricter.quorums, stricter.self_approval) != (usual.quorums, usual.self_approval):
                by_rule.append((rule, self._pool(channel, stricter, stricter.quorums[-1])))
                entries += stricter.entries
        return Roster(
            self._pool(channel, usual, usual.quorums[0]),
            by_rule,
            self._people(usual.notify),
            self._access.unknown_groups([*entries, *usual.notify]),
        )

    def _pool(self, channel: str, requirements: ApprovalRequirements, quorum: Quorum) -> Pool:
        access, names = self._access, quorum.approvers
        terms = (quorum, requirements.self_approval, host_of(channel))
        if (key := (terms, access.member_lists(channel))) in self._pools:
            return self._pools[key]
        approvers = Approvers(access, replace(requirements, quorums=(quorum,)), _NOBODY, channel)

        def able_of(senders: Sequence[Sender]) -> set[str]:
            return {access.person(sender) for sender in senders if not approvers.objection(sender, channel)}

        admins, others, everyone = self._named(names)
        if terms not in self._able_admins:  # Every channel admits the admins, whoever its members are.
            self._able_admins[terms] = able_of(admins)
        able = self._able_admins[terms] | able_of(others)
        self._pools[key] = Pool(
            needed=quorum.needed,
            people=sorted(able),
            open_ended=[name for name in names if name in ("requester", "members") or name.endswith(":*")],
            shut_out=sorted(everyone - able),
            self_approval=requirements.self_approval,
        )
        return self._pools[key]

    def _find_named(self, names: Collection[str]) -> tuple[list[Sender], list[Sender], set[str]]:
        """Return the accounts that these entries name, as admins and others, and then all their people."""
        access, wanted = self._access, frozenset(names)
        accounts = dict.fromkeys([*access.named_accounts(), *filter(is_account, names)])
        senders = [Sender(account, "", insider=True) for account in accounts]
        senders += [Sender(f"web:{name}", "", person=name) for name in self._settings.people]
        admins, others = list[Sender](), list[Sender]()
        for sender in senders:
            is_admin = access.is_admin(sender)
            if (is_admin and "admins" in wanted) or access.among(replace(sender, insider=False), wanted):
                (admins if is_admin else others).append(sender)
        return admins, others, {access.person(sender) for sender in (*admins, *others)}
