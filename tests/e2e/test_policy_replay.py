"""`sayso policy replay` and `sayso policy suggest`, on the records of a bot that is still running."""

import copy
import json
import tomllib

import pytest
import tomli_w

from bot.config import load_config
from runtime.approvals.grants import Change
from runtime.maintenance import channel_moves
from runtime.records import postmortem
from runtime.records.replay import replay
from runtime.store.reading import as_it_is
from tests.fakes.model import Reply
from tests.stage import ASKS, code_of, rule, run_sayso, shell

TOKEN = "ghp_" + "a1B2c3D4e5F6g7H8i9J0k1L2m3N4o5P6q7R8"


async def decide(s, text, number, user="ana"):
    count = s.count(ASKS) + 1
    await s.ask(text)
    await s.answer(await s.prompt(count=count), number, user)
    await s.idle()


async def test_replay_lists_what_would_change_and_fails_on_a_denied_call(slack, tmp_path):
    s = slack
    s.config["actions"] = {"deploy": {"command": ["true"]}}
    steps = [{"tool": "shell", "args": {"command": command}} for command in ("touch p", "rm p")]
    s.model.on("tidy", Reply(calls=[("plan", {"title": "Tidy up", "steps": steps})]), Reply("Fine."))
    s.model.on("broken", Reply(calls=[("nonesuch", {})]), Reply("Fine."))
    s.model.on("peek", shell("cat .env"), Reply("Fine."))
    (s.work / ".env").write_text("A=b")
    await s.start()
    await decide(s, "!sh touch a", 3, "dee")
    await s.ask("!sh touch a")  # The remembered approval allows it.
    await s.idle()
    await decide(s, f"!sh echo {TOKEN}", 2)
    await decide(s, "!run deploy", 2)
    await decide(s, "tidy", 2)
    await decide(s, "peek", 2)
    await s.ask("broken")
    await s.sees("Fine.", count=3)
    await s.time_passes(days=31)
    await s.app.runtime.housekeeper.tidy()
    assert not s.query("select 1 from call") and TOKEN not in s.stored()

    async def under(*flags, **tables):
        config = copy.deepcopy(s.config) | tables
        config["slack"]["bot_token"] = config["model"]["api_key"] = "${NOT_SET_HERE}"
        (file := tmp_path / "elsewhere" / "new.toml").parent.mkdir(exist_ok=True)
        file.write_text(tomli_w.dumps(config))
        code, out, err = await s.cli("policy", "replay", file, *flags)
        return code, out + err

    code, out = await under()
    assert code == 0 and "Judged 6 calls: 0 would change. Not judged: 1." in out and "nonesuch" in out
    code, out = await under(policy={"rules": [rule("allow", "touch *"), rule("allow", "cat *")]})
    assert code == 0 and "0 would change" in out  # The plan has another step, and .env holds credentials.
    code, out = await under(
        policy={"rules": [rule("allow", f"{name} *") for name in ("touch", "rm", "echo")]}
    )
    assert code == 1 and "2 calls that people denied" in out and "Tidy up" in out and TOKEN not in out
    code, out = await under("--json", actions={"deploy": {"command": ["true"], "risk": "read"}})
    listed = [(c["tool"], c["answer"], c["now"]) for c in map(json.loads, out.splitlines())]
    assert (code, listed) == (1, [("deploy", "denied", "allow"), ("nonesuch", "", None)])
    code, out = await under(actions={}, policy={"rules": [rule("deny", "touch *")]})
    assert (
        code == 0 and f"allow -> deny in {s.place.channel}: 2 calls" in out and "deploy is not offered" in out
    )
    assert "Judged 0 calls" in (await under("--since", "2999-01-01", policy={"mode": "auto"}))[1]
    code, out = await under(policy={"rules": [rule("deny", "${NOT_SET_HERE}")]})
    assert code == 2 and "policy.rules[0].match: the variable NOT_SET_HERE is not set" in out
    code, out = await under(polcy={"mode": "auto"})
    assert code == 2 and 'did you mean "policy"' in out

    config = load_config(s.write_config(), {})
    with as_it_is(config.database) as engine:
        assert (
            replay(engine, config.settings, None, s.place.channel, Change(mode="auto")).denials_overridden
            == 3
        )
        assert not replay(engine, config.settings, None, "slack:C0OTHER", Change(mode="auto")).judged


@pytest.mark.only_on("sqlite")
async def test_suggested_rules_work_when_pasted_and_allow_nothing_more(slack):
    s = slack
    s.config["limits"]["requests_per_minute"] = 1000
    (s.work / "run.sh").write_text("true")
    starred = "echo 'a*' '${HOME}' \"it's\""
    await s.start()
    for line in (starred, "sh run.sh", "touch denied", "true -f https://example.invalid/a"):
        for _ in range(5):
            await decide(s, f"!sh {line}", 1)
    await decide(s, "!sh true && touch denied", 2)
    await decide(s, "!sh touch once", 1)

    code, out, _ = await s.cli("policy", "suggest")
    (suggested,) = tomllib.loads(out)["channels"][s.place.channel]["rules"]
    assert code == 0 and suggested["effect"] == "allow" and "would have saved 5 prompts" in out
    assert out.count("files that can change") == 2 and "someone denied it" in out and "once" not in out
    assert "No rule to suggest" in (await s.cli("policy", "suggest", "--since", "2999-01-01"))[1]

    pasted = s.folder / "pasted.toml"
    pasted.write_text(s.write_config().read_text() + out)
    for line, verdict in [(starred, "allow"), (starred.replace("a*", "ab"), "ask"), (f"{starred} x", "ask")]:
        flags = "--config", pasted, "--channel", s.place.channel
        assert (await run_sayso("policy", "test", *flags, "shell", line))[1].startswith(verdict)
    code, replayed, _ = await s.cli("policy", "replay", pasted)
    assert code == 0 and "5 would change" in replayed
    assert "No rule to suggest" in (await run_sayso("policy", "suggest", "--config", pasted))[1]

    s.channel["rules"] = [rule("deny", "rm *")]  # These are written inline, so no table can be added to them.
    _, out, _ = await s.cli("policy", "suggest")
    assert "add this one there" in out and tomllib.loads(s.write_config().read_text() + out)


@pytest.mark.only_on("sqlite")
async def test_a_denied_retry_counts_if_its_first_try_would_have_run(slack):
    s = slack
    await s.start()
    await s.ask("!sh touch late")
    code = code_of(await s.prompt())
    await s.idle()
    await s.time_passes(minutes=6)
    await s.time_passes(minutes=5)
    await decide(s, f"!retry {code}", 2)
    assert not s.replayed()
    (looser := s.folder / "looser.toml").write_text('[policy]\nmode = "auto"')
    code, out, _ = await s.cli("policy", "replay", looser)
    assert code == 1 and "1 call that people denied" in out


async def test_a_moved_channel_keeps_its_policy_and_a_new_secret_is_masked(telegram):
    s, old, new = telegram, telegram.place.channel, telegram.chat.group(3).channel
    s.config["limits"]["requests_per_minute"] = 1000
    await s.start()
    for line in ["touch a", "echo acme_12345678"] * 5:
        await decide(s, f"!sh {line}", 1)
    await decide(s, "!sh touch b", 2)
    s.config["redact"] = {"patterns": ["acme_[0-9]{8}"]}
    s.app.runtime.app.secrets.configure(s.config["redact"]["patterns"], [])
    timeline = await s.app.runtime.store.run(lambda tx: postmortem.write(tx, tx.conversation(s.place)))
    assert "echo [secret:" in timeline and "acme_1" not in timeline
    await s.app.runtime.store.run(channel_moves.rename, old, new)

    looser = s.folder / "looser.toml"
    for channel in (old, new):
        looser.write_text(tomli_w.dumps({"channels": {channel: {"mode": "auto"}}}))
        code, out, _ = await s.cli("policy", "replay", looser, "--json")
        assert code == 1 and len(out.splitlines()) == 11 and "acme_1" not in out
    # A table for the new id would take the place of all the old one's settings.
    s.config["channels"] = {f" {old}": s.channel}
    _, out, _ = await s.cli("policy", "suggest")
    assert list(tomllib.loads(out)["channels"]) == [f" {old}"]
    assert "it holds a secret" in out and "acme_1" not in out


@pytest.mark.only_on("sqlite")
async def test_a_freeze_still_holds_and_an_mcp_server_need_not_run(slack, npm_server):
    s = slack
    s.config["mcp"] = {"ops": {"command": npm_server("everything")}}
    await s.start()
    await s.app.runtime.app.settled()
    await decide(s, "!run ops__echo message=hi", 2)
    await s.say("!freeze all for 1h testing", "dee")
    await decide(s, "!sh touch frozen", 2, "dee")
    assert not s.replayed()
    gone = {"command": ["${NOT_SET_HERE}"]}
    assert s.replayed(policy={"mode": "auto"}, mcp={"ops": gone}) == [("ops__echo", "ask", "allow")]
    assert s.replayed(mcp={"ops": gone | {"read": ["*"]}}) == [("ops__echo", "ask", "allow")]
    assert s.replayed(mcp={}) == [("ops__echo", "ask", "deny")]
