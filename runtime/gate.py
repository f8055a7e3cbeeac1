"""Between a proposed call and a started one: validate, judge, ask, and check it all again."""

from dataclasses import dataclass, replace
from datetime import timedelta
from enum import Enum, auto
from typing import Any

from sqlmodel import col, or_, select

from runtime import approvals, calls, chain, grants
from runtime.model.contract import Proposal
from runtime.own_tools import OwnTool
from runtime.policy.contract import Policy, Subject, Verdict
from runtime.policy.judge import judge
from runtime.protocol import CallState
from runtime.satisfiable import can_be_met, needs
from runtime.site import Site
from runtime.store.tables import Call, Conversation, Grant, Terms, Turn
from runtime.store.transactions import Tx, param
from runtime.terms import Panel, terms_for
from runtime.tools.contract import Action, Args, BadCall, Deed, Preview, Tool, Workspace

S = CallState
_TIME_TO_START = timedelta(minutes=1)
_OPAQUE = "rules cannot see all that it would do, so one of them may apply."
_LAST_RUN = (
    select(Call.state)
    .where(Call.digest == param("digest"), or_(*(col(Call.state) == state for state in sorted(calls.RAN))))
    .join(Turn)
    .join(Conversation)
    .filter_by(channel=param("channel"))
    .order_by(col(Call.moved_at).desc())
    .limit(1)
)
_IN_STATE = select(Call.digest).filter_by(turn_id=param("turn"), state=param("state"))


class Next(Enum):
    NOTHING = auto()
    REHEARSE = auto()  # it is about to ask: run its preview, and come back
    QUEUE = auto()  # it is `cleared`: find it a worker, and come back
    RUN = auto()  # it is `started`


@dataclass(frozen=True)
class Look:
    """A call as it would run right now."""

    tool: Tool
    args: Args
    workspace: Workspace
    subject: Subject
    shown: str
    witnesses: dict[str, str]
    rehearsal: str | None = ""  # its preview command's output; None until that has run
    problem: str = ""  # why it could only fail; told only if policy does not deny it
    unclaimed: bool = False  # it runs on a worker, and none is ready for it yet
    deed: Deed | None = None  # set for a part of a running call, whose tool `tool` is


@dataclass(frozen=True)
class _Ruling:
    verdict: Verdict
    terms: Terms
    grants: list[Grant]
    can_remember: bool
    evidence: dict[str, Any]


async def look_at(site: Site, channel: str, call: Call) -> Look | BadCall:
    await site.settled()
    tools, workspace = site.tools_in(channel), site.workspaces.of(channel)
    if not (tool := tools.get(call.tool)):
        return BadCall(f"There is no such tool here. The tools are: {', '.join(tools) or 'none'}.")
    try:
        args = tool.parse(site.secrets.unseal(call.args, call.seals))
        look = Look(tool, args, workspace, tool.subject(args, workspace), "", {})
    except KeyError:
        return BadCall("It holds a secret that is no longer in the config.")
    except BadCall as error:
        return error
    try:
        return _previewed(site, look, await tool.preview(args, workspace))
    except BadCall as error:
        return replace(look, problem=str(error))


async def look_at_deed(site: Site, channel: str, tool: Tool, deed: Deed) -> Look:
    look = Look(tool, deed.args, site.workspaces.of(channel), deed.subjects[0], "", {}, deed=deed)
    try:
        return _previewed(site, look, await deed.preview(look.workspace))
    except BadCall as error:
        return replace(look, problem=str(error))


def _previewed(site: Site, look: Look, preview: Preview) -> Look:
    tool, workspace = look.tool, look.workspace
    witnesses = {site.secrets.mask(name): digest for name, digest in preview.witnesses.items()}
    witnesses["the tool's definition"] = chain.digest([dict(tool.spec.schema), tool.risk])
    reach = (workspace.folder, workspace.read, workspace.write, workspace.sandboxed, workspace.network)
    witnesses["the workspace's settings"] = chain.digest(repr(reach))
    rehearsal = None if isinstance(tool, Action) else ""
    return replace(look, shown=site.secrets.mask(preview.text), witnesses=witnesses, rehearsal=rehearsal)


def admit(tx: Tx, call_id: str, look: Look | BadCall) -> Next:
    """Take a proposed or cleared call as far as it may go."""
    call = tx.db.get_one(Call, call_id)
    turn = tx.db.get_one(Turn, call.turn_id)
    channel = tx.home(turn).channel
    if turn.stopped_by or call.state not in (S.PROPOSED, S.CLEARED):  # it may have expired in a queue
        return Next.NOTHING
    if isinstance(look, BadCall):
        return refuse(tx, call, str(look))
    if went_stale(tx, turn, call):
        return Next.NOTHING
    if not tx.site.access.admits(turn.sender, channel):
        return refuse(tx, call, f"{turn.sender.name} is no longer a member here.")
    ruling = _rule(tx, turn, channel, call, look)
    call.risk = look.subject.risk
    call.evidence = call.evidence | ruling.evidence
    effect = ruling.verdict.effect
    if effect == "deny" or (not look.unclaimed and (effect == "allow" or call.state == S.CLEARED)):
        used = {rule.id for rule in ruling.verdict.rules}
        for grant in ruling.grants:
            grant.uses += str(grant.id) in used or grant is _deciding_mode(ruling)
    if ruling.verdict.effect == "deny":
        return refuse(tx, call, f"Policy: {ruling.verdict.why}")
    if look.problem:
        return refuse(tx, call, look.problem)
    if call.state == S.PROPOSED:
        call.witnesses = look.witnesses
        if _denied_before(tx, call):
            return refuse(tx, call, "It was already denied in this turn.")
        if ruling.verdict.effect == "ask":
            return _ask(tx, call, look, ruling)
        calls.move(tx, call, S.CLEARED)
    elif changed := _drift(call, look) or lapsed(tx, call, ruling.terms, ruling.verdict):
        ask_again(tx, turn, call, changed)
        return Next.NOTHING
    if look.unclaimed:
        return Next.QUEUE
    calls.move(tx, call, S.STARTED)
    return Next.RUN


def refuse(tx: Tx, call: Call, why: str) -> Next:
    calls.move(tx, call, S.REFUSED, why, f"Not run. {why}")
    return Next.NOTHING


def went_stale(tx: Tx, turn: Turn, call: Call) -> bool:
    """An approval given just before an outage is no say-so for whenever the bot comes back."""
    approval = approvals.of_call(tx, call) if call.state == S.CLEARED else None
    if not approval or tx.now - call.moved_at <= max(approval.terms.timeout, _TIME_TO_START):
        return False
    note = "I could not start it soon enough after it was approved"
    calls.move(tx, call, S.EXPIRED, note, f"The approval timed out, so it did not run: {note}.")
    turn.ending = "an approval timed out"
    return True


def lapsed(tx: Tx, call: Call, terms: Terms, verdict: Verdict | None = None) -> list[str]:
    """Names the policy if the votes that cleared a call would not clear it now."""
    if verdict and verdict.effect == "allow":
        return []
    turn = tx.db.get_one(Turn, call.turn_id)
    if approval := approvals.of_call(tx, call):
        panel = Panel(tx.site.access, terms, turn.sender, tx.home(turn).channel)
        if panel.satisfied(approval.votes) or (terms.veto and approval.terms.veto):
            return []
    return ["who must approve it"]


def ask_again(tx: Tx, turn: Turn, call: Call, changed: list[str]) -> None:
    """An approval belongs to one call, so what has changed is a new call."""
    call.replaced = True
    refuse(tx, call, f"Changed since it was approved: {', '.join(changed)}.")
    args = tx.site.secrets.unseal(call.args, call.seals)
    parent = tx.db.get_one(Call, call.parent_id) if call.parent_id else None
    fresh = calls.propose(
        tx, turn, call.position, Proposal(call.provider_id, call.tool, args), parent, call.part
    )
    fresh.changed, fresh.summary = changed, call.summary


def relearn(tx: Tx, channel: str, call: Call, look: Look | BadCall) -> None:
    """A file that a remembered call created, or wrote as shown, does not make it another call."""
    if call.state != S.OK or isinstance(look, BadCall):
        return
    # Anything else may be a script that someone edited while it ran.
    made = {pair for pair in look.witnesses.items() if look.subject.paths or pair[0] not in call.witnesses}
    for grant in grants.stored(tx, channel):
        if grant.digest and grants.applies_to(grant, call, call.witnesses):
            grant.witnesses = list(call.witnesses.items() | made)


def _rule(tx: Tx, turn: Turn, channel: str, call: Call, look: Look) -> _Ruling:
    settings = tx.site.settings
    in_force = [g for g in grants.in_force(tx, channel) if grants.applies_to(g, call, look.witnesses)]
    policy = grants.policy_of(settings, channel, in_force)
    caution, insist = _caution(tx, turn, channel, call, look)
    if look.deed and look.deed.opaque and any(rule.effect != "allow" for rule in policy.rules):
        caution = caution or _OPAQUE

    def weigh(policy: Policy) -> Verdict:
        verdict = _judge(look, policy)
        if caution and verdict.effect != "deny":
            wary = _judge(look, policy, unattended=True)
            if verdict.effect == "ask" and verdict.rules and not insist:
                return replace(verdict, covered=wary.covered)
            if insist or wary.effect == "ask":
                return Verdict("ask", caution, verdict.rules if verdict.effect == "ask" else ())
        return verdict

    verdict = weigh(policy)
    terms = terms_for(settings, channel, verdict.rules if verdict.effect == "ask" else (), verdict.covered)
    can_remember = (
        verdict.effect == "ask"
        and not settings.channel(channel).locked
        and not terms.guarded
        and not grants.needs_approvers(settings, channel, grants.Change(effect="allow"))
        and not call.seals
        and weigh(replace(policy, rules=(*policy.rules, grants.exact_rule(look.subject)))).effect == "allow"
    )
    evidence = grounds(tx, verdict, in_force)
    evidence["subject"] = tx.site.secrets.mask(grants.exact_rule(look.subject).match or "")
    return _Ruling(verdict, terms, in_force, can_remember, evidence)


def _judge(look: Look, policy: Policy, unattended: bool = False) -> Verdict:
    """The strictest verdict on all that it is or might be, with the terms of every rule that asks."""
    subjects, might_be = (look.deed.subjects, look.deed.might_be) if look.deed else ((look.subject,), ())
    missing = look.workspace.sandbox_missing
    found = [judge(subject, policy, sandbox_missing=missing, unattended=unattended) for subject in subjects]
    limits = (judge(subject, replace(policy, mode="auto")) for subject in might_be)
    found += [verdict for verdict in limits if verdict.effect != "allow"]
    effect = max((verdict.effect for verdict in found), key=("allow", "ask", "deny").index)
    strictest = sorted((each for each in found if each.effect == effect), key=lambda each: not each.rules)
    rules = {rule.id: rule for verdict in strictest for rule in verdict.rules}
    covered = all(each.covered for each in strictest) and not (look.deed and look.deed.opaque)
    return Verdict(effect, strictest[0].why, tuple(rules.values()), covered)


def grounds(tx: Tx, verdict: Verdict, in_force: list[Grant]) -> dict[str, Any]:
    facts = {"effect": verdict.effect, "why": verdict.why, "rules": [rule.id for rule in verdict.rules]}
    return {"verdict": facts, "policy_version": "+".join([tx.site.version, *(str(g.id) for g in in_force)])}


def _caution(tx: Tx, turn: Turn, channel: str, call: Call, look: Look) -> tuple[str, bool]:
    """Why a write should not run unattended, and whether even the file's allow rules give way."""
    if call.changed:
        return "it changed after it was approved.", True
    if look.subject.risk != "write":
        return "", False
    if tx.run(_LAST_RUN, digest=call.digest, channel=channel).scalar() == S.UNKNOWN:
        return "it was cut short last time and may already have taken effect.", True
    # The same thing in other words would be a second run too.
    if tx.run(_IN_STATE, turn=turn.id, state=S.UNKNOWN).first():
        return "an earlier call in this turn may or may not have taken effect.", False
    lasting = "it outlasts this conversation." if isinstance(look.tool, OwnTool) else ""
    return turn.unattended or lasting, False


def _deciding_mode(ruling: _Ruling) -> Grant | None:
    return None if ruling.verdict.rules else next((g for g in reversed(ruling.grants) if g.mode), None)


def _ask(tx: Tx, call: Call, look: Look, ruling: _Ruling) -> Next:
    if look.rehearsal is None:
        return Next.REHEARSE
    shown = look.shown + (
        look.rehearsal and f"\n\nIts preview printed:\n{tx.site.secrets.mask(look.rehearsal)}"
    )
    most = tx.site.settings.limits.message_chars
    if len(shown) > most:
        return refuse(tx, call, f"It is too long to show for approval (limits.message_chars is {most:,}).")
    return ask(tx, call, ruling.terms, shown, ruling.verdict.why, ruling.can_remember)


def ask(tx: Tx, call: Call, terms: Terms, shown: str, why: str, can_remember: bool = False) -> Next:
    turn = tx.db.get_one(Turn, call.turn_id)
    if not (terms.veto or can_be_met(tx.site.settings, terms, tx.home(turn).channel, turn.sender)):
        return refuse(tx, call, f"Nobody could approve it for {turn.sender.name}: it needs {needs(terms)}.")
    approvals.ask(tx, call, terms, shown, why, can_remember)
    return Next.NOTHING


def _denied_before(tx: Tx, call: Call) -> bool:
    return call.digest in tx.run(_IN_STATE, turn=call.turn_id, state=S.DENIED).scalars().all()


def _drift(call: Call, look: Look) -> list[str]:
    return sorted({name for name, _ in call.witnesses.items() ^ look.witnesses.items()})
