"""Works out who must approve a call, and whether they have. This module does no I/O."""

from collections.abc import Sequence
from dataclasses import replace
from datetime import timedelta
from typing import TypeVar

from runtime.access import Access, host_of, is_account
from runtime.protocol import Choice, Quorum, RemarkKind, Sender
from runtime.settings import RuleSettings, Settings
from runtime.store.tables import ApprovalRequirements, Vote

T = TypeVar("T")
_APPROVERS = ["requester", "admins"]
_TIMEOUT = timedelta(minutes=10)


def first_set(*values: T | None, default: T) -> T:
    return next((value for value in values if value is not None), default)


def requirements_for(
    settings: Settings, channel: str, rules: Sequence[RuleSettings] = (), covered: bool = False
) -> ApprovalRequirements:
    """Combine the channel's requirements with those of every matching ask rule. All must be met.

    `covered` says that those rules account for the whole call, which a veto window needs.
    """
    own, shared = settings.channel(channel), settings.policy
    approvers = tuple(first_set(own.approvers, shared.approvers, default=_APPROVERS))
    needed = {approvers: first_set(own.quorum, shared.quorum, default=1)}
    for rule in rules:
        names = approvers if rule.approvers is None else tuple(rule.approvers)
        needed[names] = max(needed.get(names, 1), rule.quorum or 1)
    routes = [own.route or shared.route, *(rule.route for rule in rules)]
    escalations = [first_set(own.escalate, shared.escalate, default=[]), *(rule.escalate for rule in rules)]
    notified = [first_set(own.notify, shared.notify, default=[]), *(rule.notify for rule in rules)]
    timeout = first_set(own.timeout, shared.timeout, default=_TIMEOUT)
    requirements = ApprovalRequirements(
        quorums=tuple(Quorum(names, count) for names, count in needed.items()),
        self_approval=first_set(own.self_approval, shared.self_approval, default=True)
        and all(rule.self_approval is not False for rule in rules),
        timeout=min((rule.timeout for rule in rules if rule.timeout), default=timeout),
        routes=tuple(dict.fromkeys(route for route in routes if route)),
        escalations=tuple(sorted({(step.after, step.to) for steps in escalations for step in steps or ()})),
        notify=tuple(dict.fromkeys(name for names in notified for name in names or ())),
    )
    # Silence is nobody's vote, so it cannot stand in for a second person.
    veto = (
        covered
        and bool(rules)
        and all(rule.on_timeout == "approve" for rule in rules)
        and not requirements.guarded
    )
    if veto:  # The longest window applies, so that no rule cuts another's short.
        return replace(requirements, veto=True, timeout=max(rule.timeout or timeout for rule in rules))
    return requirements


def under_freeze(
    requirements: ApprovalRequirements, freeze: str, *, by_alert: bool, guided: bool
) -> ApprovalRequirements:
    """Require an approval from someone other than the requester. An alert never has a vote to lose.

    `guided` says that a person's words reached the alert's turn. They may have dictated the call, so it takes
    two approvals.
    """
    usual = replace(requirements, veto=False)
    first, *others = usual.quorums
    return replace(
        usual,
        quorums=(replace(first, needed=max(first.needed, 2)) if guided else first, *others),
        self_approval=usual.self_approval and by_alert,
        freeze=freeze,
        unfrozen=usual,
    )


def combined(each: Sequence[ApprovalRequirements]) -> ApprovalRequirements:
    """Return the requirements of one approval that must meet all of these."""
    needed: dict[tuple[str, ...], int] = {}
    for quorum in (quorum for requirements in each for quorum in requirements.quorums):
        needed[quorum.approvers] = max(quorum.needed, needed.get(quorum.approvers, 1))
    veto = all(requirements.veto for requirements in each)
    is_frozen = any(requirements.unfrozen for requirements in each)
    return ApprovalRequirements(
        quorums=tuple(Quorum(names, count) for names, count in needed.items()),
        self_approval=all(requirements.self_approval for requirements in each),
        timeout=(max if veto else min)(requirements.timeout for requirements in each),
        routes=tuple(dict.fromkeys(route for requirements in each for route in requirements.routes)),
        escalations=tuple(sorted({step for requirements in each for step in requirements.escalations})),
        veto=veto,
        freeze=next((requirements.freeze for requirements in each if requirements.freeze), ""),
        notify=tuple(dict.fromkeys(name for requirements in each for name in requirements.notify)),
        unfrozen=combined([one.unfrozen or one for one in each]) if is_frozen else None,
    )


def _platform(sender: Sender, place: str) -> str:
    """Someone in the console counts as being on the platform from whose account they signed in, if any.

    That holds for what they do to a channel from there too, such as a change to its policy.
    """
    if is_account(sender.person):
        return host_of(sender.person)
    return "web" if host_of(sender.account) == "web" else host_of(place)


class Approvers:
    """The people who may decide one request."""

    def __init__(
        self, access: Access, requirements: ApprovalRequirements, requester: Sender, channel: str
    ) -> None:
        self._access, self._requirements, self._requester, self._channel = (
            access,
            requirements,
            requester,
            channel,
        )

    def objection(self, voter: Sender, spoke_in: str, choice: int = Choice.APPROVE) -> RemarkKind | None:
        access = self._access
        if choice != Choice.DENY and not self._requirements.self_approval and self._is_requester(voter):
            return "own_request"
        let_in = access.admits(voter, spoke_in) or access.admits(voter, self._channel, present=False)
        if not let_in or not any(self._belongs_to(q, voter, spoke_in) for q in self._requirements.quorums):
            return "not_approver"
        elsewhere = _platform(voter, voter.account) != self._platform_of_request()
        if self._requirements.guarded and elsewhere and not access.is_linked(voter):
            return "unlinked_account"
        return None

    def valid(self, votes: Sequence[Vote]) -> list[Vote]:
        """Return the votes that count now. A vote stops counting when its voter loses the right to it."""
        return [vote for vote in votes if not self.objection(vote.sender, vote.place.channel)]

    def tally(self, votes: Sequence[Vote]) -> tuple[Quorum, ...]:
        valid = [(vote.sender, vote.place.channel) for vote in self.valid(votes)]
        return tuple(
            replace(q, counted=len({self._access.person(v) for v, at in valid if self._belongs_to(q, v, at)}))
            for q in self._requirements.quorums
        )

    def satisfied(self, votes: Sequence[Vote]) -> bool:
        return all(quorum.counted >= quorum.needed for quorum in self.tally(votes))

    def _platform_of_request(self) -> str:
        """Return the one platform on which an account that is in no [people] entry is taken for a person."""
        own, here = self._access.accounts_of(self._access.person(self._requester)), host_of(self._channel)
        return here if here in map(host_of, own) else _platform(self._requester, self._channel)

    def _is_requester(self, voter: Sender) -> bool:
        return self._access.person(voter) == self._access.person(self._requester)

    def _belongs_to(self, quorum: Quorum, voter: Sender, spoke_in: str) -> bool:
        access, names = self._access, quorum.approvers
        return (
            access.among(voter, names)
            or ("requester" in names and self._is_requester(voter))
            or ("admins" in names and access.is_admin(voter))
            or ("members" in names and access.admits(voter, self._channel, present=spoke_in == self._channel))
        )
