"""Finds narrow allow rules for the calls that people keep approving."""

import glob
import re
import shlex
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import dataclass, field
from datetime import datetime

from sqlalchemy import Engine

from runtime.audit.reader import Entry, Filter
from runtime.calls import as_pairs
from runtime.execution import recorded_facts
from runtime.execution.recorded_facts import Recorded
from runtime.policy import shell, wrappers
from runtime.policy.contract import Policy, Rule
from runtime.policy.judge import check_rule, judge
from runtime.records import past_calls
from runtime.records.past_calls import CannotJudge, Judge, PastCall
from runtime.settings import RuleSettings, Settings

LEAST_APPROVALS = 5
_HOLDS_SECRET = "it holds a secret"
# What these programs do depends on files that the line need not name, such as a Makefile or a git hook.
_OBEYS_FILES = re.compile(
    r"(ba|da|z|k|fi)?sh|source|\.|python[\d.]*|perl|ruby|node|deno|bunx?|php|java|dotnet|go|cargo|g?make|just"
    r"|task|rake|bundle|np[mx]|pnpm|yarn|uvx?|pipx?3?|poetry|pytest|tox|nox|mvn|gradle|bazel|cmake|ninja|git"
    r"|terraform|tofu|terragrunt|pulumi|cdk|sam|serverless|packer|vagrant|ansible.*|helmfile|kustomize"
    r"|skaffold|fly|flyctl|alembic|flyway|(docker|podman)-compose"
)
_BUILDS = {"docker", "podman", "nerdctl"}, {"compose", "build", "buildx", "stack"}
_WEB_ADDRESS = re.compile(r"(?:https?|oci|git)://")  # `kubectl apply -f URL` obeys whatever is there.
# These programs do the same thing whatever is in the files that they are given.
_IGNORES_CONTENT = {"touch", "mkdir", "ls", "stat", "du", "wc", "cat", "head", "tail"}

_Key = tuple[str, str, str | None]  # This is a channel, a tool and a rule's match.


class _Unfit(Exception):
    """No rule could allow this call and nothing else. The message says why."""


@dataclass(frozen=True)
class Suggestion:
    channel: str
    rule: RuleSettings
    approvals: int
    prompts_saved: int


@dataclass(frozen=True)
class LeftOut:
    """A call that was approved often enough, but gets no rule."""

    channel: str
    tool: str
    text: str
    approvals: int
    why: str


@dataclass
class _Tally:
    approvals: int = 0
    saved: int = 0
    unfit: str = ""
    # This is only filled for calls with enough approvals.
    judge: Judge | None = field(default=None, repr=False)


def suggest(
    engine: Engine, settings: Settings, mask: Callable[[str], str], since: datetime | None = None
) -> tuple[list[Suggestion], list[LeftOut]]:
    """Each list has the most approved first. A denial counts from any time and any channel."""
    # Only hashes are counted at first, since most calls are approved once and some are long.
    counts = Counter(hash(key) for key, _, call in _asked(engine, settings, since) if _is_approved(call))
    tallies: dict[_Key, _Tally] = {}
    as_it_is = Judge(engine, settings)
    for key, unfit, call in _asked(engine, settings, since):
        if counts[hash(key)] < LEAST_APPROVALS:
            continue
        with suppress(CannotJudge):
            if as_it_is.verdict(call, as_it_was=False).effect == "allow":
                continue
            tally = tallies.setdefault(key, _Tally())
            tally.approvals += _is_approved(call)
            tally.unfit = tally.unfit or unfit
            if not tally.unfit:
                tally.judge = tally.judge or Judge(engine, _with_rule(settings, key))
                tally.saved += tally.judge.verdict(call, as_it_was=False).effect == "allow"
    tallies = {key: tally for key, tally in tallies.items() if tally.approvals >= LEAST_APPROVALS}
    denied = _denied(engine, settings, [key for key, tally in tallies.items() if not tally.unfit])
    suggestions, left_out = [], []
    for key, tally in sorted(tallies.items(), key=lambda item: -item[1].approvals):
        channel, tool, match = key
        why = tally.unfit or ("someone denied it, or a call like it" if key in denied else "")
        # An action's default can be a secret, and so can text that was not known as one when it was recorded.
        if recorded_facts.has_mask(text := mask(match or "")):
            why = _HOLDS_SECRET
        if why := why or ("" if tally.saved else "an allow rule would not let it run unasked"):
            left_out.append(LeftOut(channel, tool, text, tally.approvals, why))
        else:
            suggestions.append(Suggestion(channel, _rule(key), tally.approvals, tally.saved))
    return suggestions, left_out


def _is_approved(call: PastCall) -> bool:
    return past_calls.answer_of(call.entry) == "approved"


def _asked(
    engine: Engine, settings: Settings, since: datetime | None
) -> Iterator[tuple[_Key, str, PastCall]]:
    """Yield each call that had a prompt of its own, with its rule and any reason why that will not do."""
    for entry in past_calls.read(engine, settings, Filter(since)):
        if "code" not in entry or "plan" in entry or entry.get("verdict", {}).get("effect") == "deny":
            continue
        with suppress(CannotJudge):
            call = past_calls.past_call(entry)
            try:
                match, unfit = _match(entry, call.parts[0]), ""
            except _Unfit as error:
                match, unfit = call.text, str(error)
            yield (entry["channel"], call.parts[0]["subjects"][0]["tool"], match), unfit, call


def _match(entry: Entry, recorded: Recorded) -> str | None:
    """Return a pattern in which every character is literal. Raises `_Unfit`."""
    subject = recorded["subjects"][0]
    if recorded_facts.has_mask(entry["args"]) or recorded.get("holds_secrets"):
        raise _Unfit(_HOLDS_SECRET)
    if subject.get("credential_files"):
        raise _Unfit("it may read credentials")
    if "command" in subject:
        match: str | None = _command_pattern(subject["command"], recorded)
    elif "paths" in subject or subject.get("needs_sandbox") or "parent" in entry:
        raise _Unfit("a rule could not limit what it writes or does")
    elif "__" in subject["tool"] and not recorded.get("mcp", {}).get("every_argument"):
        raise _Unfit("a rule would also allow any value for the arguments that it left out")
    else:
        match = as_pairs({key: glob.escape(value) for key, value in subject.get("pairs", {}).items()}) or None
    if recorded.get("lasting"):
        raise _Unfit("it stores something that outlasts the conversation")
    if match and not match.isprintable():
        raise _Unfit("it has a line break or an invisible character")
    try:
        check_rule(_rule(("", subject["tool"], match)))
    except ValueError:
        raise _Unfit("it cannot be written as a pattern") from None
    return match


def _command_pattern(line: str, recorded: Recorded) -> str:
    commands = shell.plain(line)
    if not commands or len(commands) > 1 or not all(word.literal for word in commands[0]):
        raise _Unfit("it is not one plain command, so rules for it would allow more")
    words, seen = [word.text for word in commands[0]], wrappers.see(line)
    programs = {wrappers.program(command[0].text) for command in seen.commands}
    # An older record does not say whether the line named a file, so anything like a file's name counts.
    names_files = (
        any(re.search("[./]", word) for word in words)
        if recorded.get("older")
        else recorded.get("names_files")
    )
    if (
        seen.hidden
        or any(command[0].text.find("/") > 0 for command in seen.commands)
        or any(map(_OBEYS_FILES.fullmatch, programs))
        or (programs & _BUILDS[0] and set(words) & _BUILDS[1])
        or (names_files and not programs <= _IGNORES_CONTENT)
        or (any(map(_WEB_ADDRESS.search, words)) and not programs <= {*_IGNORES_CONTENT, "curl", "echo"})
    ):
        raise _Unfit("what it does depends on files that can change")
    return shlex.join(words)


def _denied(engine: Engine, settings: Settings, keys: list[_Key]) -> set[_Key]:
    """Return the rules that match a denied call or plan as broadly as a deny rule would."""
    rules = [
        Rule(id=str(n), effect="deny", tool=tool, match=match) for n, (_, tool, match) in enumerate(keys)
    ]
    policy, found = Policy(rules=tuple(rules)), set[_Key]()
    for entry in past_calls.read(engine, settings, Filter(), ["call.denied"]) if keys else ():
        for recorded in past_calls.parts_if_any(entry):
            for subject in recorded_facts.restore(recorded).subjects:
                found |= {keys[int(rule.id)] for rule in judge(subject, policy).rules}
    return found


def _rule(key: _Key) -> RuleSettings:
    return RuleSettings(effect="allow", tool=key[1], match=key[2])


def _with_rule(settings: Settings, key: _Key) -> Settings:
    channel = settings.channel(key[0])
    channel = channel.model_copy(update={"rules": [*channel.rules, _rule(key)]})
    return settings.model_copy(update={"channels": settings.channels | {key[0]: channel}})
