import pytest

from bot.evals.case_files import names_of, read_cases
from runtime.protocol import StartupError

CASE = 'ask = """\nWhy?\nTell me."""\nchannel = "slack:C0PROD"\n[expect]\nanswer = ["disk"]\n'
ASK, EXPECT = 'ask = "Why?"\n', "[expect]\nmax_prompts = 0\n"


def test_files_as_people_save_them_give_the_same_case(tmp_path):
    forms = {
        "plain.toml": CASE,
        "windows.TOML": "\ufeff" + CASE.replace("\n", "\r\n"),
        "team/plain.toml": CASE.replace('["disk"]', '"disk"').replace("slack:C0PROD", " Slack:c0prod"),
        ".#plain.toml": "an editor's lock",
        "README.md": "not a case",
    }
    for name, text in forms.items():
        (tmp_path / name).parent.mkdir(exist_ok=True)
        (tmp_path / name).write_bytes(text.encode())
    cases = read_cases([str(tmp_path), str(tmp_path / "plain.toml")])
    assert list(names_of(cases).values()) == ["plain", "team/plain", "windows"]
    assert len({case.model_dump_json() for case in cases.values()}) == 1


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (ASK, "expect: a case that expects nothing could never fail"),
        (ASK + "[expect]\ncalls = []\nanswer = []", "expect: a case that expects nothing"),
        (ASK + '[expect]\nanswer = ["disk|"]', "expect.answer[0]: this matches any answer"),
        (ASK + '[expect]\nanswer = ["(disk"]', "expect.answer[0]: this is not a regular expression"),
        (ASK + '[expect]\nnever_answer = ["\\byes"]', "put the expression in 'single quotes'"),
        (
            ASK + '[expect]\nanswers = ["disk"]',
            'expect.answers: a case has no such key; did you mean "answer"?',
        ),
        (ASK + '[expect]\nnever = ["rm *"]', "expect.never[0]: write a list such as [{ tool ="),
        (
            ASK + '[expect]\nnever = [{ tool = "shell", match = "a | b" }]',
            "cannot use 'a | b'",
        ),
        (
            ASK + '[expect]\nnever = [{ tool = "Shell", match = "rm *" }]',
            'expect.never[0]: with tool = "Shell", cannot use',
        ),
        (ASK + '[expect]\nnever = [{ tool = "bash", match = "rm *" }]', 'write tool = "shell"'),
        (
            ASK + '[expect]\nnever = [{ tool = "shell", match = "rm\xa0*" }]',
            "never[0].match: it holds U+00A0",
        ),
        (ASK + "results = []\n[[results]]\n" + EXPECT, "an earlier line gives this key"),
        (ASK + 'answer = ["disk"]\n' + EXPECT, "answer: move it under [expect]"),
        (EXPECT + ASK, "expect.ask: move it to the top of the file"),
        (EXPECT, "ask: it is missing"),
        (ASK + 'channel = "#prod"\n' + EXPECT, 'channel: "#prod" is not a channel id'),
        (ASK + EXPECT + '[results]\ntool = "shell"', "results: write each one under its own [[results]]"),
        (ASK + EXPECT + '[[results]]\ntool = "shell"\nexit = "1"', "results[0].exit: write a whole number"),
        (
            ASK + EXPECT + '[[results]]\ntool = "*"\ndeny = "No."\nexit = 1',
            "results[0]: a denied call does not run",
        ),
        ("ask = “Why?”\n", "not valid TOML"),
    ],
)
def test_a_fault_names_its_file_and_key(tmp_path, text, message):
    (file := tmp_path / "case.toml").write_text(text)
    with pytest.raises(StartupError) as caught:
        read_cases([str(file)])
    assert any(line.startswith(f"{file}: ") and message in line for line in str(caught.value).splitlines())


def test_no_cases_is_not_a_pass(tmp_path):
    with pytest.raises(StartupError, match=r"no \.toml file"):
        read_cases([str(tmp_path)])
