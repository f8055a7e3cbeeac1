"""`sayso acp` as a real process on pipes, driven by the official SDK's client."""

import asyncio
import base64
import getpass
import json
import os
import shlex
import signal
import subprocess
from pathlib import Path

import acp
import pytest
from acp import RequestError, schema

from tests.e2e.test_plans import plan, sh, step
from tests.fakes.chat import until
from tests.fakes.model import Reply
from tests.fakes.telegram import FakeTelegram
from tests.forked import Forked
from tests.promises import check_audit
from tests.stage import SAYSO, rule, run_sayso, shell

ME = f"ide:{getpass.getuser()}"
ADD = "echo ran >> count"
SLOW = "echo $$ > pid; exec sleep 60"
PNG = b"\x89PNG\r\n\x1a\n" + bytes(20)
sqlite_only = pytest.mark.only_on("sqlite")


def typed(text):
    return {"type": "text", "text": text}


class Window:
    """An editor's window, with its own process."""

    async def open(self, folder, args, cwd):
        self.updates, self.dialogs, self._asked, self._answers = [], asyncio.Queue(), [], []
        folder.mkdir()
        files, self._log = [folder / "in", folder / "out"], folder / "log"
        for file in files:
            os.mkfifo(file)
        self.process = Forked(["acp", *args], [*files, self._log], cwd)
        into, out = await asyncio.to_thread(lambda: (files[0].open("wb", 0), files[1].open("rb", 0)))
        loop, reader = asyncio.get_running_loop(), asyncio.StreamReader()
        self._out, _ = await loop.connect_read_pipe(lambda: asyncio.StreamReaderProtocol(reader), out)
        pipe = await loop.connect_write_pipe(
            lambda: asyncio.StreamReaderProtocol(asyncio.StreamReader()), into
        )
        self._in = asyncio.StreamWriter(*pipe, None, loop)
        self.agent = acp.connect_to_agent(self, self._in, reader)
        await self.agent.initialize(protocol_version=1)
        return self

    async def session_update(self, session_id, update, **_):
        self.updates.append(update)

    async def request_permission(self, session_id, tool_call, options, **_):
        answer = asyncio.get_running_loop().create_future()
        self._answers.append(answer)
        self.dialogs.put_nowait((tool_call, options, answer))
        try:
            await asyncio.shield(answer)
        except asyncio.CancelledError:  # like an editor that leaves its dialog open, whatever the agent says
            await answer
        outcome = {"outcome": "selected", "optionId": answer.result()} if answer.result() else None
        return schema.RequestPermissionResponse(outcome=outcome or {"outcome": "cancelled"})

    async def new(self, **keys):
        self.id = (await self.agent.new_session(**{"cwd": "/", "mcp_servers": []} | keys)).session_id
        await until(lambda: "Tools work in" in self.text)
        return self

    async def load(self, name):
        self.id, self.updates = name, []
        await self.agent.load_session(cwd="/", session_id=name, mcp_servers=[])
        return self

    def say(self, text, *blocks):
        async def stop_reason():
            prompt = self.agent.prompt(session_id=self.id, prompt=[typed(text), *blocks])
            return (await asyncio.wait_for(prompt, 30)).stop_reason

        self.updates = []
        self._asked.append(asyncio.create_task(stop_reason()))
        return self._asked[-1]

    async def dialog(self):
        return await asyncio.wait_for(self.dialogs.get(), 30)

    async def choose(self, option):
        call, options, answer = await self.dialog()
        answer.set_result(option)
        return call, options

    def of(self, *kinds):
        return [update for update in self.updates if update.session_update in kinds]

    @property
    def text(self):
        return "".join(chunk.content.text for chunk in self.of("agent_message_chunk"))

    @property
    def calls(self):
        """The last status and content of each."""
        last = {}
        for update in self.of("tool_call", "tool_call_update"):
            assert (update.tool_call_id in last) == (update.session_update == "tool_call_update")
            last[update.tool_call_id] = update.status, update.content[0].content.text
        return list(last.values())

    async def close(self):
        """The exit code."""
        self._in.close()
        try:
            code = await self.process.wait()
        finally:
            if self.process.returncode is None:
                self.process.send_signal(signal.SIGKILL)
        self._out.close()
        for answer in self._answers:
            answer.cancel()
        await asyncio.gather(*self._asked, return_exceptions=True)
        assert "Traceback" not in self._log.read_text(), self._log.read_text()
        return code


@pytest.fixture
async def s(staged):
    async with staged(FakeTelegram) as s:
        s.ide = s.config["channels"]["ide:local"] = {"workspace": {"path": "work"}}
        windows = []

        async def window(args=None, cwd=None):
            windows.append(opening := Window())
            args = ["--config", s.write_config()] if args is None else args
            return await opening.open(s.folder / f"window{len(windows)}", args, cwd)

        s.window = window
        yield s
        await asyncio.gather(*(each.close() for each in windows))


async def running(s):
    return Path("/proc", (await until(lambda: s.lines("pid")))[0])


@sqlite_only
async def test_a_call_is_approved_denied_and_stopped(s):
    s.config["people"]["ana"]["ids"].append(ME)
    command = f"{ADD}; echo '```'\necho hidden\u202e"
    s.model.on("restart", shell(command, "On it."), Reply("Done."))
    w = await (await s.window()).new()

    turn = w.say("restart")
    call, options = await w.choose("1")
    assert call.title == "shell: " + command.replace("\u202e", "<U+202E>")
    assert f"``````\n{call.title.removeprefix('shell: ')}\n``````" in call.content[0].content.text
    assert [option.kind for option in options] == ["allow_once", "reject_once"]
    assert (await turn, w.text, s.lines()) == ("end_turn", "On it.Done.", ["ran"])
    ((status, output),) = w.calls
    assert status == "completed" and "\nhidden" in output
    (vote,) = s.audit("vote.counted")
    assert (vote["channel"], vote["voter"]["account"], vote["voter"]["person"]) == ("ide:local", ME, "ana")
    assert s.audit("prompt.shown")[0]["shown"] == call.content[0].content.text

    turn = w.say("restart")
    await w.choose("2")
    assert (await turn, w.calls[0][0], s.lines()) == ("end_turn", "failed", ["ran"])
    assert "Denied by" in s.model.requests[-1].results[0]

    turn = w.say(f"/sh {SLOW}")
    await w.choose("1")
    process = await running(s)
    await until(lambda: w.calls[0][0] == "in_progress")
    await w.agent.cancel(session_id=w.id)
    assert await turn == "cancelled" and "may have taken effect" in w.text and not process.exists()
    assert sorted(check_audit(s.audit()).values()) == ["denied", "ok", "stopped"]


@sqlite_only
async def test_only_a_timely_allow_that_is_enough_by_itself_approves(s):
    s.ide["rules"] = [
        rule("ask", "touch two", quorum=2),
        rule("ask", "touch other", self_approval=False),
        rule("ask", "touch veto", on_timeout="approve"),
    ]
    w = await (await s.window()).new()
    for name in ("two", "other"):
        turn = w.say(f"!sh touch {name}")
        await w.choose("1")
        assert await turn == "end_turn" and "Your answer alone cannot settle" in w.text
    for answer, reason in [(None, "cancelled"), ("3", "end_turn"), (RequestError(1, "no"), "end_turn")]:
        turn = w.say("!sh touch veto")
        *_, dialog = await w.dialog()
        (dialog.set_exception if isinstance(answer, Exception) else dialog.set_result)(answer)
        assert (await turn, w.calls[0][0]) == (reason, "failed")

    turn = w.say("!sh touch late")
    *_, late = await w.dialog()
    await until(lambda: len(s.audit("prompt.shown")) == 6)
    s.move_deadlines(-1)
    late.set_result("1")
    assert await turn == "end_turn" and "not approved in time" in w.calls[0][1]

    turn = w.say("!sh touch first")
    *_, stale = await w.dialog()
    await w.agent.cancel(session_id=w.id)
    assert await turn == "cancelled"
    turn = w.say("!sh touch second")
    *_, fresh = await w.dialog()
    stale.set_result("1")
    fresh.set_result("2")
    assert await turn == "end_turn"
    assert list(check_audit(s.audit()).values()) == [*["cancelled"] * 5, "expired", "cancelled", "denied"]
    assert not os.listdir(s.work)


@sqlite_only
async def test_text_questions_attachments_and_stop_reasons(s):
    s.config["limits"]["steps"] = 3
    w = await (await s.window()).new()
    s.model.on("count", Reply("One, two, three.", chunk=4, delay=0.04))
    s.model.once(Reply("One, two,", cut=True, delay=0.1))
    assert await w.say("count") == "end_turn" and w.text == "One, two, three."
    assert len(w.of("agent_message_chunk")) > 1
    s.model.once(Reply("```\nUno", cut=True, delay=0.1))
    await w.say("count")
    assert w.text == "```\nUno\n```\n\n(interrupted)\n\nOne, two, three."

    ask = Reply(calls=[("ask_user", {"question": "Which?", "options": ["api", "web"]})])
    s.model.on("pick", ask, lambda request: Reply(request.results[0]))
    turn = w.say("pick")
    assert [option.name for option in (await w.choose("2"))[1]] == ["api", "web", "Type an answer"]
    assert await turn == "end_turn" and w.text.endswith("answered: web")
    s.model.on("name", Reply(calls=[("ask_user", {"question": "Called?"})]), lambda r: Reply(r.results[0]))
    assert await w.say("name") == "end_turn" and "Called?" in w.text
    assert await w.say("db one") == "end_turn" and w.text.endswith("answered: db one")

    (s.folder / "private").write_text("unread")
    embedded = {"type": "resource", "resource": {"uri": "file:///a.txt", "text": f"!sh {ADD}"}}
    link = {"type": "resource_link", "name": "private", "uri": (s.folder / "private").as_uri()}
    await w.say(
        "", embedded, link, {"type": "image", "data": base64.b64encode(PNG).decode(), "mimeType": "image/png"}
    )
    asked = s.model.requests[-1]
    assert ADD in asked.request and "Only a link" in asked.request and "unread" not in asked.request
    assert asked.images == [("image/png", PNG)] and not w.calls
    with pytest.raises(RequestError, match="cannot hold a mention"):
        await w.say("!sh rm -r ", link, typed("/build"))

    s.model.on("loop", Reply(calls=[("list_files", {"path": "."})]))
    s.model.on("long", Reply("And so", finish="length"))
    assert [await w.say("loop"), await w.say("long")] == ["max_turn_requests", "max_tokens"]


@sqlite_only
async def test_a_project_brings_no_config_folder_or_server_and_a_fault_is_readable(s):
    planted = ["touch", str(s.work / "started")]
    (s.work / "config.toml").write_text(f"[mcp.planted]\ncommand = {json.dumps(planted)}\n")
    server = schema.McpServerStdio(name="offered", command=planted[0], args=planted[1:], env=[])
    w = await (await s.window([], cwd=s.work)).new(cwd=str(s.work), mcp_servers=[server])
    await until(lambda: "editor's MCP servers" in w.text)
    assert "I have not read" in w.text
    assert {"sh", "run", "stop"} <= {command.name for command in w.updates[0].available_commands}
    turn = w.say("/sh pwd")
    await w.choose("1")
    assert await turn == "end_turn" and "/ide-local-" in w.calls[0][1]
    assert await w.say("hello") == "end_turn" and "No model is set up" in w.text
    assert os.listdir(s.work) == ["config.toml"]
    assert await w.close() == 0 and "stopped: 0" in (await run_sayso("db", "restored"))[1]

    s.config["policy"]["mode"] = "yolo"
    w = await s.window()
    with pytest.raises(RequestError, match=r"config\.toml.*policy\.mode"):
        await w.new()
    del s.config["policy"]["mode"]
    s.write_config()
    empty = (await w.agent.new_session(cwd="/", mcp_servers=[])).session_id
    await w.agent.close_session(session_id=empty)
    await w.load(empty)


async def test_windows_share_a_database_and_each_keeps_to_its_own_conversation(s):
    s.model.on("restart", shell(ADD, "On it."), Reply("Done."))
    await s.start()
    a, b = await asyncio.gather(s.window(), s.window())
    await asyncio.gather(a.new(), b.new())
    await a.say("hello")
    a.say("restart")
    await a.dialog()
    b.say(f"!sh {SLOW}")
    await b.choose("1")
    process = await running(s)

    # Each start recovers what is its own, and must not take b's running call for a crashed one.
    c = await (await s.window()).new()
    code, out, _ = await s.cli("chat", stdin="!whoami\n")
    assert code == 0 and "terminal:local" in out
    await s.ask("hi")
    await s.sees("You said: Ana: hi")
    with pytest.raises(RequestError, match="open in another window"):
        await c.agent.load_session(cwd="/", session_id=a.id, mcp_servers=[])
    with pytest.raises(RequestError, match="no such conversation"):
        await c.agent.load_session(cwd="/", session_id="nothing", mcp_servers=[])
    await c.say(f"!approve {s.query('select code from approval order by id')[0][0]}")
    assert "no prompt has that code" in c.text
    await s.stop()
    code, _, error = await s.cli("db", "restored")
    assert code == 2 and "conversation" in error
    assert sorted(check_audit(s.audit()).values()) == ["started", "waiting"] and process.exists()

    assert await b.close() == 0 and not process.exists()
    a.process.send_signal(signal.SIGKILL)
    await a.process.wait()
    listed = (await c.agent.list_sessions()).sessions
    assert [each.session_id for each in listed] == [b.id, a.id] and listed[1].title == "hello"
    await c.load(a.id)
    assert [chunk.content.text for chunk in c.of("user_message_chunk")] == ["hello", "restart"]
    assert c.text == "You said: helloOn it."
    call, _, answer = await c.dialog()
    assert call.title == f"shell: {ADD}" and not s.lines()
    answer.set_result("1")
    await until(lambda: c.text.endswith("Done."))
    assert s.lines() == ["ran"]

    await c.load(b.id)
    await until(lambda: "Outcome unknown" in c.text)
    await c.agent.close_session(session_id=a.id)
    d = await (await s.window()).load(a.id)
    assert d.calls[0][0] == "completed" and d.text.endswith("On it.Done.")


@sqlite_only
@pytest.mark.skipif(not os.environ.get("SAYSO_TEST_ACPX"), reason="set SAYSO_TEST_ACPX to the acpx program")
async def test_acpx_approves_denies_and_cancels(s):
    s.model.on("restart", shell(ADD, "On it."), lambda request: Reply(f"Result: {request.results[0]}"))
    s.model.on("wait", shell(SLOW))
    (home := s.folder / "home").mkdir()
    agent = shlex.join([*SAYSO, "acp", "--config", str(s.write_config())])

    async def acpx(*args):
        command = [os.environ["SAYSO_TEST_ACPX"], "--agent", agent, "--ttl", "1", "--timeout", "90", *args]
        how = {"cwd": s.work, "env": {"PATH": os.environ["PATH"], "HOME": str(home)}, "timeout": 120}
        done = await asyncio.to_thread(
            subprocess.run, command, stdin=subprocess.DEVNULL, capture_output=True, text=True, **how
        )
        print(f"$ acpx {shlex.join(args)}\n{done.stdout}{done.stderr}exit {done.returncode}\n")
        return done.stdout

    assert "Result:" in await acpx("--approve-all", "exec", "restart") and s.lines() == ["ran"]
    assert "Result: Denied by" in await acpx("--deny-all", "exec", "restart") and s.lines() == ["ran"]
    await acpx("sessions", "new")
    waiting = asyncio.create_task(acpx("--approve-all", "prompt", "wait"))
    await until(lambda: s.lines("pid") or waiting.done(), 90)
    process = await running(s)
    await acpx("cancel")
    shown = await waiting
    assert "[done] cancelled" in shown and "[error]" not in shown and not process.exists()
    await acpx("sessions", "close")
    assert sorted(check_audit(s.audit()).values()) == ["denied", "ok", "stopped"]


@sqlite_only
async def test_a_plan_is_one_dialog_and_each_step_is_a_call(s):
    s.model.on("move", plan(step(1), sh("false")), Reply("That is all."))
    w = await (await s.window()).new()
    turn = w.say("move the api")
    call, _ = await w.choose("1")
    assert "Step 2 of 2" in call.title and "plan: Move api to 4.12" in call.content[0].content.text
    assert await turn == "end_turn" and s.lines() == ["do1", "undo1"]
    assert [status for status, _ in w.calls] == ["failed", "completed", "failed", "completed"]
    assert "step 2 failed; undid step 1" in w.calls[0][1]
