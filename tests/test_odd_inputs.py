"""sayso's own parsers neither crash on long, repetitive input nor do work out of proportion to it.

Work is counted in function calls. `benchmarks/fuzz.py` also times single calls, as of a regular expression.
"""

import random
import sys

import pytest

from runtime.conversations import attachments
from runtime.policy import syntax
from runtime.policy.contract import Subject
from runtime.policy.judge import judge
from runtime.secrets import Secrets
from runtime.settings import Parameter
from runtime.tools.actions.params import checked
from runtime.tools.process.screen import Screen
from runtime.tools.workspace.fingerprints import file_fingerprints
from tests.effort import FULL
from tests.odd_inputs import PARSERS, finding_files, many_rules, recipe, text_of, workspace_in

SIZE = 15_000
CALLS_FOR_A_CHARACTER = 150
NESTED = f"echo {'$(' * 5300}{')' * 5300}"
MALFORMED = "a=(" * 33_000
MANY = "\n".join(f"kubectl delete pod p{n}" for n in range(650))


def run_within(calls, parser, *args):
    def count(frame, event, _):
        nonlocal calls
        calls -= event in ("call", "c_call")

    sys.setprofile(count)
    try:
        result = parser(*args)
    finally:
        sys.setprofile(None)
    assert calls > 0, f"{-calls:,} calls too many"
    return result


@pytest.mark.parametrize("name", PARSERS)
def test_generated_input_takes_bounded_work(name):
    parser, pieces, _ = PARSERS[name]
    parser("a")
    chance = random.Random(name)
    # A bubble is rendered about twenty times while its end is looked for.
    allowed = SIZE * CALLS_FOR_A_CHARACTER * (4 if name in ("telegram", "slack", "wecom") else 1)
    for _ in range(5 if FULL else 2):
        run_within(allowed, parser, text_of(recipe(chance, pieces), SIZE))


@pytest.mark.parametrize("line", [NESTED, MALFORMED, MANY], ids=["nested", "malformed", "many"])
def test_an_odd_line_is_judged_to_its_end_against_many_rules(line, tmp_path):
    subject = Subject("shell", "write", command=f"{line}\nkubectl delete pod web-495")
    verdict = run_within(1_500_000, judge, subject, many_rules())
    assert (verdict.effect, [rule.id for rule in verdict.rules]) == ("deny", ["495"])
    run_within(4_000_000, finding_files, line, workspace_in(tmp_path))


def test_the_grammar_gives_up_on_a_malformed_line_but_not_on_a_long_script():
    assert syntax.parse(MALFORMED.encode()) is None
    assert not syntax.parse(b"cat <<E\n" + b"some $x text here\n" * 7000 + b"E\n").has_error


def test_a_line_that_the_grammar_gives_up_on_still_has_its_files_checked(tmp_path):
    (tmp_path / "deploy.sh").write_text("true")
    assert "deploy.sh" in file_fingerprints(f"./deploy.sh\n{MALFORMED}", workspace_in(tmp_path))


@pytest.mark.parametrize("unit", ["[> ", "![", "*a "])
def test_markup_that_is_never_closed_is_cut_quickly(unit):
    run_within(4_000_000, PARSERS["telegram"][0], unit * 2500)


def test_a_pattern_that_backtracks_refuses_the_value():
    with pytest.raises(ValueError, match="takes too long"):
        checked(Parameter(pattern="(a|aa)+"), "a" * 200 + "!")


def test_both_ends_of_a_huge_attachment_are_masked():
    line = "DB_PASSWORD=Zq81kfP0a3xY\n"
    text = attachments._excerpt(Secrets({}), f"first\n{line}" + "plain words\n" * 200_000 + f"{line}last")
    assert text.startswith("first\n") and text.endswith("last") and "left out here" in text
    assert text.count("DB_PASSWORD=[secret:") == 2


def test_cursor_moves_cannot_blow_up_a_line():
    assert len(Screen().feed("x\x1b[200C" * 5000, last=True)) < 10_000
