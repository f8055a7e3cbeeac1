"""What a plan's prompt shows, and what people and the model are told when the plan ends."""

from collections.abc import Callable, Sequence

from runtime.execution.preparation import Executor, PreparedCall
from runtime.plans.preparation import PreparedStep
from runtime.protocol import CallState
from runtime.store.tables import Call
from runtime.util.text import list_in_words, shortened

S = CallState
_RESULT_CHARS = 16_000  # The results of all steps share this.


def prompt_text(steps: Sequence[PreparedStep], total: int, mask: Callable[[str], str]) -> str:
    """Show every step and undo whole. Their own text is indented, so it cannot pass for a heading."""
    lines, listed = [], {step.planned.number for step in steps if not step.planned.is_undo}
    for step in steps:
        number, tool = step.planned.number, step.call.tool
        if not step.planned.is_undo:
            lines.append(f"Step {number} of {total}, {tool}:")
        elif number in listed:
            same_tool = any(
                s.planned.number == number and s is not step and s.call.tool == tool for s in steps
            )
            lines.append("  If a later step fails:" if same_tool else f"  If a later step fails, {tool}:")
        elif listed:
            lines.append(f"Step {number} of {total} has run. If a later step fails, {tool}:")
        else:
            lines.append(f"Undo of step {number} of {total}, {tool}:")
        lines += [f"    {line}" for line in _literal(step, mask).split("\n")]
    return "\n".join(lines)


def _literal(step: PreparedStep, mask: Callable[[str], str]) -> str:
    prepared = step.prepared
    if not isinstance(prepared, PreparedCall):
        return step.call.args
    # A diff against the file as it is now would mislead, since an earlier step may change that file.
    if prepared.problem or (prepared.subject.paths and prepared.subject.risk == "write"):
        # Each value is masked before it is indented, because that could break up a secret.
        return "\n".join(_argument(key, mask(str(value))) for key, value in prepared.args.items())
    if prepared.executor is Executor.WORKER:
        return f"{prepared.shown}\nIt runs on a worker, where the program was not inspected."
    return prepared.shown


def _argument(key: str, text: str) -> str:
    """Indent all the lines of a value alike, because their indentation may matter in the file."""
    return f"{key}:\n{text}".replace("\n", "\n  ") if "\n" in text else f"{key}: {text}"


def outcome(made: Sequence[Call], why_halted: str) -> str:
    """Say in a line what became of the steps. `made` are their rows, in order."""
    steps = [call for call in made if not call.evidence["undo"]]
    undone = [
        call for call in made if call.evidence["undo"] and call.state == S.OK and call.check != "failed"
    ]
    undone_numbers = {call.evidence["plan_step"] for call in undone}
    kept = [c for c in steps if c.state == S.OK and c.evidence["plan_step"] not in undone_numbers]
    unstarted = [call for call in steps if S.STARTED not in call.evidence["times"]]
    parts = [
        why_halted,
        undone and f"undid {_numbers(undone)}",
        kept and f"{_numbers(kept)} ran and {'was' if len(kept) == 1 else 'were'} not undone",
        unstarted and f"{_numbers(unstarted)} never started",
    ]
    return "; ".join(part for part in parts if isinstance(part, str) and part)


def results(made: Sequence[Call]) -> str:
    most = _RESULT_CHARS // max(1, len(made))
    return "\n".join(
        f"[{call.evidence['plan_label']}, {call.tool}: {call.state}]\n{shortened(call.result, most)}".strip()
        for call in made
    )


def _numbers(made: Sequence[Call]) -> str:
    numbers = list_in_words([str(call.evidence["plan_step"]) for call in made], "and")
    return f"step {numbers}" if len(made) == 1 else f"steps {numbers}"
