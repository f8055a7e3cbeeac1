"""Real bash runs generated lines, with only recording stubs on its PATH."""

import os
import shutil
import subprocess
import tempfile
from pathlib import Path

import pytest
from hypothesis import assume, given, settings
from hypothesis import strategies as st

from runtime.policy import shell
from runtime.policy.contract import Policy, Rule, Subject
from runtime.policy.judge import judge

BASH = shutil.which("bash")
EXAMPLES = int(os.environ.get("SAYSO_TEST_EXAMPLES", "250"))
STUB = '#!/bin/sh\nprintf \'%s\\0\' "${0##*/}" "$@" > "$RECORDS/$$"\n'

pytestmark = pytest.mark.skipif(not BASH, reason="needs bash")

# The only absolute path is /dev/null, and no piece can name a parent folder.
TAME = [
    " a",
    " -l",
    " 'a b'",
    ' "a"',
    " ''",
    "a",
    " no",
    "\\ ",
    "\\;",
    " '$(no)'",
    ' "a$"',
    ' "\\"\\a"',
    " é",
]
TAME += ["; ok", " && ok", " | ok", "\nok", " & ok", " 2>&1", " >/dev/null ", " 2>/dev/null ", " {}", " a~"]
WILD = [
    *" \t\n\r\v\xa0'\"\\`$#;&|(){}[]<>*?~!=,:-12",
    "\\\n",
    "\n\\\n",
    "no",
    "ok",
    "{a,b}",
    "{1..2}",
    " {a}",
]
WILD += ["$(no)", "`no`", "<(no)", "${x:-`no`}", " <<E\n`no`\nE\n", " <<'E'\nno\nE\n", " <<E", "\nE\n", "<<<"]
WILD += [
    "$'a'",
    '$"a"',
    "$x",
    " > f",
    " x=",
    "; no",
    "\nno",
    " # ",
    ">/dev/null ",
    ">&2",
    "|&",
    " == ",
    " =~ ",
]
WILD += ["; (ok)", "; { ok; }", "; if ok; then ok; fi", "; ! ", "; time ", "; command ", "; [ a ]", "n\\o"]
WILD += ["; [ a ", " ]", " || ", " && ", "; [[ a ", " ]]", "; LANG=", "; f() { ", "; }", " <<-E", "\n\tE\n"]
PIECES = st.sampled_from(TAME) | st.sampled_from(TAME + WILD)
LINES = st.lists(PIECES, min_size=1, max_size=8).map(lambda pieces: "ok " + "".join(pieces))


@pytest.fixture(scope="module")
def stubs(tmp_path_factory):
    folder = tmp_path_factory.mktemp("stubs")
    for name in ("ok", "no"):
        (folder / name).write_text(STUB)
        (folder / name).chmod(0o755)
    return folder


def run(line, stubs):
    """What ran, what changed in the working folder, and bash's complaints."""
    with tempfile.TemporaryDirectory() as work, tempfile.TemporaryDirectory() as records:
        bait = Path(work, "a")  # for wildcards to find
        bait.write_text("bait")
        env = {"PATH": str(stubs), "RECORDS": records, "HOME": work}
        command = [BASH, "--norc", "-c", "trap wait EXIT\n" + line]
        done = subprocess.run(command, cwd=work, env=env, stdin=subprocess.DEVNULL, capture_output=True)
        ran = [file.read_bytes().decode().split("\0")[:-1] for file in Path(records).iterdir()]
        changed = [file.name for file in Path(work).iterdir() if file.read_text() != "bait"]
    return sorted(ran), changed, done.stderr


def allowed(line, mode, effect, match):
    policy = Policy(mode, (Rule(id="r", effect=effect, tool="shell", match=match),))
    return judge(Subject("shell", "write", line), policy).effect == "allow"


def test_the_stubs_record_what_the_grammar_misses(stubs):
    for line in ("ok <<E\n`no`\nE", "ok ${x:-`no`}", "ok\n\\\nno", "ok ==\nno", "ok \\ #; no"):
        assert [words[0] for words in run(line, stubs)[0]] == ["no", "ok"]
        assert not allowed(line, "ask", "allow", "ok *")
        assert not allowed(line, "auto", "deny", "no *")
    assert run("ok 'b c' * > f", stubs)[:2] == ([["ok", "b c", "a"]], ["f"])


@settings(max_examples=EXAMPLES)
@given(LINES)
def test_an_allowed_line_runs_just_the_words_that_were_matched(stubs, line):
    assume(allowed(line, "ask", "allow", "ok *"))
    seen = sorted([word.text for word in command] for command in shell.plain(line))
    ran, changed, complaints = run(line, stubs)
    assert {words[0] for words in ran} == {"ok"}
    assert (changed, complaints) == ([], b"")
    if "||" in line:  # the stubs succeed, so its right side is skipped
        assert all(words in seen for words in ran)
    else:
        assert ran == seen


@settings(max_examples=EXAMPLES)
@given(st.lists(st.sampled_from(TAME + WILD), max_size=4), st.lists(st.sampled_from(WILD), max_size=3))
def test_auto_mode_never_lets_a_denied_program_run(stubs, before, after):
    line = "".join(["ok ", *before, "no", *after])
    assume(allowed(line, "auto", "deny", "no *"))
    assert "no" not in [words[0] for words in run(line, stubs)[0] if words]


OUTPUTS = [
    " > f",
    " >>g",
    " 2> 'h i'",
    " &>f",
    ">g",
    "2>f",
    " >#f",
    " >| f",
    " >&f",
    " 3>f",
    " >f>g",
    " > a*",
]


@settings(max_examples=EXAMPLES)
@given(st.lists(st.sampled_from(OUTPUTS) | PIECES, min_size=1, max_size=4))
def test_a_line_writes_only_the_files_that_were_found_in_it(stubs, pieces):
    line = "ok a" + "".join(pieces)
    assume(found := shell.plain_with_outputs(line))
    assume(all(word.literal for command in found[0] for word in command))
    assume(all(command[0].text == "ok" for command in found[0]))
    ran, changed, _ = run(line, stubs)
    assert set(changed) <= set(found[1])
    assert all(words in [[word.text for word in command] for command in found[0]] for words in ran)
