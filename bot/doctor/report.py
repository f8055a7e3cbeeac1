"""Prints the doctor's findings, one section at a time."""

import shutil
import sys
import textwrap
from collections import Counter
from collections.abc import Sequence

from runtime.protocol import Finding
from runtime.secrets import Secrets
from runtime.util.text import counted

_INDENT = " " * len("  warning  ")
_WIDEST = 100


def listed(names: Sequence[str]) -> str:
    return " and ".join(filter(None, [", ".join(names[:-1]), *names[-1:]]))


class Report:
    def __init__(self) -> None:
        self.secrets = Secrets({})
        self.counts: Counter[str] = Counter()

    def layer(self, title: str, findings: Sequence[Finding]) -> None:
        print(title)
        for finding in dict.fromkeys(findings):
            self.counts[finding.level] += 1
            self._line(f"  {finding.level}".ljust(len(_INDENT)), finding.text)
            if finding.fix:
                self._line(f"{_INDENT}Fix: ", finding.fix)
        print(flush=True)

    def sum_up(self) -> None:
        faults, warnings = self.counts["fault"], self.counts["warning"]
        found = counted(faults, "fault") if faults else "No faults"
        print(f"{found}, {counted(warnings, 'warning')}." if warnings else f"{found}.")

    def _line(self, start: str, text: str) -> None:
        # Servers wrote some of this text, so control characters are removed.
        text = "".join(c if c.isprintable() else " " for c in self.secrets.mask(text))
        # In a pipe, each finding stays on one line, for grep.
        width = min(shutil.get_terminal_size().columns, _WIDEST) if sys.stdout.isatty() else sys.maxsize
        parts = textwrap.wrap(
            text, max(width - len(start), 20), break_long_words=False, break_on_hyphens=False
        )
        print(start + f"\n{' ' * len(start)}".join(parts))
