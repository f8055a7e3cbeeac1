"""Lifts freezes once a second admin approves. The request is a call, with an ordinary prompt."""

import json
from collections.abc import Sequence

from runtime import calls
from runtime.approvals import freezes, prompts
from runtime.approvals.requirements import requirements_for
from runtime.approvals.satisfiable import can_be_met
from runtime.execution import gate
from runtime.policy.contract import Verdict
from runtime.protocol import CallState, Quorum, Sender
from runtime.store.tables import Approval, ApprovalRequirements, Call, Freeze, Turn, TurnKind
from runtime.store.transactions import Tx
from runtime.util.text import list_in_words

TOOL = freezes.LIFT_TOOL
_MOST_ROUTES = 3
_NO_SECOND_ADMIN = (
    "Lifting a freeze takes a second admin, and I cannot tell that the other admin accounts are someone "
    "else's. List each admin's accounts under [people] in the config, and reload."
)


def arguments(chosen: Sequence[Freeze]) -> str:
    return json.dumps({"freezes": sorted(freeze.id for freeze in chosen)})


def has_other_admin(tx: Tx, admin: Sender) -> bool:
    """Whether anyone else is an admin, or may be one. Accounts in one [people] entry are one admin."""
    access, settings = tx.app.access, tx.app.settings
    # We cannot list whom a wildcard stands for, or who is in a group whose lookup fails.
    if access.unknown_groups(["admins"]) or any(entry.endswith("*") for entry in settings.access.admins):
        return True
    known = [Sender(account, "") for account in access.accounts(["admins"])]
    known += [Sender("", "", person=name) for name in settings.people]
    return any(access.is_admin(each) and access.person(each) != access.person(admin) for each in known)


def waiting_for(tx: Tx, chosen: Sequence[Freeze]) -> Approval | None:
    """Return the open prompt that asks to lift exactly these freezes."""
    for approval in prompts.all_open(tx):
        if approval.prompt.tool == TOOL:
            call, turn = prompts.origin(tx, approval)
            if turn.kind == TurnKind.GRANT and call.args == arguments(chosen):
                return approval
    return None


def advance(tx: Tx, turn: Turn, call: Call) -> None:
    channel = tx.conversation_of(turn).channel
    chosen = [freeze for freeze in freezes.in_force(tx) if freeze.id in json.loads(call.args)["freezes"]]
    shown = "\n".join(freezes.describe(tx, freeze) for freeze in chosen)
    call.summary = calls.brief(", ".join(freeze.scope or freeze.reason for freeze in chosen))
    # No other admin can see a prompt in a direct chat.
    routes = [each for freeze in chosen for each in freeze.channels][:_MOST_ROUTES] if turn.direct else []
    timeout = requirements_for(tx.app.settings, channel).timeout
    requirements = ApprovalRequirements((Quorum(("admins",), 1),), False, timeout, tuple(routes))
    if not tx.app.access.is_admin(turn.sender):
        gate.refuse(tx, call, f"{turn.sender.name} is no longer an admin.")
    elif not chosen:
        gate.refuse(tx, call, "That freeze has already ended.")
    elif not can_be_met(tx.app.settings, requirements, channel, turn.sender, tx.app.access):
        unknown = list_in_words(tx.app.access.unknown_groups(["admins"]), "or")
        cause = f"Lifting a freeze takes a second admin, and I cannot look up the group {unknown}."
        gate.refuse(tx, call, cause if unknown else _NO_SECOND_ADMIN)
    elif call.state == CallState.PROPOSED:
        verdict = Verdict("ask", "lifting a freeze takes a second admin.")
        gate.record_verdict(tx, call, verdict, [])
        gate.ask(tx, call, requirements, f"Lift this now:\n{shown}", verdict.why)
    elif gate.went_stale(tx, turn, call):
        return
    elif changed := gate.lapsed(tx, call, requirements):
        gate.ask_again(tx, turn, call, changed)
    else:
        approval = prompts.of_call(tx, call)
        assert approval
        calls.move(tx, call, CallState.STARTED)
        freezes.lift(tx, chosen, [turn.sender, approval.votes[-1].sender])
        calls.move(tx, call, CallState.OK)
