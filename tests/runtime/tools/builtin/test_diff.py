import re

from hypothesis import given
from hypothesis import strategies as st

from runtime.tools.builtin.diff import unified

LINES = st.lists(st.sampled_from(["a\n", "a\n", "b\n", "c\r\n", "\n", "\f", "+d", "@@\n"]), max_size=40)


def apply(before, diff):
    old, new, at = re.findall(r".*\n|.+", before), [], 0
    body = diff.split("\n", 2)[2]
    for header, lines in re.findall(r"^@@ (.*) @@\n((?:[-+ \\].*\n)*)", body, re.M):
        rows = re.findall(r"^([-+ ])(.*\n)(\\.*\n)?", lines, re.M)
        spans = [(int(a), int(b or 1)) for a, b in re.findall(r"(\d+),?(\d*)", header)]
        (old_start, old_count), (new_start, new_count) = spans
        new += old[at : old_start - bool(old_count)]
        at = old_start - bool(old_count)
        assert len(new) == new_start - bool(new_count)
        sides = [
            [text[:-1] if bare else text for sign, text, bare in rows if sign != other] for other in "+-"
        ]
        assert sides[0] == old[at : at + old_count] and len(sides[1]) == new_count
        new += sides[1]
        at += old_count
    return "".join(new + old[at:])


@given(LINES.map("".join), LINES.map("".join))
def test_applying_the_diff_gives_the_new_text(before, after):
    assert apply(before, unified(before, after, "f", "f")) == after


def test_a_small_edit_of_a_large_file_is_a_small_diff():
    before = "".join(f"{n}\n" for n in range(50_000))
    diff = unified(before, before.replace("\n25000\n", "\nx\n"), "f", "f")
    assert diff.splitlines()[2:] == [
        "@@ -24998,7 +24998,7 @@",
        *(" 24997", " 24998", " 24999", "-25000", "+x", " 25001", " 25002", " 25003"),
    ]


def test_a_rewrite_too_large_to_match_is_still_whole():
    before, after = ("".join(f"{n * step}\n" for n in range(3000)) for step in (2, 3))
    assert apply(before, unified(before, after, "f", "f")) == after
