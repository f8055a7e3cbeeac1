"""Messages, answers, timeouts, stops, policy changes and crashes in any order, on the real database.

The edges are in memory here, so that thousands of steps take seconds.
"""

import asyncio
import itertools
import json
import shutil
import tempfile
from dataclasses import replace
from datetime import timedelta
from pathlib import Path

from hypothesis import settings
from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, invariant, rule

from hosts.contract import Traits
from hosts.delivery.dispatcher import Delivery
from hosts.formatting.presenter import text_of
from runtime.audit import audit_log
from runtime.model.contract import Answer, Proposal
from runtime.protocol import Message, Place, Press, Ref, Sender
from runtime.secrets import Secrets
from runtime.service.runtime import Runtime, make_app_context
from runtime.settings import Settings
from runtime.store.database import open_database
from runtime.store.transactions import wall_clock
from runtime.tools.builtin.shell import Shell
from runtime.tools.contract import Result
from tests.effort import FULL
from tests.promises import check_audit
from tests.shortcuts import migrated_sqlite
from tests.stage import ASKS

PLACES = [Place("memory:one", "a"), Place("memory:one", "b"), Place("memory:two")]
places = st.sampled_from(PLACES)
users = st.sampled_from(["ana", "ana", "dee", "ben", "eve"])
changes = st.sampled_from(["mode auto", "mode read-only for 1m", "allow shell", "deny shell for 1m", "reset"])
patience = st.sampled_from([0, 1, 3, 1000])  # looks at the bot before the next thing happens


class World:
    """The platform, the model and the shell: all that outlives the bot."""

    name, listening = "memory", True

    def __init__(self):
        self.skew = timedelta(days=1)
        self.orders = itertools.count(1)
        self.posts = {}  # key -> (place, ref, bubble)
        self.runs = []
        self.slow = set()

    def now(self):
        return wall_clock() + self.skew

    def ref(self):
        order = next(self.orders)
        return Ref(str(order), order, self.now())

    def traits(self, place):
        return Traits(can_edit=True, has_buttons=True, can_find=True, edit_interval=0)

    def fits(self, bubble):
        return True

    async def send(self, place, bubble, key):
        assert key not in self.posts
        self.posts[key] = (place, self.ref(), bubble)
        await asyncio.sleep(0.002)
        return self.posts[key][1]

    async def edit(self, place, message, bubble):
        (key,) = [key for key, (_, ref, _) in self.posts.items() if ref.id == message]
        self.posts[key] = (*self.posts[key][:2], bubble)

    async def earlier(self, place, before, most):
        return []

    async def acknowledge(self, place, message):
        """Nothing shows it here."""

    async def find(self, place, key, since):
        return self.posts[key][1] if key in self.posts else None

    def client(self, table):
        return self

    async def ask(self, instructions, history, tools, listener, summaries):
        assert all(call.result for past in history for step in past.steps for call in step.calls)
        request, step = history[-1].request.partition(": ")[2], len(history[-1].steps)
        listener.add(f"{request} step")
        await asyncio.sleep(0.002)
        wanted = 0 if step else request.count("!")
        calls = (Proposal("", "shell", json.dumps({"command": f"job {request} {n}"})) for n in range(wanted))
        return Answer(f"{request} step {step}", tuple(calls))

    async def run(self, args, workspace, call_id, live):
        self.runs.append((call_id, args["command"]))
        if "slow" in args["command"]:
            self.slow.add(waiting := asyncio.get_running_loop().create_future())
            waiting.add_done_callback(self.slow.discard)
            await waiting
        return Result(True, "fine")


class Interleavings(RuleBasedStateMachine):
    def __init__(self):
        super().__init__()
        self.folder, self.loop, self.world = Path(tempfile.mkdtemp()), asyncio.new_event_loop(), World()
        access = {"admins": ["memory:dee"], "members": ["memory:ana", "memory:ben"]}
        config = Settings.model_validate(
            {
                "model": {"name": "memory"},
                "access": access,
                "workspace": {"path": self.folder, "sandbox": "off"},
            }
        )
        shell = Shell(Secrets({}))
        shell.run = self.world.run
        self.app = replace(
            make_app_context(config, Secrets({}), ["memory"], [], {}, self.folder),
            fixed_tools={"shell": shell},
        )
        self.arrivals, self.requests, self.stopped = [], [], set()
        (self.folder / "db").write_bytes(migrated_sqlite())
        self.loop.run_until_complete(self.boot())

    async def boot(self):
        self.delivery, self.engine = Delivery([self.world]), open_database(self.folder / "db")
        self.runtime = Runtime(self.engine, self.app, self.world, self.delivery, self.world.now)
        self.delivery.outbox = self.runtime.outbox
        await self.runtime.start()

    async def crash(self):
        self.runtime.store._on_commit = lambda effects: None
        self.delivery._closed = True
        await self.runtime.housekeeper.close()
        while others := asyncio.all_tasks() - {asyncio.current_task()}:
            for task in others:
                task.cancel()
            await asyncio.gather(*others, return_exceptions=True)
        await self.runtime.store.close()

    async def watch(self, looks):
        for _ in range(looks):
            if len(self.runtime.runner._tasks) <= len(self.world.slow) and not self.delivery.busy:
                return
            await asyncio.sleep(0.004)

    def arrive(self, arrival, looks):
        self.arrivals.append(arrival)
        self.loop.run_until_complete(self.runtime.receive(arrival))
        self.loop.run_until_complete(self.watch(looks))

    def say(self, place, user, text, looks, to="bot", may_steer=False):
        ref = self.world.ref()
        sender = Sender(f"memory:{user}", user)
        self.arrive(Message(ref.id, place, sender, text, ref, to=to, may_steer=may_steer), looks)

    def prompts(self):
        return [
            (place, bubble)
            for place, _, bubble in self.world.posts.values()
            if getattr(bubble, "buttons", ())
        ]

    @rule(place=places, kind=st.sampled_from(["", "!", "!!", "slow!"]), looks=patience)
    def request(self, place, kind, looks):
        self.requests.append((place, text := f"r{len(self.requests)}.{kind}"))
        self.say(place, "ana", text, looks)

    @rule(place=places, looks=patience)
    def steer(self, place, looks):
        self.say(place, "ana", "also", looks, may_steer=True)

    @rule(
        user=users,
        number=st.sampled_from("1123"),
        pick=st.integers(0, 2),
        press=st.booleans(),
        looks=patience,
    )
    def answer(self, user, number, pick, press, looks):
        prompts = self.prompts() or [(PLACES[pick], None)]
        place, card = prompts[pick % len(prompts)]
        if press and card:
            value = number + card.buttons[0].value[1:]
            self.arrive(Press(self.world.ref().id, place, Sender(f"memory:{user}", user), value), looks)
        else:
            self.say(place, user, number, looks, to="nobody")

    @rule(place=places, crash=st.booleans())
    def get_a_call_running(self, place, crash):
        """Chance alone seldom lines these up."""
        self.request(place, "slow!", 1000)
        for pick in range(len(self.prompts())):
            self.answer("ana", "1", pick, True, 1000)
        if crash:
            self.restart()
            self.loop.run_until_complete(self.watch(1000))

    @rule(pick=st.integers(0, 50))
    def redeliver(self, pick):
        if self.arrivals:
            self.arrive(self.arrivals[pick % len(self.arrivals)], 0)

    @rule(place=places, user=users, change=changes)
    def change_policy(self, place, user, change):
        self.say(place, user, f"!policy {change}", 0)

    @rule(place=places, looks=patience)
    def stop(self, place, looks):
        self.stopped |= {text for where, text in self.requests if where == place}
        self.say(place, "ana", "!stop", looks)

    @rule(seconds=st.sampled_from([3, 90, 700]), looks=patience)
    def time_passes(self, seconds, looks):
        self.world.skew += timedelta(seconds=seconds)
        for waiting in list(self.world.slow):
            if not waiting.done():
                waiting.set_result(None)
        self.loop.run_until_complete(self.runtime.housekeeper.sweep())
        self.loop.run_until_complete(self.watch(looks))

    @rule()
    def restart(self):
        self.loop.run_until_complete(self.crash())
        self.loop.run_until_complete(self.boot())

    @invariant()
    def nothing_runs_twice(self):
        commands = [command for _, command in self.world.runs]
        assert len(commands) == len(set(commands))

    def teardown(self):
        try:
            for _ in range(4 * len(self.requests) + 2):
                self.time_passes(700, 1000)
                if not (self.prompts() or self.runtime.runner.busy or self.delivery.busy):
                    break
            self.check_the_end([json.loads(line) for line in audit_log.lines(self.engine)])
        finally:
            self.loop.run_until_complete(self.crash())
            self.loop.close()
            shutil.rmtree(self.folder)

    def check_the_end(self, entries):
        assert not self.prompts()
        states = check_audit(entries)
        assert not set(states.values()) & {"proposed", "waiting", "cleared", "started"}
        assert all(states[call] in ("ok", "stopped", "unknown") for call, _ in self.world.runs)
        stopped = set()
        for entry in entries:
            if entry["event"] == "turn.stopped":
                stopped.add(entry["turn"])
            assert not (entry["event"] == "call.started" and entry["turn"] in stopped)
            assert entry["event"] != "vote.counted" or entry["voter"]["name"] in ("ana", "dee")
            assert entry["event"] != "policy.changed" or entry["by"]["name"] == "dee"
        for place in PLACES:
            texts = [text_of(bubble) for where, _, bubble in self.world.posts.values() if where == place]
            assert not any("bug" in text or "⏳" in text for text in texts)
            assert not any(text.startswith(ASKS) for text in texts)
            steps = [text.split() for text in texts if text.startswith("r") and len(text.split()) == 3]
            order = [(int(request[1:].partition(".")[0]), step) for request, _, step in steps]
            assert order == sorted(set(order))
            unanswered = {t for where, t in self.requests if where == place} - {step[0] for step in steps}
            assert len(unanswered - self.stopped) <= sum("crashed 3 times" in text for text in texts)


test_any_interleaving_keeps_the_promises = Interleavings.TestCase
test_any_interleaving_keeps_the_promises.settings = settings(
    max_examples=40 if FULL else 12, stateful_step_count=40 if FULL else 30
)
