"""`search_history` and `!history`, which must behave alike on both databases."""

import asyncio

import pytest

from runtime.maintenance import channel_moves
from tests.fakes.model import Reply
from tests.stage import code_of, rule, shell

FOUND, NOTHING, PARTLY = "Earlier in this channel", "has those words", "match in part"


async def history(s, words, user="ana", place=None):
    before = len(s.texts(place))
    await s.ask(f"!history {words}", user, place)
    await s.idle()
    return "\n".join(s.texts(place)[before:])


async def asked(s, text, user="ana", place=None):
    await s.ask(text, user, place)
    await s.idle()


async def test_history_says_who_asked_who_approved_and_what_came_of_it(telegram):
    s = telegram
    s.channel["approvers"] = ["ben"]
    s.model.on("is slow", shell("echo restarted deploy/api; echo 磁盘满了"), Reply("The pool was exhausted."))
    s.model.on("wipe", shell("echo wiping deploy/worker api"), Reply("I left it."))
    search = Reply(calls=[("search_history", {"query": "deploy/api"})])
    s.model.on("last time", search, shell("echo restarted deploy/api; echo 磁盘满了"), Reply("Done again."))
    await s.start()
    await asked(s, "checkout is slow, KubePodCrashLooping, Größe")
    await s.answer(await s.prompt(), 1, "ben")
    await s.sees("exhausted")
    await asked(s, "wipe it")
    await s.say(f"!deny {code_of(await s.prompt(count=2))} not on a Friday", "ben")
    await s.sees("I left it.")
    await s.idle()

    await asked(s, "what did we do last time?")
    (result,) = s.model.requests[-1].results
    for part in ("asked by Ana", "checkout is slow", "Approved by Ben; succeeded", "pool was exhausted"):
        assert part in result
    assert "An earlier approval allows nothing now" in result and "wiping" not in result
    await s.prompt(count=3)  # The same call asks again, and the commands below do not wait behind it.

    for query in ("KubePodCrashLooping", "crash loop", "磁盘", "grosse", "restarting", '"pool" -(exhausted*'):
        found = await history(s, query)
        assert FOUND in found and "checkout is slow" in found and "wiping" not in found, query
    assert "Denied by Ben, so it did not run. Reason: not on a Friday" in await history(s, "wipe")
    both = await history(s, "api")
    assert both.index("wiping") < both.index("checkout")
    partly = await history(s, "why was the checkout pool so unwell")
    assert PARTLY in partly and "exhausted" in partly
    for query in ("zebra", "zebra' OR 'x' | !y:* & NEAR(a b) --", "words:zebra \\"):
        assert NOTHING in await history(s, query), query
    assert "Give some words" in await history(s, "*")
    assert "at most 12 words" in await history(s, " ".join(map(str, range(13))))


async def test_old_turns_are_found_behind_many_newer_ones(telegram):
    s = telegram
    await s.start()
    await asked(s, "an old walrus")
    skip_ids = "select setval('turn_id_seq', 5000)" if s.url else "update sqlite_sequence set seq = 5000"
    s.query(skip_ids)
    await asked(s, "a new walrus")
    found = await history(s, "walrus")
    assert found.count("Request:") == 2 and found.index("a new walrus") < found.index("an old walrus")


async def test_history_stays_in_its_channel_follows_a_move_and_is_pruned(telegram):
    s = telegram
    other, direct = s.chat.group(2), s.chat.direct("ana")
    s.config["policy"]["rules"] = [rule("allow")]
    job = Reply(
        calls=[("shell", {"command": "until [ -e go ]; do sleep 0.05; done; cat go", "background": True})]
    )
    s.model.on("in the background", job, Reply("Started."))
    await s.start()
    for word, place in (("walrus", s.place), ("heron", other), ("badger", direct)):
        await asked(s, f"an animal: {word}", place=place)
    for word, place in (("walrus", s.place), ("heron", other), ("badger", direct)):
        found = await history(s, "animal", place=place)
        assert [each for each in ("walrus", "heron", "badger") if each in found] == [word]
    assert NOTHING in await history(s, "badger", "dee", s.chat.direct("dee"))
    s.chat.direct("eve")  # She is told there that she has no access.
    assert "walrus" not in await history(s, "animal", "eve")
    s.query("update turn set person = 'ben' where direct")  # Two people may share a terminal's channel.
    assert NOTHING in await history(s, "badger", place=direct)

    await asked(s, "do it in the background")
    (s.work / "go.new").write_text("pelican")
    (s.work / "go.new").rename(s.work / "go")
    while "Output: pelican" not in (found := await history(s, "pelican")):
        await asyncio.sleep(0.2)
    assert "Ran unasked; succeeded" in found

    moved = s.chat.group(3)
    await s.app.runtime.store.run(channel_moves.rename, other.channel, moved.channel)
    await asked(s, "an animal: stork", place=moved)
    found = await history(s, "animal", place=moved)
    assert "heron" in found and "stork" in found and "walrus" not in found

    in_the_file = "select 1 from history_search_data where instr(block, cast('elican' as blob))"
    assert s.url or s.query(in_the_file)
    await s.time_passes(days=31)
    await s.app.runtime.housekeeper.tidy()
    assert not s.query("select * from history_entry")
    if not s.url:
        assert not s.query("select rowid from history_search('walrus')") and not s.query(in_the_file)
        s.query("insert into history_search (history_search, rank) values ('integrity-check', 1)")


@pytest.mark.only_on("sqlite")
async def test_a_question_asked_in_another_channel_neither_searches_this_one_nor_enters_it(telegram):
    s, elsewhere = telegram, telegram.chat.group(2)
    s.channel["route"] = elsewhere.channel
    s.model.on("roll back", shell("touch ran"))
    s.model.on("before", Reply(calls=[("search_history", {"query": "walrus"})]), Reply("I looked."))
    await s.start()
    await asked(s, "a private walrus")
    await asked(s, "roll back")
    await s.prompt(elsewhere)
    await asked(s, "!ask seen before, heron?", place=elsewhere)
    assert "history is closed" in s.model.requests[-1].results[0]
    assert NOTHING in await history(s, "heron")
    await asked(s, "!ask seen before?")
    assert "a private walrus" in s.model.requests[-1].results[0]
