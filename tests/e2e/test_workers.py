"""Actions on real worker processes, which have folders, configs and secrets of their own."""

import copy
import os
import re
import signal
from pathlib import Path

import psycopg
import pytest
import tomli_w

from runtime.workers import monitor, worker
from tests.fakes.chat import until
from tests.fakes.model import Reply
from tests.forked import Forked
from tests.promises import check_audit
from tests.stage import rule, run_sayso

pytestmark = pytest.mark.only_on("postgres")

SECRET = "only-on-the-worker"
COUNTS = 'echo "$1" >> "$WORK/count"'
WAITS = f'{COUNTS}; echo halfway; until [ -e "$WORK/go" ]; do sleep 0.05; done; echo all done'
CHECK = ["sh", "-c", 'test -s "$WORK/count"']
GRANTS = re.search(r"```sql\n(.*?)```", (Path(__file__).parents[2] / "docs/actions.md").read_text(), re.S)[1]


def without_grace():
    worker.WORK_GRACE = 0


def hurried():
    worker.WORK_GRACE, worker.CLEAN_UP_GRACE = 0, 1


class Crew:
    """The bot's folder has no `deploy.sh`, and its environment no PROD_TOKEN."""

    def __init__(self, s):
        self._s, self.started, self.script = s, [], COUNTS
        self.action = {
            "command": ["./deploy.sh", "{service}"],
            "params": {"service": {"default": "api"}},
            "env": {"TOKEN": "${PROD_TOKEN}", "WORK": str(s.work)},
            "queue": "prod",
        }
        s.config["actions"] = {"deploy": self.action}
        s.config["policy"]["mode"] = "auto"

    async def start(self, config=None, says="Serving", concurrency=4, **how):
        home = self._s.folder / f"worker{len(self.started)}"
        home.mkdir()
        (home / "deploy.sh").write_text(f"#!/bin/sh\n{self.script}\n")
        (home / "deploy.sh").chmod(0o755)
        (home / ".env").write_text(f"PROD_TOKEN={SECRET}\n")
        (home / "config.toml").write_text(tomli_w.dumps(config or self._s.config))
        (log := home / "log").touch()
        command = ["worker", "--queue", "prod", "--concurrency", concurrency]
        process = Forked(command, [os.devnull, log, log], cwd=home, **how)
        process.home, process.log = home, log.read_text
        self.started.append(process)
        await until(lambda: says in process.log(), why=process.log)
        return process


@pytest.fixture
def s(telegram):
    return telegram


@pytest.fixture
async def crew(s, monkeypatch):
    monkeypatch.setattr(monitor, "PREVIEW_WAIT", 1000)
    crew = Crew(s)
    yield crew
    for process in crew.started:
        process.send_signal(signal.SIGKILL)
        await process.wait()
        assert "Traceback" not in process.log() and SECRET not in process.log()
    check_audit(s.audit() if s.app else [])
    assert s.query("select id from errand union all select id::text from procrastinate_jobs") == []


async def test_a_call_that_was_cleared_before_a_freeze_asks_when_a_worker_comes(s, crew):
    await s.start()
    await s.ask("!run deploy")
    await until(lambda: s.query("select id from errand"))
    await s.ask("!freeze for 1h failover", "dee")
    await s.sees("Dee froze")
    await crew.start()
    prompt = await s.prompt()
    assert "a freeze began" in prompt.text and not s.lines()
    await s.answer(prompt, 1, "dee")
    await until(lambda: s.audit("call.ok"))
    assert s.lines() == ["api"]


async def test_a_worker_with_few_rights_previews_runs_and_checks_with_a_secret_that_only_it_has(
    s, crew, postgres
):
    postgres.query("create role sayso_worker login")
    s.query(GRANTS)
    url = s.url.replace("//sayso:", "//sayso_worker:")
    crew.script = f'{COUNTS}; echo "$TOKEN" > "$WORK/token"; echo "used $TOKEN"; seq 9000'
    crew.script += "; echo DB_PASSWORD=swordfish"
    crew.action |= {"preview": ["sh", "-c", 'echo "the plan $TOKEN"'], "verify": CHECK}
    s.config["policy"]["mode"] = "ask"
    s.model.on("go", Reply(calls=[("deploy", {"service": "web"})]), Reply("Done."))
    process = await crew.start({"storage": {"url": url}, "actions": s.config["actions"]})
    await s.start()
    await s.ask("go")
    prompt = await s.prompt()
    assert "./deploy.sh web" in prompt.text and "the plan [secret]" in prompt.text and not s.lines()
    await s.answer(prompt, 1)
    await s.sees("Done.")
    assert s.lines() == ["web"] and s.lines("token") == [SECRET] and s.count("✓ Verified deploy")
    (result,) = s.model.requests[-1].results
    assert "used [secret]" in result and "keeps no copy" in result and SECRET not in s.stored()
    assert "DB_PASSWORD=[secret:password:" in result and "swordfish" not in f"{s.stored()} {s.texts()}"
    (started,) = s.audit("call.started")
    assert started["queue"] == "prod" and f":{process.pid}:" in started["worker"]
    for statement in ("table call", "table auditentry", "table turn", "update errand set args = ''"):
        with pytest.raises(psycopg.errors.InsufficientPrivilege):
            postgres.query(statement, url)
    process.send_signal(signal.SIGTERM)
    assert await process.wait() == 0


async def test_a_worker_goes_by_its_own_config_and_gets_none_of_the_bots_secrets(s, crew):
    names = ("absent", "other", "harmless", "strict")
    s.config["actions"] |= {name: copy.deepcopy(crew.action) for name in names}
    s.config["actions"]["harmless"]["risk"] = "read"
    own = copy.deepcopy(s.config) | {"telegram": {"token": "${NOT_SET_HERE}"}}
    own["actions"]["absent"] |= {"queue": "staging", "env": {"TOKEN": "${NOT_SET_HERE}"}}
    own["actions"]["other"]["command"].append("--force")
    own["actions"]["harmless"]["risk"] = "write"
    own["actions"]["strict"]["params"]["service"] = {"choices": ["web"]}
    await crew.start(own)
    await s.start()
    for name, why in zip(
        (*names, f"deploy service={s.config['telegram']['token']}"),
        ("no action absent", "./deploy.sh api --force", "risk as write", "one of web", "never sent"),
        strict=True,
    ):
        await s.say(f"!run {name}")
        assert "Did not run" in (await s.sees(why)).text
    assert not s.lines() and not s.audit("call.started")


async def test_a_program_that_changed_on_the_worker_asks_again_but_its_copy_on_another_does_not(s, crew):
    s.config["policy"]["mode"] = "ask"
    first = await crew.start()
    await s.start()
    await s.say("!run deploy")
    prompt = await s.prompt()
    crew.script += "; echo newer"
    (first.home / "deploy.sh").write_text(f"#!/bin/sh\n{crew.script}\n")
    await s.answer(prompt, 1)
    prompt = await s.prompt(count=2)
    assert "deploy.sh on the worker" in prompt.text and not s.lines()
    first.send_signal(signal.SIGTERM)
    await first.wait()
    await crew.start()
    await s.answer(prompt, 1)
    await s.sees("newer")
    assert s.lines() == ["api"]


async def test_with_no_worker_the_chat_is_told_and_the_call_expires_unless_one_comes(s, crew, monkeypatch):
    monkeypatch.setattr(monitor, "TICK", 0.05)
    monkeypatch.setattr(monitor, "PREVIEW_WAIT", 2)
    s.config["policy"]["mode"] = "ask"
    await s.start()
    for count, service in enumerate(("expires", "stopped", "late"), 1):
        await s.say(f"!run deploy service={service}")
        prompt = await s.prompt(count=count)
        assert "the program was not inspected" in prompt.text
        await s.answer(prompt, 1)
        assert "within 10 min" in (await s.sees("No worker has taken deploy", count=count)).text
        if service == "expires":
            s.query("update errand set due_at = now()")
            await s.sees("no worker of the queue prod started it in time")
        elif service == "stopped":
            await s.say("!stop")
            await s.sees("Cancelled deploy")
    # As a worker leaves it that dies between fetching the job and claiming the errand.
    ((job,),) = s.query("update procrastinate_jobs set status = 'doing' returning id")
    await until(lambda: s.query(f"select 1 from errand where job_id > {job}"))
    monkeypatch.setattr(monitor, "TICK", 1)
    await crew.start()
    await s.sees("✓ Ran deploy")
    assert s.lines() == ["late"] and s.count("No worker has taken") == 3


async def test_policy_is_checked_again_when_a_worker_is_ready(s, crew):
    await s.start()
    await s.say("!run deploy")
    await until(lambda: s.audit("call.cleared"))
    await s.say("!status")
    await s.sees("Working on the request from Ana")
    await s.say("!policy deny deploy", "dee")
    await until(lambda: s.query('select 1 from "grant"'))
    await crew.start()
    await s.sees("Did not run deploy")
    assert "Policy" in s.audit("call.refused")[0]["note"] and not s.lines()


async def test_a_killed_worker_gives_an_unknown_outcome_which_another_checks_and_never_repeats(s, crew):
    crew.script = WAITS
    crew.action["verify"] = CHECK
    first = await crew.start()
    await s.start()
    await s.say("!run deploy")
    await until(s.lines)
    await crew.start()
    first.send_signal(signal.SIGKILL)
    await first.wait()
    s.query(f"update errand set silent = {monitor.LOST_AFTER - 1}")
    await s.sees("✓ Verified deploy")
    assert s.count("Outcome unknown for deploy: its worker was lost") and s.lines() == ["api"]


@pytest.mark.parametrize("how", ["stopped", "ran out of time", "shut down"])
async def test_a_write_that_is_cut_short_ends_with_its_descendants_and_is_unknown(s, crew, how):
    crew.script = 'setsid sleep 60 & echo $$ $! > "$WORK/count"; wait'
    process = await crew.start(before=without_grace)
    await s.start()
    await s.say("!run deploy")
    pids = await until(s.lines)
    if how == "stopped":
        await s.say("!stop")
    elif how == "ran out of time":
        await s.time_passes(hours=1)
    else:
        process.send_signal(signal.SIGTERM)
        assert await process.wait() == 0
    assert how in (await s.sees("Outcome unknown")).text
    await until(lambda: not any(os.path.exists(f"/proc/{pid}") for pid in pids))


@pytest.mark.parametrize("how", ["second stop", "shutdown"])
async def test_a_command_that_will_not_end_is_killed_before_its_grace_is_over(s, crew, how):
    crew.script = """trap 'echo >> "$WORK/term"' TERM; echo $$ > "$WORK/count"; while :; do sleep 0.1; done"""
    crew.action["stop_grace"] = "5m"
    process = await crew.start(before=hurried)
    await s.start()
    await s.say("!run deploy")
    (pid,) = await until(s.lines)
    if how == "shutdown":
        process.send_signal(signal.SIGTERM)
        assert await process.wait() == 0
        await s.sees("its worker was shut down")
    else:
        await s.say("!stop")
        await until((s.work / "term").exists)
        await s.sees("Stopped by Ana")
        assert os.path.exists(f"/proc/{pid}")
        await s.say("!stop")
        await s.sees("I told the worker to kill")
    await until(lambda: not os.path.exists(f"/proc/{pid}"))


async def test_a_call_outlives_a_crash_of_the_bot_and_a_restart_of_the_database(s, crew, postgres):
    crew.script = WAITS
    s.config["policy"] = {"rules": [rule("allow", tool="deploy")]}
    s.chat.enforce_rates = False
    s.fork()
    process = await crew.start()
    await s.say("!run deploy")
    await until(s.lines)
    await s.kill()
    await s.start()
    await s.sees("halfway")
    await s.stop()
    postgres.stop()
    try:
        (s.work / "go").touch()
        await until(lambda: "Waiting for postgresql://" in process.log())
    finally:
        postgres.start()
    await s.start()
    await s.sees("all done")
    await s.say("!run deploy service=web")
    await s.sees("all done", count=2)
    assert s.lines() == ["api", "web"] and not s.count("unknown")
    assert s.query("select max(crashes) from turn") == [(0,)]


async def test_after_an_outage_a_busy_worker_keeps_its_command_and_fills_its_free_room(s, crew, postgres):
    crew.script = WAITS
    process = await crew.start(concurrency=2)
    await s.start()
    await s.say("!run deploy service=first")
    await until(s.lines)
    postgres.stop("immediate")
    try:
        await until(lambda: "Waiting for postgresql://" in process.log())
    finally:
        postgres.start()
    await until(lambda: s.app.runtime.store.silence < 0.5)
    await s.ask("!run deploy service=second", place=s.chat.thread())
    await until(lambda: s.lines() == ["first", "second"])
    await s.ask("!run deploy service=third", place=(last := s.chat.thread()))
    await s.sees("No worker has taken deploy", last)
    assert s.lines() == ["first", "second"]
    (s.work / "go").touch()
    await until(lambda: len(s.audit("call.ok")) == 3)
    assert s.lines() == ["first", "second", "third"]
    listeners = "select 1 from pg_stat_activity where query like '%procrastinate_queue%'"
    await until(lambda: s.query(f"{listeners} and pid != pg_backend_pid()"))


async def test_a_worker_waits_for_the_tables_and_refuses_what_cannot_work(s, crew, postgres):
    async def refused(*args):
        code, _, error = await run_sayso(*args, "--config", s.write_config())
        assert code == 2
        return error

    url = postgres.database(empty=True)
    early = await crew.start(s.config | {"storage": {"url": url}}, says="Waiting for `sayso run`")
    postgres.query("create table alembic_version as select '9999' as version_num", url)
    assert await early.wait() == 2 and "newer sayso" in early.log()
    assert 'no action has the queue "prd"; did you mean "prod"?' in await refused("worker", "--queue", "prd")
    assert "PROD_TOKEN is not set" in await refused("worker", "--queue", "prod")
    del s.config["storage"], crew.action["env"]
    assert "a worker needs PostgreSQL" in await refused("worker", "--queue", "prod")
    assert "actions.deploy.queue: workers need PostgreSQL" in await refused("run")


def a_day_later():
    """In the bot's process: set the runtime's clock a day ahead."""
    from datetime import timedelta

    from runtime.store.store import Store

    init = Store.__init__

    def ahead(store, *args, **keys):
        init(store, *args, **keys)
        clock = store._clock
        store._clock = lambda: clock() + timedelta(days=1)

    Store.__init__ = ahead


async def test_a_plan_runs_on_a_worker_and_asks_again_after_a_long_outage(s, crew):
    crew.script = WAITS
    crew.action["verify"] = CHECK
    s.config["policy"]["mode"] = "ask"
    steps = [{"tool": "deploy", "args": {"service": name}} for name in ("api", "web")]
    steps[0]["undo"] = {"tool": "deploy", "args": {"service": "back"}}
    steps.append({"tool": "shell", "args": {"command": "false"}})
    s.model.on("go", Reply(calls=[("plan", {"title": "Deploy", "steps": steps})]), Reply("Done."))
    await crew.start()
    s.fork()
    await s.ask("go")
    await s.answer(await s.prompt(), 1)
    await until(s.lines)
    await s.kill()
    (s.work / "go").touch()
    await until(lambda: s.query("select id from errand where state = 'done'"))
    s.fork(before=a_day_later)
    second = await s.prompt(count=2)
    assert "I was not running" in second.text and s.lines() == ["api"]
    await s.answer(second, 1)
    await s.sees("Done.")
    assert s.lines() == ["api", "web", "back"] and s.count("✓ Verified deploy") == 3
    check_audit(s.audit())
