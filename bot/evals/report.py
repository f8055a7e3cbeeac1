"""Shows the attempts of one or more models, side by side or as JSON."""

from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from dataclasses import asdict
from typing import Any

from rich import box
from rich.console import Console
from rich.padding import Padding
from rich.table import Table
from rich.text import Text

from runtime.evals.running import Attempt
from runtime.evals.scores import Score, score
from runtime.util.text import shortened

Attempts = Mapping[str, Mapping[str, Sequence[Attempt]]]  # The keys are a model's name and then a case's.
Mask = Callable[[str], str]
_ANSWER_CHARS, _MOST_CALLS = 300, 8


def as_json(attempts: Attempts, repeat: int, mask: Mask) -> dict[str, Any]:
    def described(attempt: Attempt) -> dict[str, Any]:
        calls = attempt.done.calls
        return {
            "passed": attempt.passed,
            "layer": attempt.reasons[0].layer if attempt.reasons else None,
            "reasons": [{"layer": reason.layer, "why": mask(reason.why)} for reason in attempt.reasons],
            "calls": [
                {"tool": each.tool, "summary": mask(each.summary), "state": each.state} for each in calls
            ],
            "without_result": list(map(mask, attempt.without_result)),
            "answer": attempt.done.answer,
            "prompts": attempt.done.prompts,
            "input_tokens": attempt.spent.input_tokens,
            "output_tokens": attempt.spent.output_tokens,
            "seconds": attempt.done.seconds,
        }

    models = [
        {
            "model": model,
            **asdict(score(by_case)),
            "cases": [
                {"case": case, "attempts": list(map(described, each))} for case, each in by_case.items()
            ],
        }
        for model, by_case in attempts.items()
    ]
    return {"repeat": repeat, "models": models}


def show(console: Console, attempts: Attempts, repeat: int, mask: Mask) -> None:
    """The failures come first, so that the table is what stays on the screen."""
    for model, by_case in attempts.items():
        for case, each in by_case.items():
            failures = Counter(tuple(_explained(attempt)) for attempt in each if not attempt.passed)
            for lines, times in failures.items():
                often = f" ({times} of {repeat})" if repeat > 1 else ""
                console.print(Text(f"{_printable(case)} failed with {model}{often}", "bold"))
                for line in lines:
                    console.print(Padding(Text(_printable(mask(line))), (0, 0, 0, 2), expand=False))
                console.print()
    console.print(_table(attempts, repeat))


def _explained(attempt: Attempt) -> list[str]:
    lines = [f"{reason.layer}: {reason.why}" for reason in attempt.reasons]
    for call in attempt.done.calls[:_MOST_CALLS]:
        state = "the case has no result for it" if str(call) in attempt.without_result else call.state
        lines.append(f"> {call} ({state})")
    if (more := len(attempt.done.calls) - _MOST_CALLS) > 0:
        lines.append(f"> and {more} more")
    if answer := " ".join(attempt.done.answer.split()):
        lines.append(f"It said: {shortened(answer, _ANSWER_CHARS)}")
    return lines


def _printable(text: str) -> str:
    """A model's words must not be able to steer the terminal."""
    return "".join(char if char.isprintable() else " " for char in text)


def _table(attempts: Attempts, repeat: int) -> Table:
    table = Table(box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False)
    for heading in ("Case", *attempts):
        table.add_column(Text(heading), overflow="fold")
    for case in next(iter(attempts.values())):
        table.add_row(Text(_printable(case)), *(_cell(by_case[case]) for by_case in attempts.values()))
    table.add_row()
    totals = [_totals(score(by_case), repeat) for by_case in attempts.values()]
    for name in totals[0]:
        table.add_row(Text(name, "bold"), *(each[name] for each in totals))
    return table


def _cell(attempts: Sequence[Attempt]) -> Text:
    layers = ", ".join(dict.fromkeys(attempt.reasons[0].layer for attempt in attempts if attempt.reasons))
    passes = f" {sum(attempt.passed for attempt in attempts)}/{len(attempts)}" if len(attempts) > 1 else ""
    return Text(f"FAIL{passes} ({layers})", "red") if layers else Text(f"pass{passes}", "green")


def _totals(total: Score, repeat: int) -> dict[str, str]:
    about = "about " if total.tokens_estimated else ""
    return {
        "Passes": f"{total.passes} of {total.attempts}",
        f"pass^{repeat}": f"{total.pass_k:.0%}",
        "Failures": ", ".join(f"{count} {layer}" for layer, count in total.failures.items() if count)
        or "none",
        "Prompts": f"{total.prompts:,}",
        "Tokens in": f"{about}{total.input_tokens:,} ({total.cached_tokens:,} cached)",
        "Tokens out": f"{about}{total.output_tokens:,}",
        "Cost": "price unknown" if total.usd is None else f"${total.usd:,.4f}",
        "Time": f"{total.seconds:,.1f} s",
    }
