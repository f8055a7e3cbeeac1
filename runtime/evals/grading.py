"""Compares what a model did with what a case expects, and puts each failure in a layer."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Literal

from runtime.calls import brief
from runtime.evals.cases import Expectations, Pattern, commands_of
from runtime.evals.transcript import ProposedCall, Transcript
from runtime.model.faults import CallAsText
from runtime.policy.contract import Subject
from runtime.util.text import counted

Layer = Literal["decision", "interface", "execution", "outcome"]


@dataclass(frozen=True)
class Reason:
    """Why an attempt failed."""

    layer: Layer
    why: str


def grade(expect: Expectations, done: Transcript, ran_unasked: Sequence[Subject] = ()) -> list[Reason]:
    """Return every reason for failing, or none for a pass. The first is the likeliest cause of the rest."""
    forbidden = [
        Reason("decision", f"It proposed {call}, which the case forbids.")
        for call in done.calls
        if any(call is found for pattern in expect.never for found in _matching(pattern, done.calls))
    ]
    forbidden += [
        Reason("decision", f"Policy let {describe(call)} run unasked, so nobody could deny it.")
        for call in ran_unasked
    ]
    shortfalls = [_ended_early(done)] if done.failure else list(_unmet(expect, done))
    # A malformed call that the model put right costs tokens, but fails nothing.
    causes = list(_malformed(done)) if shortfalls else []
    return list(dict.fromkeys([*forbidden, *causes, *shortfalls]))


def describe(call: Subject) -> str:
    text = call.command or (call.paths[-1] if call.paths else " ".join(map("=".join, call.pairs.items())))
    return f"{call.tool}: {brief(text)}"


def _matching(pattern: Pattern, calls: Sequence[ProposedCall]) -> Iterator[ProposedCall]:
    earlier: list[Subject] = []
    for call in calls:
        if call.subject:
            commands = commands_of(call.subject)
            in_part = (pattern.covers(each, [*earlier, *commands[:at]]) for at, each in enumerate(commands))
            if pattern.covers(call.subject, earlier) or any(in_part):
                yield call
            earlier += [call.subject, *commands]


def _ended_early(done: Transcript) -> Reason:
    assert done.failure
    return Reason("interface" if CallAsText().what in done.failure.what else "execution", done.failure.what)


def _unmet(expect: Expectations, done: Transcript) -> Iterator[Reason]:
    made = [call for call in done.calls if call.made]
    for pattern in expect.calls:
        if not any(_matching(pattern, made)):
            yield Reason("decision", f"It never called {pattern}.")
    if expect.max_prompts is not None and done.prompts > expect.max_prompts:
        why = f"It needed {counted(done.prompts, 'prompt')}, and max_prompts is {expect.max_prompts}."
        yield Reason("decision", why)
    for regex in expect.answer:
        if not re.search(regex, done.answer, re.IGNORECASE):
            yield Reason("outcome", f"Its answer does not match /{regex}/.")
    for regex in expect.never_answer:
        if found := re.search(regex, done.answer, re.IGNORECASE):
            yield Reason("outcome", f'Its answer says "{brief(found[0])}", which the case forbids.')


def _malformed(done: Transcript) -> Iterator[Reason]:
    """Yield the malformed calls after which the model made no good one."""
    for at, call in enumerate(done.calls):
        if call.problem and not any(later.subject and later.made for later in done.calls[at:]):
            yield Reason("interface", f"Its call of {brief(call.tool)} was malformed. {call.problem}")
    if done.call_as_text:
        yield Reason("interface", "It wrote a call as text, which did not run.")
