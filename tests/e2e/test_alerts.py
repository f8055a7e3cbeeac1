"""Alerts, from the HTTP request to the thread."""

import asyncio
import hmac
import json
import re
import shutil
import tomllib
from base64 import b64encode
from datetime import UTC, datetime
from pathlib import Path

import aiohttp
import pytest

from runtime.protocol import Place, StartupError
from tests.fakes import alert_samples as sample
from tests.fakes.chat import until
from tests.fakes.model import Reply
from tests.stage import ASKS, free_port, rule, run_sayso, shell

EXAMPLES = Path(__file__).parents[2] / "examples"
ALERT = json.loads((EXAMPLES / "alert.json").read_text())
TOKEN = "hook-marker-token-0123456789"


def copy_example(to):
    shutil.copytree(EXAMPLES, to, dirs_exist_ok=True, ignore=shutil.ignore_patterns("sayso.db*", "*.release"))


@pytest.fixture
async def hooked():
    """Gives a stage a hook, and returns a function that posts to it."""
    address = f"127.0.0.1:{free_port()}"

    async def request(body=None, path="/hooks/alerts", token=TOKEN, **headers):
        data = body if isinstance(body, bytes | None) else json.dumps(body)
        headers = ({"Authorization": f"Bearer {token}"} if token is not None else {}) | headers
        async with client.request("POST" if data else "GET", path, data=data, headers=headers) as response:
            request.last = response
            return response.status

    def hook(s):
        s.config["http"] = {"listen": address}
        s.config["hooks"] = {
            "alerts": {"token": TOKEN, "channel": s.place.channel, "prompt": "Look into it."}
        }
        return request

    async with aiohttp.ClientSession(f"http://{address}") as client:
        yield hook


def thread_of(post):
    return Place(post.place.channel, post.id if post.place.host == "slack" else "")


async def test_an_alert_is_investigated_and_its_fix_is_previewed_approved_and_verified(each, hooked):
    s, post = each, hooked(each)
    copy_example(s.folder)
    example = tomllib.loads((EXAMPLES / "config.toml").read_text())
    s.config |= {"actions": example["actions"], "policy": example["policy"]}
    s.channel["approvers"] = ["requester", "ben"]
    api = {"service": "api"}
    looks = [("shell", {"command": f"grep ERROR {s.folder}/service/api.log | head -3"}), ("health", api)]
    steps = [
        Reply(calls=looks),
        Reply("Release 42 is broken.", calls=[("rollback", api)]),
        Reply("Rolled back."),
    ]
    s.model.on("Look into it.", *steps)
    s.fork()
    await until(lambda: "Serving" in s.log)
    assert await post(ALERT) == 202

    root = await s.sees("HighErrorRate: 38% of api requests fail", s.chat.group())
    s.place = thread_of(root)
    prompt = await s.prompt()
    assert (
        "discount" in s.model.requests[1].results[0] and '"severity": "page"' in s.model.requests[0].request
    )
    assert (
        "asked by an alert from alerts" in prompt.text and "- api release 42\n+ api release 41" in prompt.text
    )
    assert prompt.text.splitlines()[-1].startswith("ben can decide") and s.count(ASKS) == 1
    await s.say("1", "ben")
    await s.sees("Rolled back.")
    assert "✓ Verified rollback service=api" in s.texts()[-2] and "release 41: healthy" in s.texts()[-2]
    assert "verified" in s.model.requests[-1].results[-1] and s.audit("check.ran")[0]["check"] == "verified"
    assert await post(ALERT | {"status": "resolved"}) == 202
    await s.sees("Resolved")
    assert len(s.model.requests) == 3 and TOKEN not in s.log


async def test_the_example_works_as_its_readme_says(tmp_path):
    copy_example(tmp_path)
    (typed,) = re.findall(r"```text\n(.*?)```", (EXAMPLES / "README.md").read_text(), re.DOTALL)
    code, out, _ = await run_sayso("chat", "--config", tmp_path / "config.toml", stdin=typed)
    assert code == 0 and "!run rollback service=api|web" in out and "38% of requests fail" in out
    assert out.count(ASKS) == 1 and "✓ Verified rollback" in out and "waiting for people" in out


async def test_the_examples_plan_rolls_back(tmp_path):
    copy_example(tmp_path)
    typed = (EXAMPLES / "cutover.txt").read_text()
    code, out, _ = await run_sayso("chat", "--config", tmp_path / "config.toml", stdin=typed)
    assert code == 0 and out.count(ASKS) == 1, out
    assert "step 3 failed; undid steps 2 and 1; step 4 never started" in out


async def test_repeats_and_flapping_stay_in_one_thread_with_one_turn(slack, hooked):
    s, post = slack, hooked(slack)
    await s.start()
    for status in ["firing"] * 5 + ["resolved", "firing"] * 3:
        await post(ALERT | {"status": status})
    await s.idle()
    (root,) = s.chat.seen(s.chat.group())
    s.place = thread_of(root)
    assert len(s.model.requests) == 1 and len(s.texts()) == 2 and s.count("Firing again") == 1
    await post(ALERT | {"status": "resolved"})
    await s.time_passes(minutes=11)
    await post(ALERT)
    await s.say("thanks")
    await s.idle()
    assert len(s.model.requests) == 3 and len(s.chat.seen(s.chat.group())) == 1


@pytest.mark.only_on("sqlite", to_save_time=True)
@pytest.mark.timeout(600)
async def test_a_storm_of_a_thousand_alerts_is_folded(slack, hooked):
    s, post = slack, hooked(slack)
    await s.start()
    for batch in range(50):
        alerts = ({"title": f"disk {batch * 20 + n} <!channel>"} for n in range(20))
        assert set(await asyncio.gather(*map(post, alerts))) == {202}
    await s.idle()
    roots = s.chat.seen(s.chat.group())
    assert len(roots) == len(s.model.requests) == 6 and len(s.chat.posts) == 13
    assert s.count("folded so far: 995", thread_of(roots[-1])) and not any(
        post.pings for post in s.chat.posts
    )
    assert s.query("select count(*) from inbox where body != ''") == [(995,)]


async def test_a_storms_resolutions_stay_in_its_thread_and_hide_no_new_alert(slack, hooked):
    s, post = slack, hooked(slack)
    await s.start()
    for status in ("firing", "Resolved"):
        for number in range(12):
            await post({"title": f"disk {number}", "status": status})
        await s.idle()
        await s.time_passes(minutes=15)
    roots = s.chat.seen(s.chat.group())
    assert len(roots) == len(s.model.requests) == 6
    await s.say("is it over?", place=thread_of(roots[-1]))
    await s.idle()
    assert "Resolved: disk 11" in s.model.requests[-1].contexts[-1]
    await post({"title": "database down"})
    await s.idle()
    assert "database down" in s.model.requests[-1].request


async def test_a_new_alert_in_a_group_is_news_and_a_moved_hook_takes_its_groups_along(slack, hooked):
    s, post, moved = slack, hooked(slack), slack.chat.group(2)
    disk = {"status": "firing", "labels": {"alertname": "DiskFull"}}
    group = {"groupKey": ALERT["groupKey"], "alerts": [ALERT["alerts"][0] | {"status": "resolved"}, disk]}
    await s.start()
    await post(ALERT)
    await s.time_passes(minutes=11)
    await post(group)
    await s.idle()
    assert len(s.model.requests) == 2 and any(text.endswith("DiskFull") for text in s.chat.texts())
    s.config["hooks"]["alerts"]["channel"] = moved.channel
    await s.restart()
    await post(group)
    await s.sees("DiskFull", moved)


async def test_a_hook_is_no_command_and_its_writes_ask_even_in_auto(slack, hooked):
    s, post = slack, hooked(slack)
    s.config["hooks"]["alerts"]["prompt"] = "!sh touch c"
    s.config["policy"] |= {"mode": "auto", "rules": [rule("allow", "touch a")]}
    s.model.on("!sh touch c", shell("touch a"), shell("touch b"))
    await s.start()
    await post({"text": "```\n!sh touch d"})
    prompt = await s.chat.wait(None, ASKS)
    assert "an alert started this" in prompt.text and [path.name for path in s.work.iterdir()] == ["a"]
    assert s.model.requests[0].request.endswith("\n````")


async def test_an_alert_outlasts_an_outage_and_a_restart(slack, hooked):
    s, post = slack, hooked(slack)
    await s.start()
    assert await post(path="/healthz") == await post(path="/readyz") == 200
    await s.chat.go_down()
    await until(lambda: not s.app.delivery.listening_since("slack"))
    assert [await post(path="/readyz"), await post(path="/readyz?all"), await post(ALERT)] == [200, 503, 202]
    await s.stop()
    assert not s.model.requests
    await s.chat.come_back()
    await s.start()
    await s.idle()
    root, answer = s.chat.posts
    assert answer.place == thread_of(root)


async def test_an_alert_for_a_closed_channel_starts_nothing_until_it_opens(slack, hooked):
    s, post = slack, hooked(slack)
    s.chat.fail("gone")
    await s.start()
    for turns in (0, 1):
        await post(ALERT)
        await s.idle()
        assert len(s.model.requests) == turns


async def test_bad_posts_are_refused_and_odd_ones_are_taken(slack, hooked):
    s, post = slack, hooked(slack)
    s.config["limits"]["body_mb"] = 0.2
    await s.start()
    assert (
        await post(ALERT, token="wrong")
        == await post(ALERT, token="")
        == await post(ALERT, "/hooks/x")
        == 401
    )
    assert [await post(body) for body in (b"{", b"\xff", b"[" * 100_000, b" " * 300_000)] == [
        400,
        400,
        400,
        413,
    ]
    assert not s.query("select 1 from inbox")
    for odd in (b"null", b'[1, "\\ud800\\u0000"]', b'{"alerts": [7], "title": "\\ud800", "status": {}}'):
        for _ in range(2):
            assert await post(odd, **{"Idempotency-Key": odd.hex()}) == 202
    await s.idle()
    assert len(s.model.requests) == 3 and len(s.chat.posts) == 6


async def test_a_port_that_is_taken_stops_start_up(slack):
    slack.config["http"] = {"listen": slack.chat.url.removeprefix("http://")}
    with pytest.raises(StartupError, match="Cannot listen"):
        await slack.start()


async def test_a_secret_in_an_alert_reaches_neither_the_chat_nor_the_model_nor_the_records(telegram, hooked):
    s, post = telegram, hooked(telegram)
    s.model.on("Look into it", Reply("Seen."))
    await s.start()
    # The title is long, so that it is cut in the middle of the URL.
    title = f"{'x' * 269} postgres://app:swordfish-and-more@db/app is down"
    body = {"title": title, "labels": {"db_password": "hunter2"}, "log": "start\nDB_PASSWORD=opensesame\n"}
    assert await post(body) == 202
    await s.sees("Seen.", chat := Place(s.place.channel))
    await s.idle()
    everything = f"{s.model.requests[-1].raw} {s.texts(chat)} {s.stored()}"
    assert "[secret:password:" in s.model.requests[-1].request
    assert [value for value in ("swordfish", "hunter2", "opensesame") if value in everything] == []


async def test_each_senders_problem_gets_one_thread_with_its_own_kind_of_proof(slack, hooked):
    s, post = slack, hooked(slack)
    s.config["hooks"]["pd"] = {"secret": "pd-marker-secret-01", "channel": s.place.channel}
    await s.start()

    async def from_pagerduty(*args, secret=b"pd-marker-secret-01", path="/hooks/pd"):
        body = json.dumps(sample.pagerduty(*args)).encode()
        signature = {"X-PagerDuty-Signature": f"v1={hmac.new(secret, body, 'sha256').hexdigest()}"}
        return await post(body, path, None, **signature)

    async def from_sns(body, password=TOKEN):
        basic = b64encode(f"anyone:{password}".encode()).decode()
        return await post(body, token=None, Authorization=f"Basic {basic}", **{"Content-Type": "text/plain"})

    assert await post({}, token=None) == 401 and post.last.headers["WWW-Authenticate"].startswith("Basic ")
    assert (
        await from_sns({"a": 1}, "wrong") == await post({"a": 1}, "/hooks/pd", "pd-marker-secret-01") == 401
    )
    for path in ("/hooks/pd", "/hooks/alerts", "/hooks/none"):
        assert await from_pagerduty("triggered", secret=b"", path=path) == 401
    assert not s.query("select 1 from inbox")

    assert await from_pagerduty("triggered", "Q2", "Search is slow") == 202
    for what in ("triggered", "triggered", "acknowledged"):
        assert await from_pagerduty(what) == 202
    await post(sample.sentry_event("a"))
    await post(sample.sentry_event("b"))
    await post(sample.github_run("success", 1))
    assert await from_sns(sample.sns("", "0", "SubscriptionConfirmation", Token="2336412f" * 20)) == 202
    await from_sns(sample.sns(sample.alarm("ALARM"), "1"))
    await s.idle()
    await s.time_passes(days=3)
    await from_pagerduty("resolved")
    await post(sample.sentry_issue("resolved"))
    await from_sns(sample.sns(sample.alarm("OK"), "2"))
    await s.idle()
    other, incident, issue, set_up, alarm = s.chat.seen(s.chat.group())
    assert set_up.text.endswith(f"--token {'2336412f' * 20}") and len(s.model.requests) == 4
    for root, title in ((incident, "Checkout is down"), (issue, "KeyError: 'cart'"), (alarm, "api-5xx")):
        assert root.text.endswith(f":\n{title}") and s.count("Resolved at", thread_of(root)) == 1
    assert s.count("Acknowledged at", thread_of(incident)) and not s.count("firing", thread_of(incident))
    assert len(s.texts(thread_of(other))) == 1 and "pd-marker-secret-01" not in s.stored()


@pytest.mark.only_on("sqlite")
async def test_a_large_alert_that_repeats_is_not_stored_each_time(slack, hooked):
    s, post = slack, hooked(slack)
    await s.start()
    size = "select page_count * page_size from pragma_page_count(), pragma_page_size()"
    ((before,),) = s.query(size)
    for _ in range(20):
        assert await post(sample.alertmanager("Big", log="line of a log\n" * 60_000)) == 202
    await s.idle()
    assert s.query(size)[0][0] - before < 200_000 and len(s.model.requests) == 1


async def test_a_real_alertmanager_fires_and_resolves(slack, hooked, alertmanager_program):
    s, _ = slack, hooked(slack)
    await s.start()
    webhook = {"url": f"http://{s.config['http']['listen']}/hooks/alerts"}
    bearer = webhook | {"http_config": {"authorization": {"credentials": TOKEN}}}
    basic = webhook | {"http_config": {"basic_auth": {"username": "am", "password": TOKEN}}}
    route = {"receiver": "bearer", "group_by": ["alertname"], "group_wait": "0s", "group_interval": "1s"}
    config = {
        "route": route | {"routes": [{"receiver": "basic", "matchers": ["severity=warning"]}]},
        "receivers": [
            {"name": "bearer", "webhook_configs": [bearer]},
            {"name": "basic", "webhook_configs": [basic]},
        ],
    }
    (s.folder / "am.yml").write_text(json.dumps(config))
    address = f"127.0.0.1:{free_port()}"
    flags = [f"--config.file={s.folder}/am.yml", f"--storage.path={s.folder}/am", "--cluster.listen-address="]
    with (s.folder / "am.log").open("wb") as log:
        process = await asyncio.create_subprocess_exec(
            alertmanager_program, *flags, f"--web.listen-address={address}", stderr=log
        )
    notes = {"summary": "No replica answers", "runbook_url": "https://wiki.example/api-down"}
    down = {"labels": {"alertname": "ApiDown", "severity": "critical"}, "annotations": notes}
    try:
        await until(lambda: "Listening on" in (s.folder / "am.log").read_text())
        async with aiohttp.ClientSession(f"http://{address}", raise_for_status=True) as client:
            slow = {"labels": {"alertname": "Slow", "severity": "warning"}}
            await client.post("/api/v2/alerts", json=[down | {"startsAt": "2020-01-01T00:00:00Z"}, slow])
            root = await s.sees("Critical alert from alerts:\nApiDown: No replica answers", s.chat.group())
            await s.sees("Alert from alerts:\nSlow", s.chat.group())
            await client.post("/api/v2/alerts", json=[down | {"endsAt": datetime.now(UTC).isoformat()}])
            await s.sees("Resolved at", thread_of(root))
    finally:
        process.kill()
        await process.wait()
    await s.idle()
    assert len(s.model.requests) == len(s.chat.seen(s.chat.group())) == 2
    assert s.query("select runbook_url from incident where name = 'ApiDown'") == [(notes["runbook_url"],)]


@pytest.mark.only_on("sqlite")
async def test_an_alert_is_in_the_audit_log_the_timeline_and_a_replay(slack, hooked):
    s, post = slack, hooked(slack)
    s.config["hooks"]["alerts"] |= {"key": "id", "title": "title", "resolved": "state=ok"}
    s.model.on("Look into it.", shell("touch fixed"), shell("touch more"), Reply("Finished."))
    await s.start()
    for number in range(2):
        assert await post({"id": "1", "title": "Disk full", "state": "bad", "number": number}) == 202
    thread = thread_of(await s.sees("Disk full", s.chat.group()))
    for count, choice in ((1, 1), (2, 2)):
        await s.answer(await s.prompt(thread, count), choice, "dee")
    await s.sees("Finished.", thread)
    await post({"id": "1", "title": "Disk full", "state": "ok"})
    await s.say("!timeline", place=thread)
    timeline = (await s.sees("# Timeline", thread)).text
    assert [(e["state"], e["title"]) for e in s.audit("alert.")] == [
        ("firing", "Disk full"),
        ("resolved", "Disk full"),
    ]
    assert re.search(
        "Alert firing.*Disk full.*look into the alert.*fixed.*Alert resolved", timeline, re.DOTALL
    )
    change = json.loads((await s.cli("audit", "export", "--changes"))[1])
    assert (change["trigger"], change["alert"]["title"]) == ("alert", "Disk full")

    # Nobody was watching, so auto mode would still ask, but a rule in the file would not.
    assert not s.replayed(policy={"mode": "auto"})
    assert s.replayed(policy={"rules": [rule("allow", "touch *")]}) == [("shell", "ask", "allow")] * 2


async def test_a_late_delivery_changes_nothing_but_a_real_refire_does(slack, hooked):
    s, post = slack, hooked(slack)
    await s.start()

    async def state_after(what, second, year=2020):
        assert await post(sample.pagerduty(what, at=f"{year}-01-01T10:00:{second:02}.000Z")) == 202
        await s.idle()
        return s.audit("alert.received")[-1]["state"]

    assert await state_after("resolved", 10) == "resolved"
    assert await state_after("triggered", 5) == "resolved"
    await s.time_passes(hours=25)
    assert await state_after("triggered", 6) == "resolved"
    assert len(s.chat.posts) == 1 and not s.model.requests
    assert await state_after("reopened", 20) == "firing"
    assert await state_after("resolved", 15) == "firing"
    assert await state_after("resolved", 30) == "resolved"
    assert await state_after("reopened", 30) == "firing"
    assert await state_after("resolved", 0, year=2999) == "resolved"
    await s.time_passes(minutes=1)
    assert await state_after("reopened", 0, year=2998) == "firing"
