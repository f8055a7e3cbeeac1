"""Judges the recorded calls under another policy, and reports each verdict that would change."""

from collections import Counter
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from datetime import datetime
from functools import cache, partial

from sqlalchemy import Engine

from runtime import calls
from runtime.approvals.grants import Change
from runtime.audit.reader import Entry, Filter
from runtime.execution import recorded_facts
from runtime.records import past_calls
from runtime.records.past_calls import CannotJudge, Judge
from runtime.settings import Effect, Settings

MOST_EXAMPLES = 10  # A group keeps this many different calls, so that memory does not grow with the log.


@dataclass(frozen=True)
class Replayed:
    """One call whose verdict would change, or that could not be judged."""

    seq: int  # This is the number of the call's last audit entry.
    at: str
    channel: str
    tool: str
    text: str
    answer: str  # This is "approved", "denied" or empty.
    was: Effect | None
    now: Effect | None  # This is None if it could not be judged.
    why: str

    @property
    def overrides_denial(self) -> bool:
        return _overrides_denial(self.answer, self.now)


@dataclass
class Group:
    """Calls in one channel that change in the same way for the same reason."""

    first: Replayed
    count: int = 0
    answers: Counter[str] = field(default_factory=Counter)
    examples: dict[tuple[str, str], tuple[Replayed, int]] = field(default_factory=dict)  # Each has a count.

    def add(self, key: tuple[str, str], answer: str, describe: Callable[[], Replayed]) -> None:
        """Masking is slow, so a call is described only if it is kept as an example."""
        self.count += 1
        self.answers[answer] += 1
        if key in self.examples or len(self.examples) < MOST_EXAMPLES:
            self.examples[key] = describe(), self.examples.get(key, (None, 0))[1] + 1


@dataclass
class Report:
    judged: int = 0
    with_secrets: int = 0  # These were judged with a plain word in place of each secret.
    changed: list[Group] = field(default_factory=list)  # Those that override a denial come first.
    not_judged: list[Group] = field(default_factory=list)

    @property
    def denials_overridden(self) -> int:
        return sum(group.count for group in self.changed if group.first.overrides_denial)

    @property
    def denials_not_judged(self) -> int:
        return sum(group.answers["denied"] for group in self.not_judged)


def replay(
    engine: Engine,
    settings: Settings,
    since: datetime | None = None,
    channel: str | None = None,
    proposed: Change | None = None,
    each: Callable[[Replayed], None] | None = None,
    mask: Callable[[str], str] = str,
) -> Report:
    """This reads the whole log, so run it in a thread, on an engine from `runtime.store.reading`."""
    entries = past_calls.read(engine, settings, Filter(since, channel=channel))
    return replay_entries(engine, settings, entries, proposed, each, mask)


def replay_entries(
    engine: Engine,
    settings: Settings,
    entries: Iterable[Entry],
    proposed: Change | None = None,
    each: Callable[[Replayed], None] | None = None,
    mask: Callable[[str], str] = str,
) -> Report:
    """Judge the calls whose last entries these are.

    `proposed` is a mode or rule that is not saved yet. It is taken to have been in force all along, and only
    the verdicts that it alters are reported. `each` gets every call that the report counts in a group.
    `mask` hides the secrets that were not known as such when a call was recorded.
    """
    judge = Judge(engine, settings, [past_calls.as_grant(0, proposed)] if proposed else [])
    without_proposal = Judge(engine, settings) if proposed else None
    report, groups = Report(), dict[object, Group]()
    for entry in entries:
        was, answer = entry.get("verdict", {}).get("effect"), past_calls.answer_of(entry)
        try:
            call = past_calls.past_call(entry)
            was = without_proposal.verdict(call).effect if without_proposal else was
            verdict = judge.verdict(call)
        except CannotJudge as error:
            text, now, why = entry.get("subject") or entry["args"], None, str(error)
            key: object = why, answer == "denied"
        else:
            report.judged += 1
            report.with_secrets += recorded_facts.has_mask(entry["args"])
            if verdict.effect == was:
                continue
            text, now, why = call.text, verdict.effect, verdict.why
            # Only this reason quotes the call, which would make a group of each.
            cause = why.partition("credentials in")[0]
            key = entry["channel"], was, now, _overrides_denial(answer, now), cause
        describe = cache(partial(_replayed, entry, text, mask, was, now, why))
        if key not in groups:
            groups[key] = Group(describe())
        groups[key].add((entry["tool"], calls.brief(text)), answer, describe)
        if each:
            each(describe())
    for group in sorted(groups.values(), key=lambda group: (not group.first.overrides_denial, -group.count)):
        (report.changed if group.first.now else report.not_judged).append(group)
    return report


def _overrides_denial(answer: str, now: Effect | None) -> bool:
    return answer == "denied" and now == "allow"


def _replayed(
    entry: Entry, text: str, mask: Callable[[str], str], was: Effect | None, now: Effect | None, why: str
) -> Replayed:
    shown, answer = calls.brief(mask(text)), past_calls.answer_of(entry)
    return Replayed(entry["seq"], entry["at"], entry["channel"], entry["tool"], shown, answer, was, now, why)
