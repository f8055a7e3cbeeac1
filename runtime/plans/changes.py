"""Tells the changes that a plan's own steps made to files from those that someone else made.

The plan's row holds the fingerprints of all its steps as they were approved. A step that has just run may
update some of them. Any other difference asks again.
"""

import os
import re
from collections.abc import Sequence

from runtime.execution.preparation import PreparedCall
from runtime.plans.preparation import PreparedStep
from runtime.store.tables import Call
from runtime.tools.contract import BadCall

# In a command line, these are followed by the files that it writes.
_WRITES = re.compile(
    r"(?:>|\s--?o(?:ut|utput)?[\s=])\s*[^\s;&|]+"
    r"|\b(?:sed\s[^;&|\n]*?-i|tee|cp|mv|rm|ln|touch|truncate|install|patch)\b"
    r"""(?>(?:'[^']*+'|"[^"]*+"|[^;&|\n])*)"""
)


def changed_since_approval(plan: Call, step: PreparedStep) -> list[str]:
    if (now := step.fingerprints) is None:
        return []  # It will fail when its turn comes, unless an earlier step puts that right.
    return sorted({name for name, _ in _stored(plan, step).items() ^ now.items()})


def accept(plan: Call, steps: Sequence[PreparedStep]) -> None:
    """Store these steps' present fingerprints as the ones that people approve."""
    for step in steps:
        if (now := step.fingerprints) is not None:
            old = _stored(plan, step)
            plan.witnesses = {name: value for name, value in plan.witnesses.items() if name not in old} | now


def accept_own_changes(plan: Call, ran: PreparedCall, remaining: Sequence[PreparedStep] | BadCall) -> None:
    """Accept the files that appeared during the step that just ran, and those that it set out to write.

    Someone may have edited any other file meanwhile, even a script that the step names.
    """
    if isinstance(remaining, BadCall) or ran.subject.risk != "write":
        return
    written = _files_written(ran)
    for step in remaining:
        now, old = step.fingerprints or {}, _stored(plan, step)
        for name in changed_since_approval(plan, step):
            if name not in old or _absolute(ran, name.partition(": ")[2]) in written:
                others = {key: value for key, value in plan.witnesses.items() if key != name}
                plan.witnesses = others | ({name: now[name]} if name in now else {})


def _stored(plan: Call, step: PreparedStep) -> dict[str, str]:
    return {
        name: value for name, value in plan.witnesses.items() if name.startswith(f"{step.planned.name}: ")
    }


def _files_written(ran: PreparedCall) -> set[str]:
    """Return the absolute paths of the files that a call says it writes."""
    targets = " ".join(_WRITES.findall(ran.subject.command or ""))
    return {_absolute(ran, path) for path in (*ran.subject.paths, *re.split(r"""[\s'"=>]+""", targets))}


def _absolute(ran: PreparedCall, path: str) -> str:
    return os.path.normpath(ran.workspace.folder / path)
