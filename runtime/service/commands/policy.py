"""`!policy` shows, tests and changes this channel's policy."""

import json
import shlex
from datetime import datetime
from typing import cast, get_args

from runtime.access import names_people
from runtime.approvals import grants
from runtime.approvals.grants import Change
from runtime.policy.contract import Rule
from runtime.protocol import Notice
from runtime.service.base import Refused
from runtime.service.commands.typed_text import as_typed, unformat, unquote
from runtime.service.commands.typed_times import read_duration
from runtime.service.commands.work import first_word
from runtime.service.conversation import ConversationService, PolicyView
from runtime.settings import Effect, Mode
from runtime.store.tables import Grant
from runtime.util.durations import format_duration
from runtime.util.text import describe_approvers

ADMIN_FORMS = (
    'allow|ask|deny TOOL ["PATTERN"] [for 45m]',
    "mode ask|read-only|auto [for 45m]",
    "remove ID",
    "reset",
)
_USAGE = "That is not a form of !policy that I know. These are:\n!policy" + "".join(
    f"\n!policy {form}" for form in ("test TOOL TEXT", *ADMIN_FORMS)
)


def policy(service: ConversationService, text: str) -> None:
    verb, rest = first_word(as_typed(text))
    match verb.lower():
        case "":
            _show(service, service.policy())
        case "test" if rest:
            tool, call = first_word(rest)
            verdict = service.test(tool, unquote(unformat(call)))
            service.reply(Notice(f"{verdict.effect} because {verdict.why}"))
        case "remove" if len(rest.split()) == 1:
            _removed(service, *service.remove(rest.lstrip("#")))
        case "reset" if not rest:
            _removed(service, *service.remove(None))
        case word:
            if grant := service.change(_change(word, rest)):
                _changed(service, grant)


def _change(verb: str, rest: str) -> Change:
    try:
        words = shlex.split(rest)
        lasts = None
        # The word comes after the mode, the tool or the pattern.
        if at := next((at for at in (2, 1) if words[at + 1 :] and words[at].lower() == "for"), 0):
            words, lasts = words[:at], read_duration(" ".join(words[at + 1 :]).lower())
    except ValueError as error:
        raise Refused(f"Nothing changed: {error}.") from None
    if verb == "mode" and len(words) == 1 and words[0].lower() in get_args(Mode):
        return Change(mode=cast(Mode, words[0].lower()), lasts=lasts)
    if verb in get_args(Effect) and len(words) in (1, 2):
        return Change(None, cast(Effect, verb), words[0], words[1] if words[1:] else None, lasts)
    raise Refused(_USAGE)


def _changed(service: ConversationService, grant: Grant) -> None:
    lasts = (
        f" for {format_duration(grant.expires_at - service.now, rounded=True)}" if grant.expires_at else ""
    )
    text = f"Policy changed in this channel{lasts}. To undo: !policy remove {grant.id}"
    if grant.effect == "allow" and service.policy().policy.mode == "read-only":
        text += "\nIt allows no write while the mode is read-only."
    if (grant.mode == "auto" or grant.effect == "allow") and service.status().sandbox_missing:
        text += "\nThat does not cover shell commands, because this machine has no sandbox."
    if (grant.mode == "auto" or grant.effect == "allow") and service.freezes():
        text += "\nChanges still ask while this channel is frozen."
    service.reply(Notice(text, grants.describe(grant)))


def _removed(service: ConversationService, removed: list[Grant], put_to_approvers: list[Grant]) -> None:
    if put_to_approvers and not removed:
        return  # The prompt is the reply.
    text = "Removed:" if removed else "Nothing to remove: this channel follows the config file."
    if service.freezes():
        text = f"The freeze stays, because only !unfreeze lifts it.\n{text}"
    service.reply(Notice(text, "\n".join(map(grants.describe, removed))))


def _show(service: ConversationService, view: PolicyView) -> None:
    requirements, quorum = view.requirements, view.requirements.quorums[0]
    who = describe_approvers(quorum.approvers, "the requester") + (
        "" if requirements.self_approval else ", never the requester"
    )
    lines = [
        f"Policy for {view.name_of(service.place.channel)}{', locked' if view.locked else ''}",
        *(f"{freeze} Until then every change asks, whatever follows." for freeze in service.freezes()),
        f"Mode: {view.policy.mode}",
        f"Approvers: {who}; {quorum.needed} needed within {format_duration(requirements.timeout)}",
        *(f"Also asks {_whom(view, to)}" for to in (*requirements.routes, *requirements.notify)),
        *(
            f"After {format_duration(after)}, asks {_whom(view, to)}"
            for after, to in requirements.escalations
        ),
        f"Presets: {', '.join(view.policy.presets) or 'none'}",
    ]
    rules = [_file_rule(rule) for rule in view.policy.rules if rule.from_file]
    rules += [_grant(grant, service.now) for grant in view.grants]
    rules += [f"{_grant(grant, service.now)}, overruled by the config file" for grant in view.idle]
    service.reply(Notice("\n".join([*lines, "Rules:" if rules else "Rules: none"]), "\n".join(rules)))


def _whom(view: PolicyView, to: str) -> str:
    return f"{describe_approvers([to], '')} directly" if names_people(to) else f"in {view.name_of(to)}"


def _file_rule(rule: Rule) -> str:
    text = grants.describe(Change(None, rule.effect, rule.tool, rule.match))
    keys = rule.model_dump(include={"approvers", "quorum", "self_approval", "route"}, exclude_none=True)
    requirements = [f"{key} = {json.dumps(value)}" for key, value in keys.items()]
    requirements += ["runs unless denied in time"] * (rule.on_timeout == "approve")
    return ", ".join([f"{rule.id}: {text}", *requirements]) + (f" ({rule.reason})" if rule.reason else "")


def _grant(grant: Grant, now: datetime) -> str:
    until = ""
    if grant.expires_at:
        left = format_duration(grant.expires_at - now, rounded=True)
        until = f" until {grant.expires_at:%Y-%m-%d %H:%M} UTC ({left} left)"
    return f"{grant.id}: {grants.describe(grant)}, by {grant.by.name}{until}, {grants.uses(grant)}"
