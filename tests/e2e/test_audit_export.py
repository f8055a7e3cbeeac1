"""What the audit log says about turns and models, and the exports that are made from it."""

import csv
import hashlib
import io
import json

from sqlmodel import Session

from runtime.audit import reader
from runtime.audit.reader import Filter
from runtime.store.location import location_of
from runtime.store.reading import as_it_is
from tests.fakes.model import Reply
from tests.stage import free_port, rule, run_sayso, shell


def step(command):
    return {"tool": "shell", "args": {"command": command}}


async def test_each_change_says_who_asked_who_approved_and_what_came_of_it(slack, tmp_path):
    s = slack
    s.config["policy"] = {"approvers": ["members"], "presets": ["unix"], "rules": [rule("allow", "rmdir x")]}
    plan = Reply(calls=[("plan", {"title": "Two", "steps": [step("touch a"), step("touch b")]})])
    s.model.on("private words", shell("ls"), plan, shell("rmdir x"), shell("touch never"), Reply("Finished."))
    await s.start()
    await s.ask("private words")
    await s.answer(await s.prompt(), 1, "ben")
    await s.answer(await s.prompt(count=2), 2, "dee")
    await s.sees("Finished.")
    await s.idle()

    (began,), model = s.audit("turn.started"), s.config["model"]["name"]
    assert (began["trigger"], began["model"], began["requester"]["person"]) == ("person", model, "ana")
    assert began["request_hash"] == hashlib.sha256(b"private words").hexdigest()
    assert "private words" not in str(s.audit())

    async def export(*flags):
        return (await s.cli("audit", "export", "--changes", *flags))[1]

    listed = await export()
    changes = [json.loads(line) for line in listed.splitlines()]
    assert [
        (json.loads(c["args"])["command"], [who["person"] for who in c["approved_by"]], c["outcome"])
        for c in changes
    ] == [("touch a", ["ben"], "ok"), ("touch b", ["ben"], "ok"), ("rmdir x", [], "failed")]
    assert {(c["requester"]["person"], c["model"], c["request_hash"]) for c in changes} == {
        ("ana", model, began["request_hash"])
    }
    assert changes[0]["files_changed"] == ["a"] and 'allow shell "rmdir x"' in changes[2]["allowed_by"]
    assert [c["entry_hash"] for c in changes] == [s.audit()[c["seq"] - 1]["hash"] for c in changes]
    rows = csv.DictReader(io.StringIO((await export("--format", "csv", "--person", "BEN")).lstrip("\ufeff")))
    assert [row["approved_by"] for row in rows] == [f"ben ({s.chat.account('ben')}) approve"] * 2

    (tmp_path / "table").write_text(await export("--format", "csv"))
    code, said, _ = await run_sayso("audit", "verify", tmp_path / "table")
    assert code == 3 and "is a CSV export" in said
    (tmp_path / "changes").write_text(listed)
    code, out, _ = await run_sayso("audit", "verify", tmp_path / "changes")
    assert code == 3 and "list of changes" in out

    with as_it_is(location_of(s.url) if s.url else s.folder / "sayso.db") as engine, Session(engine) as db:

        def found(before=None, most=50, **wanted):
            return [seq for seq, _ in reader.newest(db, Filter(**wanted), before, most)]

        numbers = [c["seq"] for c in reversed(changes)]
        assert found(changes=True, channel=s.place.channel) == numbers
        assert found(numbers[0], 1, changes=True, names=["ana", s.chat.account("ana")]) == numbers[1:2]
        assert not found(names=["an"]) and not found(channel=s.place.channel[:-1])


async def test_a_change_of_model_and_a_fallback_that_answers_are_audited(slack):
    s, first = slack, slack.config["model"]["name"]
    await s.start()
    await s.restart()
    down = s.model.config(name="openai:down") | {
        "base_url": f"http://127.0.0.1:{free_port()}/v1",
        "retries": 0,
    }
    s.config["model"] = down | {"fallbacks": [s.model.config(name="openai:spare")]}
    s.config["policy"]["mode"] = "auto"
    await s.restart()
    assert [(entry["was"], entry["models"]) for entry in s.audit("model.changed")] == [
        ({}, {"model": first}),
        ({"model": first}, {"model": "openai:down", "model.fallbacks.0": "openai:spare"}),
    ]
    s.model.on("go", shell("touch a"), Reply("Finished."))
    await s.ask("go")
    await s.sees("Finished.")
    assert {(e["model"], e["instead_of"]) for e in s.audit("model.fallback")} == {
        ("openai:spare", "openai:down")
    }
    assert [entry["model"] for entry in s.audit("call.ok")] == ["openai:spare"]
