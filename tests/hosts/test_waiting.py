"""What delivery waits for, and what it forgets."""

import asyncio
from datetime import UTC, datetime
from types import SimpleNamespace
from unittest.mock import AsyncMock

from hosts.contract import Limit
from hosts.delivery import conversation_sender, pacing
from hosts.web.host import WebHost
from runtime.protocol import Activity, CallState, CallStatus, OutboxItem, Place
from tests.fakes.chat import until


def test_idle_chats_are_forgotten_and_busy_ones_are_not(monkeypatch):
    clock = SimpleNamespace(monotonic=lambda: now)
    monkeypatch.setattr(pacing, "time", clock)
    now, pacer, rare = 0, pacing.Pacer(), [Limit("busy", 1, 36_000)]
    pacer.spend(rare)
    pacer.pause("paused", 36_000)
    for now in range(5000):
        pacer.spend([Limit(f"chat {now}", 3, 3)])
        pacer.pause(f"chat {now}", 3)
    assert len(pacer._spent) <= pacing._FIRST_SWEEP and len(pacer._paused._until) == 4
    assert pacer.delay("busy", rare) > 30_000 and pacer.delay("paused", ()) == 36_000 - 4999


async def test_a_running_calls_words_do_not_wait_behind_its_status_line(monkeypatch):
    monkeypatch.setattr(conversation_sender, "_QUICK_CALL", 600)
    running = Activity((CallStatus("coder", "fix it", CallState.STARTED),), "web:ana")
    item, outbox = OutboxItem(1, "status", running, 1, datetime.now(UTC), []), AsyncMock()
    outbox.next.side_effect = lambda place: None if outbox.delivered.called else item
    outbox.posted.return_value, outbox.delivered.return_value = [], None
    host, place = WebHost(), Place("web:ana")
    way_out = conversation_sender.ConversationSender(host, place, outbox, pacing.Pacer())
    way_out.wake()
    with host.watching(place) as watcher:
        task = asyncio.create_task(way_out.run())
        await until(lambda: outbox.next.called)
        assert not outbox.delivered.called
        way_out.draft(SimpleNamespace(slot="words", requester="web:ana", size=7, text=lambda: "Looking"))
        await until(lambda: watcher.draft == ("words", "Looking"))
    assert outbox.delivered.called
    way_out.draft(None)
    task.cancel()


async def test_what_gives_way_leaves_room_in_shared_limits_and_is_not_slowed_by_its_own():
    pacer, own, shared = pacing.Pacer(), Limit("chat 1", 3, 600), Limit("all", 10, 600)
    for _ in range(2):
        await asyncio.wait_for(pacer.give_way("chat 1", [own, shared], 0.2), 30)
        pacer.spend([own, shared])
    waiting = asyncio.create_task(pacer.give_way("chat 1", [own, shared], 0.2))
    await asyncio.sleep(0.01)
    assert not waiting.done() and not pacer.delay("chat 2", [shared])
    waiting.cancel()
