import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from runtime.audit import chain


def log(count, who="ana"):
    lines, prev = [], chain.GENESIS
    for seq in range(1, count + 1):
        entry = {"seq": seq, "prev": prev, "who": who, "text": "é\u2028"}
        prev = entry["hash"] = chain.entry_hash(entry)
        lines.append(chain.canonical(entry))
    return lines


LINES = log(8)
HEAD = json.loads(LINES[-1])["hash"]


def test_respacing_and_line_ends_change_nothing():
    saved = [json.dumps(json.loads(line), ensure_ascii=False) + "\r\n" for line in LINES] + ["\r\n"]
    assert chain.verify(saved, HEAD) == chain.Verified(8, 8, HEAD)


@given(st.integers(0, 7), st.integers(0, len(LINES[0]) - 1), st.sampled_from('x7"}'))
def test_any_changed_character_is_caught_on_its_line(number, at, char):
    lines = list(LINES)
    lines[number] = lines[number][:at] + char + lines[number][at + 1 :]
    if lines != LINES:
        with pytest.raises(chain.Broken, match=f"line {number + 1}"):
            chain.verify(lines)


@pytest.mark.parametrize(
    ("lines", "says"),
    [
        (LINES[1:], "entry 1 is missing"),
        (LINES[:3] + LINES[4:], "entry 4 is missing"),
        ([*LINES[:3], LINES[4], LINES[3], *LINES[5:]], "entry 4 is missing or moved"),
        (LINES[:3] + LINES[2:], "entry 3 .* repeated"),
        (LINES[:3] + log(8, "ben")[3:], "entry 4 .* does not follow"),
        ([LINES[0].replace("{", '{"who":"ben",')], "repeated"),
        (["[]"], "lacks seq"),
        ([], "no entries"),
    ],
)
def test_the_first_bad_entry_is_named(lines, says):
    with pytest.raises(chain.Broken, match=says):
        chain.verify(lines)


@pytest.mark.parametrize("lines", [LINES[:-1], log(8, "ben")], ids=["cut", "rebuilt"])
def test_only_a_head_catches_a_cut_or_rebuilt_chain(lines):
    chain.verify(lines)
    with pytest.raises(chain.Broken, match="cut or rebuilt"):
        chain.verify(lines, HEAD)


def test_a_filtered_log_still_shows_a_changed_entry():
    assert chain.verify(LINES[1::2], partial=True).entries == 4
    with pytest.raises(chain.Broken, match="changed"):
        chain.verify([LINES[3].replace("ana", "ben")], partial=True)


def test_a_head_vouches_for_nothing_across_a_gap():
    with pytest.raises(chain.Broken, match="entry 3 is missing"):
        chain.verify(log(2, "ben") + LINES[3:], HEAD, partial=True)
