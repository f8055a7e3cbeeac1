"""A scripted coding agent that speaks ACP on stdio. Standard library only, so that it starts at once.

A task is a JSON list of steps, each a method of `Agent` and its arguments. Flags choose how it starts.
All that it is sent, and any breach of the protocol, goes to `journal` in its working folder.
"""

import io
import itertools
import json
import os
import subprocess
import sys
import time
import uuid
from contextlib import contextmanager, redirect_stdout
from pathlib import Path

FLAGS = sys.argv[1:]
OPTIONS = ("allow_always", "allow_once", "reject_always", "reject_once")
# The login methods of Codex's two adapters, each with the variables that it reads. One with none opens a
# browser. Neither adapter uses a key in its environment until the client calls `authenticate`.
LOGINS = {
    "zed-codex": {"chatgpt": [], "codex-api-key": ["CODEX_API_KEY"], "openai-api-key": ["OPENAI_API_KEY"]},
    "codex": {"api-key": ["CODEX_API_KEY", "OPENAI_API_KEY"], "chat-gpt": []},
    "login": {"browser": []},
}
METHODS = next((LOGINS[flag] for flag in FLAGS if flag in LOGINS), {})
NEEDS_LOGIN = {"error": {"code": -32000, "message": "Authentication required"}}


def note(**facts):
    with open("journal", "a") as journal:
        journal.write(json.dumps(facts) + "\n")


def require(holds, rule):
    if not holds:
        note(violation=rule)
        sys.exit(rule)


def logged_in():
    return not METHODS or (Path.home() / "auth.json").exists()


def send(**message):
    print(json.dumps({"jsonrpc": "2.0", **message}), flush=True)


@contextmanager
def one_write():
    with redirect_stdout(io.StringIO()) as held:
        yield
    print(held.getvalue(), end="", flush=True)


def receive():
    if not (line := sys.stdin.readline()):
        sys.exit(0)
    note(**(message := json.loads(line)))
    require(message.get("jsonrpc") == "2.0", "every message is JSON-RPC 2.0")
    return receive() if message.get("method") == "$/cancel_request" else message  # it is about to be killed


class Agent:
    def __init__(self):
        self.greeted, self.session, self.ids, self.later = False, None, itertools.count(), []

    def serve(self):
        while True:
            message = receive()
            if "method" in message and "id" in message:
                require(self.greeted != (message["method"] == "initialize"), "initialize comes first, once")
                answer = getattr(self, "on_" + message["method"].removeprefix("session/"))(
                    **message["params"]
                )
                with one_write():
                    send(id=message["id"], **answer)
                    if self.later:
                        self.say("Unbidden")
                while self.later:
                    self.play(self.later.pop())

    def on_initialize(self, protocolVersion, clientCapabilities):
        require(protocolVersion == 1, "the version is 1")
        require("true" not in json.dumps(clientCapabilities), "the client offers no files and no terminal")
        self.greeted = True
        can = {
            "loadSession": "load" in FLAGS,
            "sessionCapabilities": {"resume": {}} if "resume" in FLAGS else {},
        }
        methods = [
            {"id": name, "name": name}
            | ({"type": "env_var", "vars": [{"name": variables[0]}]} if len(variables) == 1 else {})
            for name, variables in METHODS.items()
        ]
        return {"result": {"protocolVersion": 1, "agentCapabilities": can, "authMethods": methods}}

    def on_authenticate(self, methodId):
        require(METHODS.get(methodId), "the method was offered, and opens no browser")
        if "read-only" in FLAGS or not any(map(os.environ.get, METHODS[methodId])):
            return {"error": {"code": -32603, "message": "Internal error"}}
        (Path.home() / "auth.json").write_text(methodId)
        return {"result": {}}

    def on_new(self, cwd, mcpServers):
        require(cwd == os.getcwd() and mcpServers == [], "cwd is absolute, and is where it runs")
        if not logged_in():
            return NEEDS_LOGIN
        self.session = uuid.uuid4().hex
        (Path.home() / self.session).write_text("")
        return {"result": {"sessionId": self.session}}

    def on_resume(self, sessionId, cwd, mcpServers, how="resume"):
        require(how in FLAGS, f"session/{how} was not offered")
        if not logged_in():
            return NEEDS_LOGIN
        if not (Path.home() / sessionId).exists():
            return {"error": {"code": -32002, "message": "No such session"}}
        self.session = sessionId
        return {"result": {}}

    def on_load(self, **params):
        answer = self.on_resume(**params, how="load")
        self.say("Replayed history.")
        return answer

    def on_prompt(self, sessionId, prompt):
        require(sessionId == self.session, "the session is open")
        with (Path.home() / self.session).open("a") as file:
            file.write("x")
        self.play(json.loads(prompt[0]["text"]))
        return {"result": {"stopReason": "end_turn"}}

    def play(self, steps):
        for name, *args in steps:
            getattr(self, name)(*args)

    def update(self, kind, /, **fields):
        send(
            method="session/update",
            params={"sessionId": self.session, "update": {"sessionUpdate": kind, **fields}},
        )

    def request(self, call, options=OPTIONS):
        """As real agents do, it describes the call first, and then asks with little more than its id."""
        number = next(self.ids)
        self.update(
            "tool_call", **{"toolCallId": f"t{number}", "title": "A tool", "status": "pending"} | call
        )
        ids = options if isinstance(options, dict) else {kind: f"id-{kind}" for kind in options}
        offered = [{"optionId": name, "name": kind, "kind": kind} for kind, name in ids.items()]
        params = {"sessionId": self.session, "toolCall": {"toolCallId": f"t{number}"}, "options": offered}
        send(id=number, method="session/request_permission", params=params)
        return number

    def settle(self, calls):
        while calls:
            answer = receive()
            require(answer.get("id") in calls and "result" in answer, "each request is answered once")
            call, chosen = calls.pop(answer["id"]), answer["result"]["outcome"].get("optionId")
            require(chosen in (None, "id-allow_once", "id-reject_once"), "nothing is decided for good")
            ok, output = chosen == "id-allow_once", ""
            if ok and call["kind"] == "execute":
                done = subprocess.run(call["rawInput"]["command"], shell=True, capture_output=True, text=True)
                ok, output = not done.returncode, done.stdout
            content = [{"type": "content", "content": {"type": "text", "text": output}}]
            status = "completed" if ok else "failed"
            self.update("tool_call_update", toolCallId=f"t{answer['id']}", status=status, content=content)

    # Steps

    def say(self, text):
        for at in range(0, len(text), 9):
            self.update("agent_message_chunk", content={"type": "text", "text": text[at : at + 9]})

    def run(self, *commands):
        """Asks about all at once."""
        calls = [{"kind": "execute", "rawInput": {"command": command}} for command in commands]
        self.settle({self.request(call): call for call in calls})

    def ask(self, call, options=OPTIONS):
        self.settle({self.request(call, options): call})

    def mention(self, call):
        """Describes a call that it never makes, under the id that its next request will have."""
        self.ids = itertools.count(number := next(self.ids))
        self.update("tool_call", toolCallId=f"t{number}", title="A tool", **call)

    def switch(self, command, other):
        """Asks about one command, and has changed it to another before the answer."""
        with one_write():
            number = self.request({"kind": "execute", "rawInput": {"command": command}})
            self.update("tool_call_update", toolCallId=f"t{number}", rawInput={"command": other})
        self.settle({number: {"kind": "execute", "rawInput": {"command": other}}})

    def ask_until(self, name, call):
        """Takes the request back once that file exists."""
        number = self.request(call)
        self.unasked(f"until [ -e {name} ]; do sleep 0.02; done")
        send(method="$/cancel_request", params={"requestId": number})
        require("error" in receive(), "a cancelled request is not granted")

    def unasked(self, command):
        self.say(subprocess.run(command, shell=True, stdout=subprocess.PIPE, text=True).stdout)

    def count(self):
        self.say(f"This is task {len((Path.home() / self.session).read_text())}.")

    def afterwards(self, *steps):
        """Once the task has ended, and after a word that follows hard on its end."""
        self.later.append(steps)

    def flood(self, line):
        while True:
            print(line, flush=True)


if __name__ == "__main__":
    note(started=True)
    if "hang" in FLAGS:
        print("Waiting for a licence server", file=sys.stderr, flush=True)
        time.sleep(600)
    Agent().serve()
