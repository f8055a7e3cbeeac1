"""`!policy`, and what then runs unasked."""

import asyncio

import pytest

from tests.fakes.model import Reply
from tests.stage import ASKS, rule, shell


async def told(s, text, user="dee", place=None):
    """Say it, and return the bot's last word."""
    if not s.app:
        await s.start()
    await s.say(text, user, place)
    await s.idle()
    return s.texts(place)[-1]


async def verdict(s, command, place=None):
    return (await told(s, f"!policy test shell {command}", "ana", place)).split()[0]


async def test_nothing_rides_along_with_an_allowed_command(slack):
    s = slack
    s.config["policy"]["rules"] = [rule("allow", f"{name} *") for name in ("ls", "echo", "grep", "head")]
    (s.work / "app.log").write_text("ERROR one\n")
    asking = [f"ls {joint} touch m" for joint in ("&&", ";", "||", "|", "&", "\n")]
    asking += ['echo "$(touch m)"', "echo `touch m`", "echo <(touch m)", "echo x > m"]
    asking += ["grep ERROR app.log | head -5 | tee m"]
    await s.start()
    for number, command in enumerate(asking):
        s.model.on(f"case {number}.", shell(command))
        place = s.chat.thread()
        await s.ask(f"case {number}.", place=place)
        await s.prompt(place)
    assert not (s.work / "m").exists()
    for command in ("grep ERROR app.log | head -5", "grep ERROR app.log 2>&1 | head -5"):
        assert "ERROR one" in await told(s, f"!sh {command}")
    assert not s.count(ASKS)


async def test_a_change_holds_in_one_channel_across_restarts_until_removed(each):
    s, other = each, each.chat.thread(2)
    assert "!policy remove 1" in await told(s, "!policy allow shell “systemctl status *”")
    await s.restart()
    assert await verdict(s, "systemctl status api") == await verdict(s, '"systemctl status"') == "allow"
    assert await verdict(s, "systemctl stop api") == await verdict(s, "systemctl status api", other) == "ask"
    assert "No policy change" in await told(s, "!policy remove 1", place=other)
    assert "Removed" in await told(s, "!policy remove 1")
    assert await verdict(s, "systemctl status api") == "ask"
    assert [entry["by"]["person"] for entry in s.audit("policy.")[1:]] == ["dee", "dee"]


async def test_the_three_modes(slack):
    s = slack
    for mode, expected in (("auto", "allow"), ("read-only", "deny"), ("ask", "ask"), ("auto", "allow")):
        await told(s, f"!policy mode {mode}")
        assert await verdict(s, "touch m") == expected
        assert (await told(s, "!policy test read_file notes")).startswith("allow")
    await told(s, "!policy reset")
    assert await verdict(s, "touch m") == "ask"


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("!policy allow shel", "No tool is called shel"),
        ('!policy allow shell "ls', "No closing quotation"),
        ('!policy allow shell ""', "empty"),
        ('!policy allow shell "ls | wc"', "cannot use"),
        ("!policy mode auto for ever", "not a duration"),
        ("!policy mode auto for 45 min or so", "not a duration"),
        ("!policy allow shell for 45", "not a duration"),
        ("!policy mode off", "not a form"),
    ],
)
async def test_a_mistyped_change_changes_nothing(slack, text, cause):
    assert cause in await told(slack, text)
    assert not slack.audit("policy.changed")


async def test_the_file_is_the_ceiling(slack):
    s, locked = slack, slack.chat.thread(2)
    s.channel["rules"] = [rule("deny", "rm *", reason="Use the trash.")]
    s.config["channels"][locked.channel] = {"locked": True}
    assert "Only an admin" in await told(s, "!policy mode auto", "ana")
    assert "locked" in await told(s, "!policy mode auto", place=locked)
    assert "config file" in await told(s, "!policy remove file-1")
    assert [entry["by"]["person"] for entry in s.audit("policy.refused")] == ["ana", "dee", "dee"]
    await told(s, "!policy allow shell")
    assert "Use the trash" in await told(s, "!sh /bin/rm x")
    await told(s, '!policy deny shell "id" for 150m')
    await told(s, "!sh id")
    assert "(2 h 30 min left), used 1 time" in await told(s, "!policy")


async def test_a_file_tightened_later_overrules_earlier_grants(slack):
    s = slack
    await told(s, "!policy mode auto")
    s.channel["self_approval"] = False
    await s.restart()
    assert await verdict(s, "touch m") == "ask"
    assert "overruled by the config file" in await told(s, "!policy")


async def test_loosening_settles_no_open_prompt_and_tightening_stops_an_approved_call(slack):
    s = slack
    await told(s, "!sh touch m", "ana")
    await told(s, "!policy mode auto")
    assert (await s.prompt()).buttons
    await told(s, '!policy deny shell "touch *"')
    assert "denies this" in await told(s, "1", "ana")
    assert not (s.work / "m").exists()


async def test_a_requester_who_has_lost_access_gets_nothing_run(slack):
    s = slack
    await told(s, "!sh touch m", "ana")
    await told(s, "!sh touch n", "ana")
    s.config["access"]["members"] = ["ben"]
    await s.restart()
    await told(s, "1")
    assert s.count("no longer a member") == 2 and not list(s.work.iterdir())


async def test_a_stale_request_asks_in_auto_unless_the_file_allows_it(each):
    s = each
    s.config["policy"] |= {"mode": "auto", "rules": [rule("allow", "touch a")]}
    await s.start()
    await s.say("!sh touch a", age=700)
    await s.say("!sh touch b", age=700)
    assert "long after it was sent" in (await s.prompt()).text
    assert [path.name for path in s.work.iterdir()] == ["a"]


async def test_without_a_sandbox_every_shell_call_is_refused(slack, monkeypatch, caplog):
    from runtime.tools.workspace import sandbox

    monkeypatch.setattr(sandbox, "probe", lambda workspace: "bwrap is not installed")
    slack.config["workspace"]["sandbox"] = "auto"
    slack.config["policy"] |= {"mode": "auto", "rules": [rule("allow")]}
    answer = await told(slack, "!sh touch m", "ana")
    assert "no sandbox works here" in answer and 'workspace.sandbox = "off"' in answer
    assert "no sandbox works here" in caplog.text and not (slack.work / "m").exists()


async def test_a_timed_change_is_listed_counted_and_announced_when_it_lapses(each):
    s = each
    await told(s, '!policy allow shell "touch *" for 1h')
    await told(s, "!sh touch a", "ana")
    listing = await told(s, "!policy", "ana")
    assert all(part in listing for part in ('allow shell "touch *"', "by Dee", "until 20", "used 1 time"))
    await told(s, "!policy mode read-only for 1s")
    await s.sees("has lapsed")
    assert await verdict(s, "touch b") == "allow"
    await told(s, "!policy mode auto for 1s")
    await s.stop()
    await asyncio.sleep(1)
    await s.start()
    await s.sees("has lapsed", count=2)
    assert await verdict(s, "rm b") == "ask" and len(s.audit("policy.lapsed")) == 2


async def test_the_third_choice_remembers_what_was_shown_and_no_more(each):
    s = each
    (s.work / "old.tmp").touch()
    assert "3 Approve" not in await told(s, "!sh ls && rm old.tmp", "ana")  # Only an admin can use it.
    assert "not one of your choices" in await told(s, "3", "ana")
    assert "Ran shell" in await told(s, "3")
    assert "shell failed" in await told(s, "!sh ls && rm old.tmp", "ben")
    assert 'exactly "ls && rm old.tmp", by Dee until' in await told(s, "!policy")
    for wider in ("rm -r data", "rm old.tmp", "ls && rm old.tmp data"):
        assert ASKS in await told(s, f"!sh {wider}", place=s.chat.thread())
    assert ASKS in await told(s, "!sh ls && rm old.tmp", place=s.chat.thread(2))


async def test_a_remembered_script_or_file_change_is_bound_to_its_content(slack):
    s = slack
    (s.work / "job.sh").write_text("echo x >> count")
    await told(s, "!sh sh job.sh")
    await told(s, "3")
    await told(s, "!sh sh job.sh")
    (s.work / "job.sh").write_text("echo other >> count")
    assert ASKS in await told(s, "!sh sh job.sh") and s.lines() == ["x", "x"]

    s.place = s.chat.thread()
    writes = [("write_file", {"path": "a", "content": content}) for content in ("one", "two")]
    s.model.on("go", Reply(calls=writes))
    await s.ask("go")
    await s.answer(await s.prompt(), 3, "dee")
    await s.prompt(count=2)
    assert (s.work / "a").read_text() == "one"


@pytest.mark.parametrize(
    "keys", [{"locked": True}, {"self_approval": False}, {"rules": [rule("ask")]}], ids=str
)
async def test_the_third_choice_is_not_offered_where_chat_may_not_loosen(slack, keys):
    slack.channel |= keys
    assert "3 Approve" not in await told(slack, "!sh touch m", "ana")
    assert "not one of your choices" in await told(slack, "3") and not list(slack.work.iterdir())


async def test_a_guarded_channel_puts_a_grant_to_its_approvers(each):
    s = each
    s.channel |= {"approvers": ["ana", "ben"], "quorum": 2}
    assert "Policy changed" in await told(s, '!policy deny shell "rm *"')
    assert 'allow shell "touch *" for 45 min' in await told(s, '!policy allow shell "touch *" for 45m')
    await told(s, "1", "ana")
    assert await verdict(s, "touch m") == "ask"
    await told(s, "1", "ben")
    await s.restart()
    assert await verdict(s, "touch m") == "allow" and s.audit("policy.changed")[-1]["approved"]
    assert s.audit("call.ok")[0]["verdict"]["effect"] == "ask"
    s.channel["mode"] = "read-only"
    await s.restart()
    assert "overruled by the config file" in await told(s, "!policy")


async def test_one_admin_cannot_lift_the_files_read_only(slack):
    s = slack
    s.channel["mode"] = "read-only"
    assert "Nobody could approve it for Dee" in await told(s, "!policy mode ask")
    s.channel["approvers"] = ["members"]
    await s.restart()
    assert ASKS in await told(s, "!policy mode ask")
    assert "your own request" in await told(s, "1")
    assert await verdict(s, "touch m") == "deny"
    await told(s, "1", "ben")
    assert ASKS in await told(s, "!sh touch m") and "3 Approve" not in s.texts()[-1]


async def test_a_script_edited_while_its_remembered_call_ran_asks_again(slack):
    s = slack
    (s.work / "job.sh").write_text("echo 'touch other' > next; mv next job.sh")
    await told(s, "!sh sh job.sh")
    await told(s, "3")
    assert ASKS in await told(s, "!sh sh job.sh")
    s.place = s.chat.thread()
    await told(s, "!sh touch made")
    await told(s, "3")
    assert "Ran shell" in await told(s, "!sh touch made")


@pytest.mark.only_on("sqlite")
async def test_policy_test_agrees_with_the_gate_after_an_unknown_outcome(slack):
    s = slack
    s.config["policy"]["mode"] = "auto"
    await told(s, "!sh touch m")
    s.query("update call set state = 'unknown'")
    why = "it was cut short last time"
    assert (await told(s, "!policy test shell touch m")).startswith(f"ask because {why}")
    assert await verdict(s, "touch n") == "allow"
    assert why in await told(s, "!sh touch m")


async def test_a_teams_preset_is_reloaded_and_a_read_is_saved_unasked_once(telegram, tmp_path):
    s, preset = telegram, tmp_path / "team.toml"
    text = 'allow = ["{0} 3"]\nrefuse = ["{0} -x"]\n[[command]]\nname = "{0}"\n'
    preset.write_text(text.format("factor"))
    s.config["policy"]["presets"] = [str(preset)]
    assert await verdict(s, "seq 3") == "ask"
    preset.write_text(text.format("seq"))
    await s.app.reload()
    await told(s, "!sh seq 3 > numbers.txt")
    assert s.lines("numbers.txt") == ["1", "2", "3"] and not s.count(ASKS)
    assert len({entry["policy_version"] for entry in s.audit("policy.loaded")}) == 2
    await s.say("!sh seq 4 > numbers.txt", "dee")
    await s.prompt()
    print(*s.texts(), sep="\n---\n")
