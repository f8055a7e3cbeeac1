"""The routes that are one transaction each."""

import json
from statistics import median

from bot.api import schemas
from bot.api.routing import Route
from hosts.formatting.safety import visible
from runtime import calls
from runtime.approvals import grants, prompts
from runtime.protocol import Choice, Notice
from runtime.service.console import ConsoleService
from runtime.service.conversation import Forbidden, Refused
from runtime.store.tables import Approval, Turn
from runtime.util.durations import parse_duration


class Conflict(Refused):
    pass


def conversations(console: ConsoleService) -> schemas.Conversations:
    """Your conversations, latest first."""
    return schemas.Conversations(
        conversations=[
            schemas.Conversation(id=name, title=_request(console, first) or "", started_at=first.created_at)
            for name, first in console.conversations(100)
        ]
    )


def list_approvals(console: ConsoleService) -> schemas.Approvals:
    """Open approvals from every host that you asked for or may decide."""
    return schemas.Approvals(approvals=[_approval(console, approval) for approval in console.approvals()])


def decide(console: ConsoleService, params: schemas.OfApproval, body: schemas.Decision) -> schemas.Approval:
    """Approve or deny. 403 if you are not entitled, 404 if you cannot see it, 409 if it is settled."""
    choice = Choice[body.decision.upper()]
    refusal, approval = console.decide(
        params.code.upper(), choice, body.reason if choice is Choice.DENY else ""
    )
    if refusal in ("settled", "already_counted"):
        raise Conflict(f"It is already {approval.prompt.outcome or 'counted'}.")
    if refusal:
        raise Forbidden("You are not entitled to decide this request.")
    return _approval(console, approval)


def _approval(console: ConsoleService, approval: Approval) -> schemas.Approval:
    prompt, is_open = approval.prompt, approval.due_at is not None
    return schemas.Approval.model_validate(
        vars(prompt)
        | {
            "call": visible(prompt.call),
            "conversation": console.tx.conversation_of(prompts.origin(console.tx, approval)[1]).thread,
            "expires_at": approval.deadline,
            "can_approve": is_open
            and console.may(approval, Choice.APPROVE)
            and not console.has_voted(approval),
            "can_deny": is_open and console.may(approval, Choice.DENY),
        }
    )


def list_turns(console: ConsoleService, params: schemas.Page) -> schemas.Turns:
    """Your turns, latest first; for an admin, everyone's."""
    return schemas.Turns(turns=[_turn(console, turn) for turn in console.turns(params.before, params.limit)])


def turn_detail(console: ConsoleService, params: schemas.OfTurn) -> schemas.TurnDetail:
    """One turn's timeline, context, calls and cost."""
    report = console.turn(params.id)
    prices = [spend.usd for spend in report.spends if spend.usd is not None]
    return schemas.TurnDetail(
        **dict(_turn(console, report.turn)),
        seconds=report.seconds,
        timeline=report.stretches,
        context=report.turn.context,
        input_tokens=sum(spend.input_tokens for spend in report.spends),
        output_tokens=sum(spend.output_tokens for spend in report.spends),
        usd=sum(prices) if len(prices) == len(report.spends) else None,
        calls=[
            schemas.Call(
                **call.model_dump(include={"tool", "state", "note", "check"}),
                summary=visible(call.summary),
                verdict=call.evidence.get("verdict"),
                voters=[f"{vote['name']}: {vote['choice']}" for vote in call.evidence.get("votes", ())],
            )
            for call in report.calls
        ],
    )


def _turn(console: ConsoleService, turn: Turn) -> schemas.Turn:
    return schemas.Turn(
        **turn.model_dump(include={"id", "state", "ending", "created_at", "ended_at"}),
        channel=console.tx.conversation_of(turn).channel,
        requester=turn.sender.name,
        request=_request(console, turn),
    )


def _request(console: ConsoleService, turn: Turn) -> str | None:
    text = console.request_of(turn)
    return text and visible(
        f"{turn.tool}: {calls.summary(console.tx, turn.tool, text)}" if turn.tool else text[:500]
    )


def channels(console: ConsoleService) -> schemas.Channels:
    """The channels that the config names or that have been heard from, and every tool."""
    return schemas.Channels(channels=console.channels(), tools=list(console.tx.app.tools))


def policy(console: ConsoleService, params: schemas.InChannel) -> schemas.Policy:
    """A channel's policy and grants."""
    view = console.desk_in(params.channel).policy()
    return schemas.Policy(
        channel=params.channel,
        mode=view.policy.mode,
        locked=view.locked,
        approvers=list(view.requirements.quorums[0].approvers),
        quorum=view.requirements.quorums[0].needed,
        self_approval=view.requirements.self_approval,
        timeout_seconds=view.requirements.timeout.total_seconds(),
        presets=list(view.policy.presets),
        rules=[schemas.FileRule(**dict(rule)) for rule in view.policy.rules if rule.from_file],
        grants=[
            schemas.Grant(
                **grant.model_dump(include={"id", "expires_at", "uses"}),
                change=visible(grants.describe(grant)),
                by=grant.by.name,
                in_force=grant not in view.idle,
            )
            for grant in (*view.grants, *view.idle)
        ],
    )


def grant(console: ConsoleService, params: schemas.InChannel, body: schemas.NewGrant) -> schemas.Granted:
    """Change a channel's policy, within the file's ceiling. A chat app's channel is told."""
    service = console.desk_in(params.channel, body.model_dump_json(exclude_defaults=True))
    if (
        bool(body.mode) == bool(body.effect)
        or bool(body.effect) != bool(body.tool)
        or (body.mode and body.match)
    ):
        raise Refused("Give either `mode`, or `effect` and `tool`.")
    try:
        lasts = None if body.lasts is None else parse_duration(body.lasts)
    except ValueError as error:
        raise Refused(str(error)) from None
    if not (made := service.change(grants.Change(body.mode, body.effect, body.tool, body.match, lasts))):
        return schemas.Granted(id=None)
    lasting = f" for {body.lasts}" if body.lasts else ""
    service.reply(
        Notice(f"{console.sender.name} changed this channel's policy{lasting}:", grants.describe(made))
    )
    return schemas.Granted(id=made.id)


def revoke(console: ConsoleService, params: schemas.OfGrant) -> schemas.Done:
    """Remove a change that was made in chat or here."""
    service = console.desk_in(params.channel, f"remove {params.grant}")
    (removed,) = service.remove(params.grant)
    service.reply(
        Notice(f"{console.sender.name} removed a change to this channel's policy:", grants.describe(removed))
    )
    return schemas.Done(detail="Removed.")


def test(console: ConsoleService, params: schemas.InChannel, body: schemas.Trial) -> schemas.Verdict:
    """The verdict that a call would get. Nothing runs."""
    verdict = console.desk_in(params.channel).test(body.tool, body.text)
    return schemas.Verdict(effect=verdict.effect, why=verdict.why)


def search_audit(console: ConsoleService, params: schemas.Search) -> schemas.Entries:
    """Audit entries, latest first. `before` is a `seq`."""
    return schemas.Entries(
        entries=list(map(json.loads, console.audit(params.q, params.before, params.limit)))
    )


def usage(console: ConsoleService, params: schemas.Span) -> schemas.Usage:
    """Tokens, cost and waits for people, by UTC day."""
    return schemas.Usage(
        days=[
            schemas.Day(
                day=start.date(),
                tokens=tokens,
                usd=usd,
                prompts=len(waits),
                median_wait_seconds=median(waits) if waits else None,
                longest_wait_seconds=max(waits, default=None),
            )
            for start, tokens, usd, waits in console.days(params.days)
        ]
    )


_CHANNEL = "/v1/channels/{channel}"
ROUTES = [
    Route("GET", "/v1/conversations", conversations, schemas.Conversations),
    Route("GET", "/v1/approvals", list_approvals, schemas.Approvals),
    Route("POST", "/v1/approvals/{code}", decide, schemas.Approval, schemas.OfApproval, schemas.Decision),
    Route("GET", "/v1/turns", list_turns, schemas.Turns, schemas.Page),
    Route("GET", "/v1/turns/{id}", turn_detail, schemas.TurnDetail, schemas.OfTurn),
    Route("GET", "/v1/channels", channels, schemas.Channels, who="admin"),
    Route("GET", _CHANNEL, policy, schemas.Policy, schemas.InChannel, who="admin"),
    Route(
        "POST", f"{_CHANNEL}/grants", grant, schemas.Granted, schemas.InChannel, schemas.NewGrant, who="admin"
    ),
    Route("DELETE", f"{_CHANNEL}/grants/{{grant}}", revoke, schemas.Done, schemas.OfGrant, who="admin"),
    Route("POST", f"{_CHANNEL}/test", test, schemas.Verdict, schemas.InChannel, schemas.Trial, who="admin"),
    Route("GET", "/v1/audit", search_audit, schemas.Entries, schemas.Search, who="admin"),
    Route("GET", "/v1/usage", usage, schemas.Usage, schemas.Span, who="admin"),
]
