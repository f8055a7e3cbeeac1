"""One night on call, from the freeze to the result, under the policy guide's own recipe."""

import os
import tomllib

import pytest

from tests.e2e.test_alerts import TOKEN, thread_of
from tests.e2e.test_alerts import hooked as hooked
from tests.fakes import alert_samples as sample
from tests.fakes.chat import until
from tests.fakes.model import Reply
from tests.fakes.pagerduty import SCHEDULE, FakePagerDuty
from tests.promises import check_audit
from tests.stage import ASKS, code_of, shell
from tests.test_docs import RECIPES

ROLLBACK = "kubectl rollout undo deploy/api"
TITLE = "38% of api requests fail"
KUBECTL = """#!/bin/sh
echo "$1" >> calls
case "$1" in
  logs) echo "panic: nil map in release 4.12" ;;
  get) echo "api-7d9 registry.example/api:4.11" ;;
  rollout) echo "deployment.apps/api rolled back" ;;
esac
"""


def follow_recipe(s, pagerduty, monkeypatch):
    """Change only what a new user would: the ids, the addresses and the kubeconfig's path."""
    (slack, telegram), (text,) = s.chats, [each for each in RECIPES if "[groups.oncall]" in each]
    ids = {"slack:C0123PROD": slack.group(1).channel, "slack:C0456ENG": slack.group(2).channel}
    for number, user in enumerate(("ana", "ben", "dee"), 1):
        ids |= {f"slack:U0{number}": slack.account(user), f"telegram:100{number}": telegram.account(user)}
    kubeconfig, kubectl = s.folder / "prod.kubeconfig", s.folder / "bin/kubectl"
    for old, new in (ids | {"/etc/sayso/prod.kubeconfig": str(kubeconfig)}).items():
        text = text.replace(f'"{old}"', f'"{new}"')
    s.config |= tomllib.loads(text) | {"http": s.config["http"]}
    s.config["groups"]["oncall"]["api_url"] = pagerduty.config()["api_url"]
    s.config["channels"][slack.group(1).channel]["workspace"]["path"] = "work"
    kubeconfig.touch()
    kubectl.parent.mkdir()
    kubectl.write_text(KUBECTL)
    kubectl.chmod(0o755)
    (s.folder / ".env").write_text(f"PAGERDUTY_TOKEN={pagerduty.token}\nALERT_TOKEN={TOKEN}\n")
    monkeypatch.setenv("KUBECONFIG", str(kubeconfig))
    monkeypatch.setenv("PATH", f"{kubectl.parent}:{os.environ['PATH']}")


def transcript(s):
    places = dict.fromkeys(post.place for chat in s.chats for post in chat.posts)
    for place in places:
        yield f"===== {place.channel} {place.thread}"
        for post in s.chat_of(place).seen(place):
            yield "\n    [edited to]\n".join(dict.fromkeys([post.versions[0], post.text])) + "\n-----"


@pytest.mark.timeout(240)
@pytest.mark.only_on("sqlite", to_save_time=True)
async def test_a_critical_alert_in_a_storm_and_a_freeze_is_fixed_once_across_a_crash(
    both, hooked, monkeypatch
):
    s, (slack, telegram), request = both, both.chats, hooked(both)
    prod, eng = slack.group(1), slack.group(2)
    s.model.on("Warn", Reply("This one needs no action."))
    s.model.on(
        "HighErrorRate",
        shell("kubectl logs deploy/api --tail=50"),
        shell(ROLLBACK, "The errors began with release 4.12, so I propose going back to 4.11."),
        Reply("The api is back on 4.11."),
    )
    s.model.on("registry", shell("kubectl get rs -o wide"), Reply("Yes, 4.11 is still there."))

    async def fire(*alert, **notes):
        assert await request(sample.alertmanager(*alert, **notes), "/hooks/alertmanager") == 202

    async with FakePagerDuty() as pagerduty:
        pagerduty.shifts[SCHEDULE] = ["ben@example.com"]
        follow_recipe(s, pagerduty, monkeypatch)
        s.fork()
        await until(lambda: "Serving" in s.log, why=lambda: s.log)
        for user in ("ana", "ben"):
            await s.say("/start", user, telegram.direct(user))
        await s.say("!freeze prod until Monday release weekend", "ana", telegram.direct("ana"))
        await s.sees("Ana froze prod until Monday", prod)

        for number in range(12):
            await fire(f"Warn{number}")
            if number == 6:
                await fire("HighErrorRate", "critical", summary=TITLE)
        s.place = thread_of(await s.sees(TITLE, prod))
        own = await s.prompt()
        paged = [await s.prompt(chat.direct("ben")) for chat in s.chats]
        code = code_of(own)
        assert s.lines("calls") == ["logs"]
        for copy in paged:
            await until(lambda copy=copy: copy.links)
            assert (
                copy.text.startswith(f"{ASKS}{code}) on prod")
                and s.place.thread.replace(".", "") in copy.links[0]
            )
            assert all(
                part in copy.text for part in (ROLLBACK, TITLE, "Ana froze prod", "release 4.12", "!ask")
            )

        await s.say("!ask is 4.11 still in the registry?", "ben", telegram.direct("ben"))
        await s.sees("Yes, 4.11 is still there.", telegram.direct("ben"))
        await s.sees(f"{code} is still open", telegram.direct("ben"))
        await s.sees("Alerts folded so far: 7", thread_of(await s.sees("Alert storm", prod)))
        await until(lambda: not s.query("select 1 from outgoing where pending"), 90)
        assert s.lines("calls") == ["logs", "get"] and not s.texts(slack.direct("ana"))

        await s.kill()
        await s.start()
        await s.time_passes(minutes=6)
        escalated = [await s.prompt(chat.direct("ana")) for chat in s.chats]
        assert not s.texts(eng)
        await s.time_passes(minutes=5)
        copies = [own, *paged, *escalated, await s.prompt(eng)]

        await telegram.press(escalated[1], "ana", "Approve")
        await slack.press(paged[0], "ben", "Approve")
        await s.sees("The api is back on 4.11.")
        await fire("HighErrorRate", "critical", "resolved", summary=TITLE)
        await s.sees("Resolved at")
        await s.idle()
    print("\n".join(transcript(s)))  # `pytest -s` shows what everyone read.
    assert s.lines("calls") == ["logs", "get", "rollout"] and len(s.query("select 1 from approval")) == 1
    (approver,) = [entry["voter"]["person"] for entry in s.audit("vote.counted")]
    for copy in copies:
        assert copy.text.startswith(f"Approved by {approver.title()}.\nResult: it ran.") and not copy.buttons
        assert s.count(ASKS, copy.place) == 1
    assert "Ana froze prod" in s.audit("call.started")[-1]["freeze"] and "Traceback" not in s.log
    check_audit(s.audit())
