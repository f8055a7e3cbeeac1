"""A bot that the released version stopped goes on under this one. See `tests/released/README.md`."""

import hashlib
import json
import re
import sqlite3
from contextlib import closing
from datetime import UTC, datetime
from pathlib import Path
from zoneinfo import ZoneInfo

import pytest

from runtime.protocol import Place
from runtime.records import postmortem
from tests.fakes.chat import Post
from tests.fakes.model import Reply
from tests.promises import check_audit
from tests.stage import ASKS, run_sayso, shell
from tests.web import served

RELEASED = Path(__file__).parents[1] / "released/0004"
RECORDED_WORKSPACE = Path("/tmp/sayso-released/work")
SCRIPT = "echo x >> count\n"


@pytest.fixture
def wire():
    return "anthropic"


@pytest.fixture
def database_url(request, store):
    return request.getfixturevalue("postgres").database(empty=True) if store == "postgres" else None


def path_fingerprints(workspace):
    """The released formulas for the workspace's settings and for the script that the open call names."""
    settings = json.dumps(f"(PosixPath('{workspace}'), (), (), False, True)")
    script = f"{workspace}/count.sh".encode() + hashlib.sha256(SCRIPT.encode()).digest()
    return [hashlib.sha256(data).hexdigest() for data in (settings.encode(), script)]


def as_if_just_written(dump, written_at, workspace):
    age = datetime.now(UTC).replace(microsecond=0) - written_at.replace(microsecond=0)
    fingerprints = list(zip(path_fingerprints(RECORDED_WORKSPACE), path_fingerprints(workspace), strict=True))
    assert all(old in dump for old, _ in fingerprints)

    def later(time):
        return (datetime.fromisoformat(time[0]) + age).isoformat(time[1])

    def moved(line):
        if re.match(r"INSERT INTO \S*auditentry", line):
            return line
        for old, new in fingerprints:
            line = line.replace(old, new)
        return re.sub(r"\d{4}-\d\d-\d\d([ T])\d\d:\d\d:\d\d", later, line)

    return "\n".join(map(moved, dump.split("\n")))


@pytest.fixture
def export(store):
    return RELEASED / store / "audit.jsonl"


@pytest.fixture
def upgraded(telegram, store, export):
    """A stage that has the released database and its chat, and has not started."""
    s = telegram
    (s.work / "count.sh").write_text(SCRIPT)
    written_at = datetime.fromisoformat(json.loads(export.read_text().splitlines()[-1])["at"])
    dump = as_if_just_written((RELEASED / store / "dump.sql").read_text(), written_at, s.work.resolve())
    if s.url:
        s.query(f"{dump}; reset all")
    else:
        (s.folder / "sayso.db").touch(mode=0o600)
        with closing(sqlite3.connect(s.folder / "sayso.db")) as db:
            db.executescript(dump)
    assert s.query("select version_num from alembic_version") == [("0004",)]

    chat = json.loads((RELEASED / store / "chat.json").read_text())
    s.chat._chat(s.place).messages = {message["message_id"]: message for message in chat["messages"]}
    s.chat.posts += [Post(**post | {"place": Place(**post["place"])}) for post in chat["posts"]]
    return s


async def test_an_open_prompt_runs_its_call_once_and_the_model_gets_the_history(upgraded, export):
    s = upgraded
    s.model.on("count once", Reply("Counted."))
    prompt = await s.prompt(count=2)
    await s.start()
    await s.idle()
    assert not s.lines() and not s.model.requests

    await s.say("1", reply_to=prompt)
    await s.sees("Counted.")
    await s.restart()
    await s.idle()
    assert s.lines() == ["x"] and s.count(ASKS) == 1 and "Approved" in prompt.text

    (request,) = s.model.requests
    assert "note where the database is" in request.users[0] and "count once" in request.users[-1]
    assert request.assistants == ["I will save that.", "Noted.", "I will count."]
    assert [call[1:] for call in request.calls] == [
        ("remember", {"text": "The database is db-2 \U0001f418"}),
        ("shell", {"command": "sh count.sh"}),
    ]
    assert "Saved." in request.all_results[0]
    thinking = request.raw["messages"][-2]["content"][0]
    assert (thinking["thinking"], thinking["signature"]) == (
        "The script does the counting.",
        "signed-by-the-fake",
    )

    assert list(check_audit(s.audit()).values()) == ["ok", "ok"]
    code, longer, _ = await s.cli("audit", "export")
    assert code == 0 and longer.startswith(export.read_text()) and longer != export.read_text()
    _, listed, _ = await s.cli("audit", "export", "--changes", "--person", "ana", "--since", "2020-01-01")
    changes = [json.loads(line) for line in listed.splitlines()]
    assert [(c["tool"], c["approved_by"][0]["person"], c["outcome"]) for c in changes] == [
        ("remember", "ana", "ok"),
        ("shell", "ana", "ok"),
    ]
    (strict := s.folder / "strict.toml").write_text('[policy]\nmode = "read-only"')
    assert "Judged 2 calls: 0 would change" in (await s.cli("policy", "replay", s.write_config()))[1]
    assert "Judged 2 calls: 2 would change" in (await s.cli("policy", "replay", strict))[1]


async def test_the_unsent_bubble_goes_once_and_the_sent_ones_are_left_alone(upgraded):
    s, before = upgraded, len(upgraded.chat.posts)
    await s.start()
    await s.sees("The second half.", s.chat.posts[-1].place)
    await s.idle()
    await s.restart()
    await s.idle()
    assert [op for _, op, _ in s.chat.attempts] == ["send"]
    assert [post.text for post in s.chat.posts[before:]] == [("The second half. " + "omega " * 600).strip()]


async def test_the_grant_the_note_and_the_schedule_work(upgraded):
    s = upgraded
    await s.start()
    await s.say("2", reply_to=await s.prompt(count=2))
    await s.idle()
    await s.say("!sh touch granted")
    await s.idle()
    assert (s.work / "granted").exists() and s.count(ASKS) == 1 and not s.lines()

    await s.ask("hello", place=s.chat.thread())
    await s.idle()
    assert "The database is db-2" in json.dumps(s.model.requests[-1].raw)

    def due():
        ((time,),) = s.query("select due_at from schedule")
        return time if s.url else datetime.fromisoformat(time).replace(tzinfo=UTC)

    first = due()
    s.model.on("water the plants", Reply("Watered."))
    await s.time_passes(seconds=(first - datetime.now(UTC)).total_seconds() + 1)
    await s.sees("Watered.")
    following = due().astimezone(ZoneInfo("Europe/Berlin"))
    assert following > first and f"{following:%a %H:%M}" in ("Fri 09:00", "Sat 09:00", "Sun 09:00")


async def test_daily_totals_begin_with_what_the_released_version_stored(upgraded):
    s = upgraded
    await s.start()
    spent = "sum(input_tokens), sum(output_tokens), count(distinct channel)"
    assert s.query(f"select sum(requests), {spent} from daily_spend") == s.query(
        f"select count(*), {spent} from spend"
    )
    closed = s.query("select count(*) from approval where due_at is null and delivered_at is not null")
    assert s.query("select sum(prompts) from daily_wait") == closed != [(0,)]
    assert not s.query("select * from daily_spend where person = ''") + s.query("select * from totals_start")


async def test_usage_says_which_days_were_pruned_before_the_upgrade(upgraded):
    s = upgraded
    s.query("delete from turn where id = 1")
    async with served(s) as api:
        await s.start()
        usage = (await api("dee", "GET", "/v1/usage")).json
    assert usage["whole_from"] > usage["days"][-2]["day"]


async def test_what_the_released_version_stored_can_be_searched(upgraded):
    s = upgraded
    await s.start()
    await s.ask("!history db-2")
    found = (await s.sees("Earlier in this channel")).text
    assert "note where the database is" in found and "Approved by Ana; succeeded" in found
    timeline = await s.app.runtime.store.run(lambda tx: postmortem.write(tx, tx.conversation(s.place)))
    assert "note where the database is" in timeline and "`Ana` approved" in timeline


async def test_the_released_export_verifies(export, tmp_path):
    head = json.loads(export.read_text().splitlines()[-1])["hash"]
    assert (await run_sayso("audit", "verify", export, "--head", head))[0] == 0
    (tmp_path / "altered").write_text(export.read_text().replace("db-2", "db-3"))
    assert (await run_sayso("audit", "verify", tmp_path / "altered"))[0] == 1


@pytest.mark.only_on("sqlite")
async def test_the_openapi_document_keeps_all_that_was_released(telegram):
    released = json.loads((RELEASED / "openapi.json").read_text())
    async with served(telegram) as api:
        await telegram.start()
        current = (await api("dee", "GET", "/openapi.json")).json
    del released["info"]
    assert not list(missing(released, current))

    # A new field is an addition only if the clients that do not send it still work.
    bodies = re.findall(r'"requestBody": .*?/schemas/(\w+)', json.dumps(released))
    assert bodies
    for name in bodies:
        old, new = (
            set(each["components"]["schemas"][name].get("required", ())) for each in (released, current)
        )
        assert new <= old, name


def missing(old, new, path=""):
    """Yields the path of each part of `old` that `new` lacks. Prose may change, and anything may be added."""
    if isinstance(old, dict) and isinstance(new, dict):
        for key, value in old.items():
            if not (key in ("summary", "description") and isinstance(value, str)):
                yield from missing(value, new[key], f"{path}/{key}") if key in new else [f"{path}/{key}"]
    elif isinstance(old, list) and isinstance(new, list):
        yield from (f"{path}: {item}" for item in old if all(any(missing(item, other)) for other in new))
    elif old != new:
        yield f"{path}: {old!r} is now {new!r}"


@pytest.mark.only_on("sqlite")
async def test_the_fingerprint_keys_and_tool_definitions_are_those_released(telegram):
    """If one of these changes, calls that were approved before an upgrade ask again after it."""
    s = telegram
    (s.work / "count.sh").write_text(SCRIPT)
    s.model.on("count", shell("sh count.sh"))
    s.model.on("note", Reply(calls=[("remember", {"text": "A note."})]))
    await s.start()
    for text, place in (("count", s.place), ("note", s.chat.thread())):
        await s.ask(text, place=place)
        await s.prompt(place)
    stored = {tool: json.loads(found) for tool, found in s.query('select tool, witnesses from "call"')}
    settings, script = path_fingerprints(s.work.resolve())
    assert stored == {
        "shell": {
            "count.sh": script,
            "the tool's definition": "34edec9dc0782ce02253826cd9f431252450c219369e739435e51f9589154e2a",
            "the workspace's settings": settings,
        },
        "remember": {
            "the tool's definition": "dd1ffb278cb549414c232bf7e21f2295764d9882581f2382b7114880bdb30cde",
            "the workspace's settings": settings,
        },
    }
