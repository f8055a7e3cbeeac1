"""Checks policy changes made in chat. One that loosens a guarded channel is a call for its approvers."""

from dataclasses import replace
from fnmatch import fnmatchcase

from pydantic import TypeAdapter

from runtime import calls
from runtime.approvals import grants
from runtime.approvals.grants import Change
from runtime.approvals.requirements import requirements_for
from runtime.execution import gate
from runtime.policy.contract import Rule, Verdict
from runtime.policy.judge import check_rule
from runtime.protocol import CallState
from runtime.store.tables import Call, Turn
from runtime.store.transactions import Tx
from runtime.util.durations import format_duration

TOOL = "policy"  # This name appears in the prompt and the records. The model is never offered it.
AS_JSON = TypeAdapter(Change)


def check(tx: Tx, channel: str, change: Change) -> None:
    """Raises ValueError for a rule that could not do what its author meant."""
    if not change.effect:
        return
    app = tx.app
    # The tools of an MCP server or a coding agent may not all be known yet.
    has_owner = change.tool.partition("__")[0] in (*app.settings.mcp, *app.settings.agents)
    if not (has_owner or any(fnmatchcase(name, change.tool) for name in app.tools)):
        raise ValueError(f"No tool is called {change.tool}. The tools are: {', '.join(app.tools)}.")
    if change.match and app.secrets.mask(change.match) != change.match:
        raise ValueError("That pattern holds a secret.")
    if change.exact and not (change.effect == "allow" and change.tool == "shell" and change.match):
        raise ValueError("Only an allow rule for shell can be exact, and it needs the command line.")
    check_rule(
        Rule(
            id="",
            effect=change.effect,
            tool=change.tool,
            match=change.match,
            exact=change.exact,
            from_file=False,
        )
    )
    if change.effect == "allow" and (why := _overruled(tx, channel, change)):
        raise ValueError(f"Nothing changed. That rule could have no effect, because {why}.")


def _overruled(tx: Tx, channel: str, change: Change) -> str:
    """Return why an allow rule would allow nothing for as long as it lasts, or an empty string."""
    offered = [tool for name, tool in tx.app.tools_in(channel).items() if fnmatchcase(name, change.tool)]
    if not offered and any(fnmatchcase(name, change.tool) for name in tx.app.tools):
        return f"{change.tool} is not offered in this channel"
    # The policy changes whenever another grant expires, so look at it after each of those moments too.
    in_force = grants.in_force(tx, channel)
    expiries = [grant.expires_at for grant in in_force if grant.expires_at]
    moments = [tx.now, *(at for at in expiries if not change.lasts or at - tx.now < change.lasts)]
    only_writes = bool(offered) and all(tool.risk == "write" for tool in offered)
    reasons = []
    for moment in moments:
        left = [grant for grant in in_force if not grant.expires_at or grant.expires_at > moment]
        policy = grants.policy_of(tx.app.settings, channel, left)
        if policy.mode == "read-only" and only_writes:
            reasons.append("this channel is in read-only mode, which ignores allow rules")
        elif stricter := next((rule for rule in policy.rules if _outweighs(rule, change)), None):
            reasons.append(f"the {stricter.effect} rule {stricter.id} outweighs it")
        else:
            return ""
    return reasons[0]


def _outweighs(rule: Rule, change: Change) -> bool:
    """Whether a deny or ask rule plainly matches every call that the new allow rule would."""
    if rule.effect == "allow" or rule.tool not in (change.tool, "*"):
        return False
    if rule.match in (None, change.match):
        return True
    wider = change.tool == "shell" and rule.match and rule.match.endswith(" *")
    return bool(wider and f"{change.match} ".startswith(str(rule.match).removesuffix("*")))


def advance(tx: Tx, turn: Turn, call: Call) -> None:
    settings, place = tx.app.settings, tx.conversation_of(turn).place
    change = AS_JSON.validate_json(call.args)
    removed = [grant for grant in grants.stored(tx, place.channel) if grant.id in change.removes]
    if change.removes:
        shown = f"remove {'; '.join(map(grants.describe, removed))}"
    else:
        shown = grants.describe(change) + (f" for {format_duration(change.lasts)}" if change.lasts else "")
    call.summary = shown
    requirements = requirements_for(settings, place.channel)
    if grants.file_policy(settings, place.channel).mode == "read-only":
        requirements = replace(
            requirements, self_approval=False
        )  # Otherwise one admin could lift the config file's read-only mode alone.
    if settings.channel(place.channel).locked or not tx.app.access.is_admin(turn.sender):
        gate.refuse(tx, call, f"{turn.sender.name} may no longer change the policy here.")
    elif change.removes and not removed:
        gate.refuse(tx, call, "Those policy changes are gone already.")
    elif call.state == CallState.PROPOSED:
        verdict = Verdict("ask", "it loosens this channel's policy.")
        gate.record_verdict(tx, call, verdict, grants.in_force(tx, place.channel))
        gate.ask(tx, call, requirements, call.summary, verdict.why)
    elif gate.went_stale(tx, turn, call):
        return
    elif changed := gate.lapsed(tx, call, requirements):
        gate.ask_again(tx, turn, call, changed)
    elif removed:
        calls.move(tx, call, CallState.STARTED)
        for grant in removed:
            grants.remove(tx, grant, turn.sender)
        calls.move(tx, call, CallState.OK)
    else:
        calls.move(tx, call, CallState.STARTED)
        grant = grants.add(
            tx, place, turn.sender, change, approved_under=grants.ceiling(settings, place.channel)
        )
        calls.move(tx, call, CallState.OK, f"to undo: !policy remove {grant.id}", grant=grant.id)
