"""Checks policy changes made in chat. One that loosens a guarded channel is a call for its approvers."""

from dataclasses import replace
from fnmatch import fnmatchcase

from pydantic import TypeAdapter

from runtime import calls
from runtime.app_context import AppContext
from runtime.approvals import grants
from runtime.approvals.grants import Change
from runtime.approvals.requirements import requirements_for
from runtime.execution import gate
from runtime.policy.contract import Verdict
from runtime.policy.judge import check_rule
from runtime.protocol import CallState
from runtime.settings import RuleSettings
from runtime.store.tables import Call, Turn
from runtime.store.transactions import Tx
from runtime.util.durations import format_duration

TOOL = "policy"  # This name appears in the prompt and the records. The model is never offered it.
AS_JSON = TypeAdapter(Change)


def check(app: AppContext, change: Change) -> None:
    """Raises ValueError for a rule that could not do what its author meant."""
    if not change.effect:
        return
    # The tools of an MCP server or a coding agent may not all be known yet.
    has_owner = change.tool.partition("__")[0] in (*app.settings.mcp, *app.settings.agents)
    if not (has_owner or any(fnmatchcase(name, change.tool) for name in app.tools)):
        raise ValueError(f"No tool is called {change.tool}. The tools are: {', '.join(app.tools)}.")
    if change.match and app.secrets.mask(change.match) != change.match:
        raise ValueError("That pattern holds a secret.")
    check_rule(RuleSettings(effect=change.effect, tool=change.tool, match=change.match))


def advance(tx: Tx, turn: Turn, call: Call) -> None:
    settings, place = tx.app.settings, tx.conversation_of(turn).place
    change = AS_JSON.validate_json(call.args)
    call.summary = grants.describe(change) + (f" for {format_duration(change.lasts)}" if change.lasts else "")
    requirements = requirements_for(settings, place.channel)
    if grants.file_policy(settings, place.channel).mode == "read-only":
        requirements = replace(
            requirements, self_approval=False
        )  # Otherwise one admin could lift the config file's read-only mode alone.
    if settings.channel(place.channel).locked or not tx.app.access.is_admin(turn.sender):
        gate.refuse(tx, call, f"{turn.sender.name} may no longer change the policy here.")
    elif call.state == CallState.PROPOSED:
        verdict = Verdict("ask", "it loosens this channel's policy.")
        gate.record_verdict(tx, call, verdict, grants.in_force(tx, place.channel))
        gate.ask(tx, call, requirements, call.summary, verdict.why)
    elif gate.went_stale(tx, turn, call):
        return
    elif changed := gate.lapsed(tx, call, requirements):
        gate.ask_again(tx, turn, call, changed)
    else:
        calls.move(tx, call, CallState.STARTED)
        grant = grants.add(
            tx, place, turn.sender, change, approved_under=grants.ceiling(settings, place.channel)
        )
        calls.move(tx, call, CallState.OK, f"to undo: !policy remove {grant.id}", grant=grant.id)
