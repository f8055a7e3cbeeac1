"""Makes a unified diff that shows every changed line."""

import io
from collections.abc import Iterator
from difflib import SequenceMatcher

_CONTEXT = 3
# Matching lines takes quadratic time or worse. Past this many pairs, the stretch is shown as replaced.
_PAIRS = 4_000_000


def unified(before: str, after: str, old_name: str, new_name: str) -> str:
    # Only \n ends a line: splitlines() would let a form feed start what looks like a line of the diff.
    old, new = (io.StringIO(text, newline="\n").readlines() for text in (before, after))
    lines = [f"--- {old_name}\n", f"+++ {new_name}\n", *_hunks(old, new)]
    return "".join(
        line if line.endswith("\n") else f"{line}\n\\ No newline at end of file\n" for line in lines
    )


def _alike(old: list[str], new: list[str]) -> int:
    pairs = enumerate(zip(old, new, strict=False))
    return next((at for at, (a, b) in pairs if a != b), min(len(old), len(new)))


def _hunks(old: list[str], new: list[str]) -> Iterator[str]:
    start = _alike(old, new)
    end = _alike(old[start:][::-1], new[start:][::-1])
    a, b = old[start : len(old) - end], new[start : len(new) - end]
    small = len(a) * len(b) <= _PAIRS
    blocks = SequenceMatcher(None, a, b).get_matching_blocks()[:-1] if small else []
    same = [(start + i, start + j, size) for i, j, size in blocks]
    same.append((len(old) - end, len(new) - end, end))

    # Each hunk is a list of changes, as (old from, old to, new from, new to).
    hunks: list[list[tuple[int, int, int, int]]] = []
    i = j = start
    for next_i, next_j, size in same:
        if (i, j) != (next_i, next_j):
            if not hunks or i - hunks[-1][-1][1] > 2 * _CONTEXT:
                hunks.append([])
            hunks[-1].append((i, next_i, j, next_j))
        i, j = next_i + size, next_j + size

    for hunk in hunks:
        first, last = hunk[0], hunk[-1]
        lead, trail = min(_CONTEXT, first[0]), min(_CONTEXT, len(old) - last[1])
        at = first[0] - lead
        yield f"@@ -{_span(at, last[1] + trail)} +{_span(first[2] - lead, last[3] + trail)} @@\n"
        for old_from, old_to, new_from, new_to in hunk:
            yield from (f" {line}" for line in old[at:old_from])
            yield from (f"-{line}" for line in old[old_from:old_to])
            yield from (f"+{line}" for line in new[new_from:new_to])
            at = old_to
        yield from (f" {line}" for line in old[at : at + trail])


def _span(start: int, stop: int) -> str:
    return str(stop) if stop - start == 1 else f"{start + (stop > start)},{stop - start}"
