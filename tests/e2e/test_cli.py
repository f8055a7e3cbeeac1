"""The command line, as real processes."""

import csv
import io
import json
import os
import subprocess
import sys

import pytest

from tests.fakes.chat import until
from tests.fakes.model import Reply
from tests.stage import ASKS, rule, run_sayso, shell


async def test_chat_needs_no_config_and_its_prompts_outlast_it(tmp_path, monkeypatch):
    monkeypatch.setenv("HOME", str(tmp_path))
    script = (
        "hello\n!sh echo $((6 * 7))\n1\n!sh `printf '\\033[2J'`\n1\n!whoami\n!nope\n!sh echo $((7 * 8))\n"
    )
    code, out, err = await run_sayso("chat", stdin=script, cwd=tmp_path)
    assert code == 0 and "SAYSO_MODEL" in out and "    42" in out and "an admin" in out
    assert (
        "\x1b" not in out and "no command !nope" in out and out.count(ASKS) == 3 and "56" not in out.split()
    )
    assert f"State: {tmp_path}" in err
    _, out, _ = await run_sayso("chat", stdin="1\n", cwd=tmp_path)
    assert out.startswith(ASKS) and "    56" in out

    await run_sayso("chat", stdin="!sh echo $((2 * 50))\n", cwd=tmp_path)
    _, out, _ = await run_sayso("chat", stdin="!sh echo $((2 * 100))\n1\n", cwd=tmp_path)
    assert "    200" in out and "    100" not in out and "Cancelled" in out


async def test_chat_talks_to_the_model(slack):
    slack.model.on("go", shell("true", "On it."), Reply("All **done**."))
    code, out, _ = await slack.cli("chat", stdin="go\n2\n")
    assert code == 0 and out.index("On it.") < out.index(ASKS) < out.index("Denied by") < out.index(
        "All **done**"
    )


async def test_policy_test_sees_the_file_and_changes_made_in_chat(slack):
    s = slack
    s.channel["rules"] = [rule("deny", "rm *", reason="Use the trash.")]
    here = ("policy", "test", "--channel", s.place.channel.lower(), "shell")
    assert (await s.cli(*here, "sudo /bin/rm -r x"))[1].startswith("deny because rule file-1")
    assert not (s.folder / "sayso.db").exists()
    await s.start()
    await s.say('!policy allow shell "ls *"', "dee")
    await s.idle()
    assert (await s.cli(*here, "ls -l"))[1].split()[0] == "allow"
    assert (await s.cli("policy", "test", "shell", "ls -l"))[1].split()[0] == "ask"


def with_wrong_tokens(s):
    """With one right token, the bot would serve that platform."""
    s.config["slack"]["bot_token"], s.config["telegram"]["token"] = "xoxb-wrong-token", "1:wrong-token"


def with_only_a_wrong_telegram_token(s):
    del s.config["slack"]
    s.config["channels"], s.config["telegram"]["token"] = {}, "1:wrong-token"


@pytest.mark.parametrize(
    ("change", "names"),
    [
        (lambda s: s.channel.update(aprovers=["ana"]), "aprovers"),
        (lambda s: s.config["slack"].update(bot_token="${NO_SUCH}"), "NO_SUCH"),
        (with_wrong_tokens, "slack.bot_token"),
        (with_only_a_wrong_telegram_token, "telegram.token"),
    ],
    ids=["typo", "variable", "both-tokens", "telegram-token"],
)
async def test_bad_config_stops_start_up_with_the_file_and_the_key(both, change, names):
    change(both)
    code, _, err = await both.cli("run")
    assert code == 2 and "config.toml" in err and names in err
    assert "Traceback" not in err and "wrong-token" not in err
    for chat in both.chats:
        chat.violations.clear()  # the fakes note a wrong token


async def test_the_export_filters_verifies_and_is_safe_in_a_spreadsheet(slack, tmp_path):
    s, other = slack, slack.chat.thread(2)
    s.config["policy"]["mode"] = "auto"
    await s.start()
    await s.say("!sh echo '=1+1'")
    await s.say("!sh echo é", "ben", other)
    await s.idle()

    async def export(*flags):
        return (await s.cli("audit", "export", *flags))[1]

    today = s.audit()[0]["at"][:10]
    mine = await export(
        "--person", "ben", "--channel", other.channel, "--since", today, "--until", "2999-01-01"
    )
    assert [json.loads(line).get("to") for line in mine.splitlines()] == [
        None,
        "proposed",
        "cleared",
        "started",
        "ok",
    ]
    code, out, err = await s.cli("audit", "export", "--until", "2020-01-01")
    assert (code, out, "nothing matches" in err) == (0, "", True)
    code, _, err = await s.cli("audit", "export", "--since", "2021-01-01", "--until", "2020-01-01")
    assert (code, "later than --until" in err) == (2, True)
    rows = list(csv.DictReader(io.StringIO((await export("--format", "csv")).removeprefix("\ufeff"))))
    assert len(rows) == len(s.audit()) and {"'=1+1\n", "é\n"} <= {row["result"] for row in rows}

    (tmp_path / "part").write_text(mine, encoding="utf-8-sig", newline="\r\n")
    code, out, _ = await run_sayso("audit", "verify", tmp_path / "part")
    assert code == 3 and out.startswith("FILTERED") and '"person": "ben"' in out and "cannot show" in out
    (empty := tmp_path / "empty").touch()
    for flags, expected in [
        ([], (3, "EMPTY")),
        (["--partial"], (3, "EMPTY")),
        (["--head", "a" * 64], (1, "FAILED")),
        (["--head", "a"], (2, "")),
    ]:
        code, out, _ = await run_sayso("audit", "verify", empty, *flags)
        assert (code, out.partition(":")[0]) == expected
    whole = (await export()).splitlines(keepends=True)
    for text, says in [
        ("".join(whole[:1] + whole[2:]), "2 is missing"),
        (mine.replace("echo", "ls"), "changed"),
    ]:
        (tmp_path / "altered").write_text(text)
        code, out, _ = await run_sayso("audit", "verify", tmp_path / "altered")
        assert code == 1 and says in out
    assert (await run_sayso("audit", "verify", tmp_path / "part", "--partial"))[0] == 0


def test_help_imports_no_sdk():
    found = subprocess.run([sys.executable, "-X", "importtime", "-m", "bot", "--help"], capture_output=True)
    assert b"chat" in found.stdout and not any(name in found.stderr for name in (b"pydantic", b"sqlalchemy"))


@pytest.mark.timeout(900)
@pytest.mark.skipif(
    not os.environ.get("SAYSO_TEST_MODEL"), reason="opt-in: set SAYSO_TEST_MODEL to a real model"
)
async def test_a_real_model_streams_and_its_call_runs_once_approved(telegram):
    s = telegram
    s.place = s.chat.direct("ana")
    names = {"name": "SAYSO_TEST_MODEL", "base_url": "SAYSO_TEST_BASE_URL", "api_key": "SAYSO_TEST_API_KEY"}
    s.config["model"] = {key: os.environ[name] for key, name in names.items() if name in os.environ}
    s.config["model"] |= {"timeout": "5m", "max_tokens": 300}
    await s.start()
    await s.say("Run this shell command: touch done.txt")
    prompt = await s.sees(ASKS, timeout=400)
    # Approve nothing but what was asked for, whatever the model made of it.
    assert [text.strip() for _, text in prompt.code] == ["touch done.txt"] and not list(s.work.iterdir())
    await s.say("1")
    await until(lambda: s.query("select 1 from turn where ended_at is not null"), 400)
    await s.idle()
    print(*(post.versions for post in s.chat.posts), f"{len(s.chat.drafts)} drafts", sep="\n")
    assert s.chat.drafts
    assert (s.work / "done.txt").exists() and len(s.audit("call.started")) == 1
    assert s.query("select ending from turn") == [("",)] and "Ran shell" not in s.texts()[-1]
    assert s.query("select 1 from spend where output_tokens > 0")
