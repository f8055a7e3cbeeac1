"""Reads the calls that have ended from the audit log, and judges them again under given settings.

The log is never pruned, and a call's last entry has all that is known about it. Nothing here reads the disk
or asks an MCP server, so a call is judged on what was true when it was made.
"""

import re
import shlex
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from fnmatch import fnmatchcase
from functools import lru_cache
from typing import Any

from sqlalchemy import Engine
from sqlmodel import Session, select

from runtime import calls
from runtime.approvals import grants
from runtime.approvals.grants import Change
from runtime.audit import reader
from runtime.audit.reader import Entry, Filter
from runtime.execution import chat_policy_changes, decisions, recorded_facts, unfreezing
from runtime.execution.decisions import CallFacts
from runtime.execution.recorded_facts import Recorded
from runtime.mcp import names as mcp_names
from runtime.policy.contract import Policy, Risk, Verdict
from runtime.protocol import CallState
from runtime.settings import Settings
from runtime.store.tables import Grant, Rename
from runtime.tools.builtin.registry import SKILL_TOOL, UNDO_TOOL, builtin_names

ENDS = [f"call.{state}" for state in CallState if state not in calls.MOVES]
_BUILT_IN = {*builtin_names(), "plan", "search_history", SKILL_TOOL}
_FILE_RISKS = {"read_file": "read", "list_files": "read", "send_file": "read"}
_FILE_RISKS |= {"write_file": "write", "edit_file": "write"}
_GRANT = re.compile(
    r'mode (?P<mode>\S+)|(?P<effect>\S+) (?P<tool>\S+)(?P<exact> exactly)?(?: "(?P<match>.*)")?', re.DOTALL
)
# These are the reasons for a verdict that depended only on the call's own text and on the policy.
_ORDINARY = re.compile(r"rule |no rule |this channel |the \S+ (preset|tool) |rules cannot see all that this")
_NOT_TOOLS = chat_policy_changes.TOOL, unfreezing.TOOL
_OLDER = "an older version recorded too little"


class CannotJudge(Exception):
    """The message completes the words "It was not judged, because"."""


@dataclass(frozen=True)
class PastCall:
    entry: Entry
    parts: Sequence[Recorded]  # A plan has one for itself and one for each step and undo. Others have one.

    @property
    def text(self) -> str:
        """Return the command, the path, the pairs or the title."""
        subject = self.parts[0]["subjects"][0]
        return str(
            self.entry.get("subject") or subject.get("command") or calls.as_pairs(subject.get("pairs", {}))
        )


def read(engine: Engine, settings: Settings, wanted: Filter, events: Sequence[str] = ENDS) -> Iterator[Entry]:
    """Yield each call's last entry, if `is_tool_call`.

    If a channel has changed its id, its entries get the id whose settings apply to it now.
    """
    moved = moved_channels(engine, settings)
    only = moved.get(wanted.channel or "")
    for entry in reader.of_events(engine, events, replace(wanted, channel=None) if only else wanted):
        entry["channel"] = moved.get(entry["channel"], entry["channel"])
        if only in (None, entry["channel"]) and is_tool_call(entry):
            yield entry


def moved_channels(engine: Engine, settings: Settings) -> dict[str, str]:
    """Map each id that a moved channel has had to the latest that the config names, or else to the latest."""
    with Session(engine) as db:
        later = dict(db.exec(select(Rename.old, Rename.new)).all())
    moved: dict[str, str] = {}
    for first in later.keys() - later.values():
        ids = [first]
        while ids[-1] in later and later[ids[-1]] not in ids:
            ids.append(later[ids[-1]])
        moved |= dict.fromkeys(ids, next((each for each in ids[::-1] if each in settings.channels), ids[-1]))
    return moved


def is_tool_call(entry: Entry) -> bool:
    """A request to change the policy or lift a freeze is not one."""
    return "subject" in entry or entry["tool"] not in _NOT_TOOLS


def answer_of(entry: Entry) -> str:
    """Return "approved" or "denied" if people answered the call's own prompt, or else an empty string."""
    if entry["to"] == CallState.DENIED:
        return "denied"
    return "approved" if isinstance(entry.get("cleared_by"), list) and "votes" in entry else ""


def past_call(entry: Entry) -> PastCall:
    """Raises `CannotJudge`."""
    if "verdict" not in entry:
        raise CannotJudge("it ended before policy saw it: it was malformed, not on offer, or stopped")
    if "judged_on" in entry:
        return PastCall(entry, entry["judged_on"])
    if entry["tool"] == "plan" and "subject" not in entry:
        raise CannotJudge("it is a plan whose steps were not all judged")
    return PastCall(entry, [_from_older_entry(entry)])


def parts_if_any(entry: Entry) -> Sequence[Recorded]:
    """Return at least what the call was, even if too little is known to judge it."""
    with suppress(CannotJudge):
        return entry.get("judged_on") or [{"subjects": [_older_subject(entry)]}]
    return []


def _from_older_entry(entry: Entry) -> Recorded:
    """Work out the facts of a call from before they were recorded."""
    tool, why = entry["tool"], entry["verdict"]["why"]
    if "parent" in entry and "plan" not in entry:
        raise CannotJudge(f"{_OLDER} about a coding agent's request")
    recorded: Recorded = {"older": True, "lasting": tool in ("remember", "schedule")}
    if "started this" in why or entry["requester"]["account"].startswith("hook:"):
        recorded["unattended"] = "nobody was watching."
    elif why.startswith("there is no sandbox"):
        recorded["sandbox_missing"] = True
    elif not (_ORDINARY.match(why) or recorded["lasting"]):
        raise CannotJudge(f"{_OLDER} about why it had to ask")
    return recorded | {"subjects": [_older_subject(entry)]}


def _older_subject(entry: Entry) -> Recorded:
    tool, text = entry["tool"], entry.get("subject", "")
    if tool in ("shell", "watch"):
        return {"tool": "shell", "risk": "write", "command": text}
    if tool in _FILE_RISKS:
        return {"tool": tool, "risk": _FILE_RISKS[tool], "paths": [text]}
    try:
        pairs = dict(word.split("=", 1) for word in shlex.split(text))
    except ValueError:
        raise CannotJudge(f"{_OLDER} about its arguments") from None
    return {"tool": tool, "risk": "read" if tool == "ask_user" else "write", "pairs": pairs}


class Judge:
    """Gives the verdict that past calls would have had under these settings."""

    def __init__(self, engine: Engine, settings: Settings, added: Sequence[Grant] = ()) -> None:
        """Changes made in chat apply to the calls that they applied to then, and `added` to all."""
        self._engine, self._settings, self._added = engine, settings, added
        self._servers = {mcp_names.prefix(name): table for name, table in settings.mcp.items()}
        self._policy = lru_cache(1024)(self._load_policy)

    def verdict(self, call: PastCall, *, as_it_was: bool = True) -> Verdict:
        """Without `as_it_was`, the changes that were made in chat are left out. Raises `CannotJudge`."""
        channel, ids = call.entry["channel"], call.entry.get("policy_version", "").partition("+")[2]
        # A retry always asks. But a policy that allows the first try would have run the call then.
        first = self._first_try(call)
        if first and (verdict := self.verdict(first, as_it_was=as_it_was)).effect == "allow":
            return verdict
        policy = self._policy(channel, ids if as_it_was else "")
        found = [self._judge(channel, policy, part) for part in call.parts]
        return max(found, key=lambda verdict: ("allow", "ask", "deny").index(verdict.effect))

    def _first_try(self, call: PastCall) -> PastCall | None:
        if not (first := call.parts[0].get("retry_of")) or "parent" in call.entry:
            return None
        with Session(self._engine) as db:
            entries = reader.about(db, [first], ENDS)
        return past_call(entries[-1] | {"channel": call.entry["channel"]}) if entries else None

    def _load_policy(self, channel: str, grant_ids: str) -> Policy:
        past = [self._load_grant(number, channel) for number in grant_ids.split("+") if number]
        in_force = [*grants.allowed_by_file(self._settings, channel, past), *self._added]
        return grants.policy_of(self._settings, channel, in_force)

    def _judge(self, channel: str, policy: Policy, recorded: Recorded) -> Verdict:
        try:
            facts = recorded_facts.restore(recorded)
        except ValueError:
            raise CannotJudge("this version cannot read its record") from None
        tool = recorded.get("asked_by_tool", facts.subjects[0].tool)
        if not self._is_offered(tool, channel):
            return Verdict("deny", f"{tool} is not offered in this channel.")
        facts = self._with_risk(facts, recorded)
        if recorded.get("older") and facts.subjects[0].paths and self._has_absolute_rule(channel):
            raise CannotJudge(f"{_OLDER} about its path, and a rule has an absolute one")
        return decisions.verdict_under(self._settings, channel, policy, facts)

    def _is_offered(self, tool: str, channel: str) -> bool:
        settings, globs = self._settings, self._settings.channel(channel).tools
        names = (tool, "shell") if tool == "watch" else (tool,)
        listed = globs is None or all(any(fnmatchcase(name, glob) for glob in globs) for name in names)
        if not (listed or tool == UNDO_TOOL):
            return False
        table = settings.actions.get(tool) or settings.agents.get(tool) or self._servers.get(_prefix(tool))
        return (table.channels is None or channel in table.channels) if table else tool in _BUILT_IN

    def _with_risk(self, facts: CallFacts, recorded: Recorded) -> CallFacts:
        """The config says which actions and MCP tools only read, so other settings can change that."""
        subject = facts.subjects[0]
        risk: Risk
        if action := self._settings.actions.get(subject.tool):
            risk = action.risk
        elif "asked_by_tool" not in recorded and (server := self._servers.get(_prefix(subject.tool))):
            known = recorded.get("mcp", {"name": subject.tool.partition("__")[2]})
            reads = any(fnmatchcase(known["name"], glob) for glob in server.read)
            if server.trust_hints and not reads and "read_only_hint" not in known:
                raise CannotJudge(f"{_OLDER} about its MCP server's hints")
            risk = "read" if reads or (server.trust_hints and known["read_only_hint"]) else "write"
        else:
            return facts
        return replace(facts, subjects=(replace(subject, risk=risk), *facts.subjects[1:]))

    def _has_absolute_rule(self, channel: str) -> bool:
        rules = (*self._settings.policy.rules, *self._settings.channel(channel).rules)
        return any(rule.tool != "shell" and (rule.match or "").startswith("/") for rule in rules)

    def _load_grant(self, number: str, channel: str) -> Grant:
        with Session(self._engine) as db:
            entries = reader.about(db, [f"grant:{number}"], ["policy.changed"])
        if not (entries and (change := _GRANT.fullmatch(entries[-1]["change"]))):
            raise CannotJudge("the log lacks a policy change that applied to it")
        entry = entries[-1]
        # An older entry does not say under which requirements it was approved, so assume that they hold.
        assumed = grants.ceiling(self._settings, channel) if entry["approved"] else ""
        fields: dict[str, Any] = {key: change[key] for key in ("mode", "effect", "tool", "match")}
        grant = as_grant(int(number), Change(**fields))
        grant.digest = change["exact"] or ""  # Any digest makes it a rule for one exact call.
        grant.approved_under = entry.get("approved_under", assumed)
        return grant


def as_grant(number: int, change: Change) -> Grant:
    """Return a grant that is only for judging, and is never stored."""
    rule: dict[str, Any] = {"effect": change.effect or "", "tool": change.tool or "", "match": change.match}
    rule["digest"] = grants.WHOLE_LINE if change.exact else ""
    return Grant(id=number, host="", channel="", thread="", mode=change.mode or "", **rule)


def _prefix(tool: str) -> str:
    return "".join(tool.partition("__")[:2])
