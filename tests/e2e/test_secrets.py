"""Secrets that the bot does not know by value, from a command to the records."""

import random

from runtime.secrets import PLACEHOLDER
from tests.fakes.credentials import aws_key, b64, github_token, private_key
from tests.fakes.model import Reply
from tests.stage import rule, shell

RNG = random.Random(5)
AWS, GITHUB, PEM, DATA = aws_key(RNG), github_token(RNG), private_key(RNG), b64("in-a-kubernetes-secret")
HARMLESS = f"api-7d9f8b6c5d-x2x9k {'3b3dff5a' * 5} nginx@sha256:{'9f' * 32}"
PRINTED = (
    f"{AWS}\n{GITHUB}\n{PEM}postgres://app:url-pass-1@db/app\n"
    f"apiVersion: v1\ndata:\n  dsn: {DATA}\nkind: Secret\nDB_PASSWORD=hunter2\nacme_123456\n{HARMLESS}\n"
)
VALUES = [AWS, GITHUB, PEM.splitlines()[1], "url-pass-1", DATA, "hunter2", "acme_123456"]


def everything(s, caplog):
    saved = "".join(path.read_text() for path in s.work.glob(".sayso/output/*"))
    return f"{[request.raw for request in s.model.requests]} {s.texts()} {s.stored()} {saved} {caplog.text}"


async def test_no_secret_that_is_printed_attached_or_typed_goes_anywhere(telegram, caplog):
    s = telegram
    (s.work / "dump").write_text(PRINTED)
    s.config["redact"] = {"patterns": ["acme_[0-9]{6}"]}
    command = "head -c 30 dump; sleep 0.1; tail -c +31 dump; seq 9000; DB_PASSWORD=hunter2 env > count"
    s.model.on("look", shell(command), Reply("Done."))
    s.model.on("attached", Reply("Seen."))
    await s.start()
    await s.ask(f"look, the key is {AWS}")
    prompt = await s.prompt()
    assert "DB_PASSWORD=[secret:password:" in prompt.text and "env > count" in prompt.text
    await s.restart()
    await s.answer(prompt, 1)
    await s.sees("Done.")
    log = f"\ufeff{PRINTED}{AWS[:6]}\x1b[01;31m{AWS[6:]}\x1b[m \x1b[32mpassed\n".encode("utf-16-be")
    await s.chat.attach(s.place, "ana", "attached", "app.log", log, mention=True)
    await s.sees("Seen.")
    await s.idle()
    assert "DB_PASSWORD=hunter2" in s.lines() and list(s.work.glob(".sayso/output/*"))
    assert HARMLESS in s.model.requests[-1].request and HARMLESS in s.audit("call.ok")[0]["result"]
    assert "] passed" in s.model.requests[-1].request and AWS[6:] not in s.model.requests[-1].request
    found = everything(s, caplog)
    assert [value for value in VALUES if value in found] == []
    assert len({each[0] for each in PLACEHOLDER.finditer(found) if ":aws:" in each[0]}) == 1


async def test_a_placeholder_goes_back_to_its_file_after_a_restart_and_nowhere_else(telegram, caplog):
    s, path = telegram, telegram.work / "app.yaml"
    path.write_text(f"replicas: 1\nkey: {AWS}\n")
    s.config["policy"] = {"mode": "auto"}
    s.model.on("read", Reply(calls=[("read_file", {"path": "app.yaml"})]), Reply("Read."))
    await s.start()
    await s.ask("read")
    await s.sees("Read.")
    await s.restart()
    content = s.audit("call.ok")[0]["result"].replace("replicas: 1", "replicas: 2")
    s.model.on(
        "scale",
        shell(f"echo '{content}' > app.yaml"),
        Reply(calls=[("write_file", {"path": "copy.yaml", "content": content})]),
        Reply(calls=[("write_file", {"path": "app.yaml", "content": content})]),
        Reply("Scaled."),
    )
    await s.ask("scale")
    await s.sees("Scaled.")
    assert path.read_text() == f"replicas: 2\nkey: {AWS}\n" and not (s.work / "copy.yaml").exists()
    assert ["the file that it came from" in entry["result"] for entry in s.audit("call.refused")] == [
        True
    ] * 2
    assert AWS not in everything(s, caplog)


async def test_a_credential_file_asks_in_auto_and_under_a_preset(telegram, caplog):
    s = telegram
    (s.work / ".env").write_text("DB_HOST=inside-the-file\nDB_PASSWORD=hunter2\n")
    s.config["policy"] = {"mode": "auto", "presets": ["unix"], "rules": [rule("allow", tool="*_file")]}
    calls = [
        ("read_file", {"path": ".env"}),
        ("send_file", {"path": ".env"}),
        ("shell", {"command": "grep -r DB ."}),
    ]
    for number, call in enumerate(calls):
        s.model.on(f"step{number}", Reply(calls=[call]), Reply(f"End {number}."))
    await s.start()
    for number in range(3):
        await s.ask(f"step{number}")
        prompt = await s.prompt(count=number + 1)
        assert "it may read credentials in .env" in prompt.text and "Always" not in prompt.text
        assert "inside-the-file" not in everything(s, caplog) and not s.chat.uploads
        await s.answer(prompt, 1 if number == 2 else 2)
        await s.sees(f"End {number}.")
    assert "DB_HOST=inside-the-file" in s.audit("call.ok")[0]["result"]
    assert "hunter2" not in everything(s, caplog)
