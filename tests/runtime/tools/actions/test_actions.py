import asyncio
import io
import json
import os
import shlex
import tarfile
from types import SimpleNamespace

import pytest
from hypothesis import given
from hypothesis import strategies as st

from runtime.secrets import Secrets
from runtime.settings import ActionSettings
from runtime.tools.actions.argv import fill
from runtime.tools.actions.tool import DEFINITION, action_tools
from runtime.tools.arguments import from_text
from runtime.tools.contract import Action, BadCall

PARAMS = {
    "service": {"choices": ["api", "web"]},
    "count": {"type": "integer", "default": 2},
    "tag": {"pattern": "v[0-9]+", "default": "v1"},
    "share": {"type": "number", "default": 0.5},
    "force": {"type": "boolean", "default": False},
}


@pytest.fixture
def action(bench):
    def action(command=("true",), secret=bench.secret, **keys):
        settings = ActionSettings.model_validate({"command": list(command)} | keys)
        return action_tools({"deploy": settings}, bench.home, Secrets({"token": secret}))[0]

    return action


@pytest.fixture
def run(bench):
    return lambda tool, **args: tool.run(tool.parse(json.dumps(args)), bench.workspace, "c1", bench.live)


def test_rules_see_defaults_and_one_spelling_of_each_value(action, bench):
    tool = action(params=PARAMS)
    defaults = {"count": "2", "tag": "v1", "share": "0.5", "force": "false"}
    assert isinstance(tool, Action)
    assert tool.spec.schema["required"] == ["service"]
    assert tool.subject({}, bench.workspace).pairs == defaults
    args = tool.parse(json.dumps(from_text(tool, "service='api' count=03 share=1.0 force=True")))
    typed = {"service": "api", "count": "3", "share": "1", "force": "true"}
    assert tool.subject(args, bench.workspace).pairs == defaults | typed
    with pytest.raises(BadCall, match="Unknown argument 'servce'"):
        tool.subject({"servce": "api"}, bench.workspace)


@pytest.mark.parametrize(
    ("args", "said"),
    [
        ({"service": None}, "'service' is missing"),
        ({"service": "db"}, "one of api, web"),
        ({"count": "3"}, "whole number, written without quotes"),
        ({"count": True}, "whole number"),
        ({"count": -9}, "as a flag"),
        ({"tag": "v1\n"}, "pattern"),
        ({"tag": "v1\0"}, "NUL"),
        ({"share": float("nan")}, "finite"),
        ({"force": 1}, "true or false"),
        ({"other": 1}, "Unknown argument"),
    ],
)
def test_a_bad_value_is_refused_before_anything_runs(action, args, said):
    with pytest.raises(BadCall, match=said):
        action(params=PARAMS, verify=["echo", "{count}"]).parse(json.dumps({"service": "api"} | args))


@pytest.mark.parametrize(
    ("text", "said"), [("api", "no key"), ("=1", "no key"), ("a=1 a=2", "twice"), ("a='b", "not closed")]
)
def test_badly_typed_pairs_are_refused(action, text, said):
    with pytest.raises(BadCall, match=said):
        from_text(action(), text)


def test_typed_text_follows_the_tools_schema(bench):
    types = {"a": {"type": "array"}, "n": {"anyOf": [{"type": "integer"}, {"type": "null"}]}}
    tool = SimpleNamespace(
        main="", spec=SimpleNamespace(schema={"properties": types | {"s": {"type": "string"}}})
    )
    assert from_text(tool, """a='[1, "b"]' n=4 s=007 x=a=#""") == {
        "a": [1, "b"],
        "n": 4,
        "s": "007",
        "x": "a=#",
    }
    assert from_text(bench.tools["shell"], "echo 'a=b") == {"command": "echo 'a=b"}


def test_a_main_argument_may_be_typed_with_its_key_or_without(bench):
    read, shell = bench.tools["read_file"], bench.tools["shell"]
    assert from_text(read, "path=.env") == from_text(read, ".env") == {"path": ".env"}
    assert from_text(read, 'path="a b"') == from_text(read, "a b") == {"path": "a b"}
    assert from_text(read, "year=2026/a.csv") == {"path": "year=2026/a.csv"}
    with pytest.raises(BadCall, match="no key"):
        from_text(read, "path=a b")
    assert from_text(shell, "command='ls -l'") == {"command": "ls -l"}
    for line in ("command=ls; echo $command", "command=a ./run", "timeout=5 ./check"):
        assert from_text(shell, line) == {"command": line}


@given(st.text("-{}ab $;'\n\\1"), st.text("-{}ab "))
def test_a_value_is_one_argument_and_never_a_flag(a, b):
    words, values = ["echo", "{a}{b}", "--x={b}"], {"a": a, "b": b}
    if (a + b).startswith("-"):
        with pytest.raises(BadCall, match="flag"):
            fill(words, values)
    else:
        assert fill(words, values) == ["echo", a + b, f"--x={b}"]


def test_other_programs_braces_are_kept():
    kept = ["{}", "{range .items[*]}{.a}{end}", "{{if .A}}{{.B}}{{else}}{{end}}", "%{http_code}", "${n}"]
    assert fill([*kept, "{{n}}", '{"a":{"b":{n}}}'], {"n": "3"}) == [*kept, "{n}", '{"a":{"b":3}}']


def test_only_plain_words_go_to_a_remote_shell():
    assert fill(["ssh", "web", "restart", "{a}"], {"a": "api-1"})[-1] == "api-1"
    with pytest.raises(BadCall, match="through ssh"):
        fill(["ssh", "web", "restart", "{a}"], {"a": "api; date"})


async def test_it_runs_what_the_prompt_showed(action, run, bench):
    tool, note = action(["printf", "[%s]", "{note}"], params={"note": {}}), "a b; $(touch x) {note} *"
    shown = (await tool.preview({"note": note}, bench.workspace)).text
    assert shlex.split(shown) == ["printf", "[%s]", note]
    assert (await run(tool, note=note)).text == "".join(bench.live.shown) == f"[{note}]"


async def test_it_runs_from_home_with_only_its_own_variables(action, run, bench, monkeypatch):
    monkeypatch.setenv("BOT_ONLY", "x")
    script = ["sh", "-c", 'echo "$PWD $HOME $SAYSO_CALL_ID $KEY ${BOT_ONLY-unset}"']
    tool = action(script, verify=script, env={"KEY": bench.secret})
    expected = f"{bench.home} {os.path.expanduser('~')} c1 [secret] unset\n"
    assert (await run(tool)).text == "".join(bench.live.shown) == expected
    assert (await tool.verify({}, bench.workspace, "c1")).text == expected


async def test_only_a_rehearsal_runs_the_preview_command(action, bench):
    tool = action(preview=["sh", "-c", f"touch ran; echo {bench.secret}; seq 9999; exit 1"])
    await tool.preview({}, bench.workspace)
    assert not (bench.home / "ran").exists()
    text = await tool.dry_run({}, bench.workspace, "c1")
    assert text.startswith("[secret]\n1\n")
    assert "9999\n[The preview failed: exit 1" in text
    assert len(text) < 6500
    assert await action().dry_run({}, bench.workspace, "c1") == ""


@pytest.mark.parametrize(
    ("check", "ok", "unknown"), [("true", True, False), ("false", False, False), ("./gone", False, True)]
)
async def test_a_check_that_cannot_run_is_no_evidence(action, bench, check, ok, unknown):
    result = await action(verify=[check]).verify({}, bench.workspace, "c1")
    assert (result.ok, result.unknown) == (ok, unknown)
    assert await action().verify({}, bench.workspace, "c1") is None


async def test_a_write_that_times_out_may_have_taken_effect(action, run):
    results = await asyncio.gather(
        *(run(action(["sleep", "30"], timeout="1s", risk=r)) for r in ("write", "read"))
    )
    assert [(r.note, r.unknown) for r in results] == [
        ("timed out after 1 s", True),
        ("timed out after 1 s", False),
    ]


async def test_an_approval_rests_on_the_definition_and_the_named_files(action, bench):
    names = ("deploy.sh", "check.sh", "values.yaml", "app.log")
    files = [*(bench.home / name for name in names), bench.put("manifests/a.yaml")]
    for file in files:
        file.write_text("one")

    async def witnesses(token=bench.secret, region="eu"):
        tool = action(
            [
                "./deploy.sh",
                "--file=values.yaml",
                "app.log",
                "sayso.db",
                str(bench.folder / "manifests"),
                token,
            ],
            secret=token,
            verify=["sh", "-c", "sh check.sh"],
            env={"API_TOKEN": token[:5], "OTHER": token, "REGION": region},
        )
        return (await tool.preview({}, bench.workspace)).witnesses

    first = await witnesses()
    assert await witnesses(token="rotated-token-value") == first
    assert (await witnesses(region="us"))[DEFINITION] != first[DEFINITION]
    for file in (*files, bench.home / "sayso.db"):
        file.write_text("two")
    changed = {name for name, digest in (await witnesses()).items() if first[name] != digest}
    assert changed == {*names[:3], str(files[-1])}


async def test_shell_streams_and_names_its_saved_output(bench):
    assert (await bench.sh("true")).whole is None
    result = await bench.sh(f"seq 9999; printf {bench.secret}")
    assert result.whole.read_text() == "".join(bench.live.shown)
    assert result.whole.read_text().endswith("9999\n[secret]")


async def test_a_sent_file_keeps_every_byte_but_the_secrets(bench):
    noise = bytes(range(256))
    bench.put("out/dump.bin", noise + bench.secret.encode() + noise)
    result = await bench.run("send_file", path="out/dump.bin")
    assert result.upload == ("dump.bin", noise + b"*" * len(bench.secret) + noise)

    files = [bench.put("app.conf", "password: swördfish\nport: 1\n"), bench.put("notes", "whole\n")]
    with tarfile.open(bench.folder / "all.tar", "w") as archive:
        for path in files:
            archive.add(path, path.name)
    with tarfile.open(fileobj=io.BytesIO((await bench.run("send_file", path="all.tar")).upload[1])) as sent:
        assert [sent.extractfile(each).read() for each in sent] == [
            b"password: **********\nport: 1\n",
            b"whole\n",
        ]


@pytest.mark.parametrize(
    ("path", "said"),
    [("empty", "is empty"), ("big", "file_mb"), (".", "folder"), ("../../config.toml", "outside")],
)
async def test_a_file_that_cannot_be_sent_is_refused_with_the_cause(make, path, said):
    bench = make(limits={"file_mb": 0.001})
    bench.put("empty")
    bench.put("big", "x" * 2000)
    with pytest.raises(BadCall, match=said):
        await bench.preview("send_file", path=path)
    result = await bench.run("send_file", path=path)
    assert (result.ok, result.upload) == (False, None)


def test_no_channel_runs_programs_from_a_folder_that_another_can_write(make, home):
    channels = {"slack:C2": {"workspace": {"write": [home / "bin"]}}}
    assert make(channels=channels, environ={"PATH": f"{home}/bin:/bin"}).workspace.env["PATH"] == "/bin"


async def test_an_action_has_its_own_time_to_clean_up_after_a_timeout(action, make):
    bench = make(stop_grace="0.01s")
    script = ["sh", "-c", "trap 'sleep 0.3; echo released; exit 1' TERM; sleep 30 & wait"]
    patient, hasty = action(script, timeout="1s", stop_grace="1m"), action(script, timeout="1s")
    results = await asyncio.gather(
        *(each.run({}, bench.workspace, "c1", bench.live) for each in (patient, hasty))
    )
    assert [("released" in result.text, result.timed_out) for result in results] == [
        (True, True),
        (False, True),
    ]
