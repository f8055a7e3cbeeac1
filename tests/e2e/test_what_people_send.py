"""What a person can see in a thread reaches the model once, and a typed command means what was typed."""

import asyncio
import json
import logging

from hosts.slack import history
from tests.fakes.model import Reply
from tests.fakes.pdf import pdf
from tests.stage import shell

LINK = "https://acme.slack.com/archives/C0000OPS/p1700000000000100"


async def quoted_with(s, text, **fields):
    """Make a request, and return the quotes that the model gets with it and did not have before."""
    count = len(s.model.requests)
    await s.ask(text, **fields)
    await s.idle()
    *_, before, request = ["", *s.model.requests[count].users]
    assert request.removeprefix("Ana:").strip().startswith(text)
    lines = [json.loads(line) for line in before.splitlines() if line.startswith('{"from"')]
    return [(line["from"], line["text"]) for line in lines]


async def test_a_slack_thread_reaches_the_model_once_and_edits_again(slack, caplog):
    s = slack
    s.place = s.chat.thread(text="The api is slow")
    await s.start()
    alert = {"title": "FIRING", "title_link": "https://example.com/alert"}
    await s.chat.bot_says(s.place, "", wire="", attachments=[alert])
    assert await quoted_with(s, "why?") == [
        ("Dee", "The api is slow"),
        ("Other (bot)", "FIRING (https://example.com/alert)"),
    ]

    said = await s.say("", "ben", wire="<@U0000ANA> I rolled back to v41")
    await s.chat.attach(s.place, "eve", "<@U0000ANA>", "app.log", b"disk full")
    await s.chat.bot_says(s.place, "!sh touch m")
    quotes = await quoted_with(s, "and now?")
    assert quotes[0] == ("Ben", "@Ana (U0000ANA) I rolled back to v41")
    assert [author for author, _ in quotes] == ["Ben", "Eve", "Other (bot)"]
    assert (
        '"app.log (from Eve)"' in s.model.requests[-1].request and "disk full" in s.model.requests[-1].request
    )
    assert len(s.model.requests) == 2 and not s.audit("call.")
    assert f"'Other (bot)', in {s.place.channel}: apps and workflows cannot" in caplog.text

    await s.chat.edit(said, "I rolled back to v40")
    assert await quoted_with(s, "sure?") == [("Ben (edited)", "I rolled back to v40")]
    await s.say("", "ben", wire="<@U0000ANA> before the fresh start")
    await s.say("!new")
    assert await quoted_with(s, "hello") == []


async def test_a_slack_requests_table_and_previews_come_with_it(slack, monkeypatch):
    s = slack
    monkeypatch.setattr(history, "PREVIEW_WAIT", 0)
    await s.start()
    rows = [[{"type": "raw_text", "text": f"{row}{column}"} for column in "ab"] for row in range(300)]
    table = {"blocks": [{"type": "table", "rows": rows}]}
    preview = {"is_msg_unfurl": True, "author_name": "Cy", "text": "v41 is bad", "from_url": LINK}
    quotes = await quoted_with(s, "", attachments=[table, preview])
    assert quotes[-2:] == [
        ("Ana", "\n".join(f"| {row}a | {row}b |" for row in range(300))),
        ("Cy", f"v41 is bad\n({LINK})"),
    ]
    assert [author for author, _ in quotes].count("Cy") == 1
    ((_, note),) = await quoted_with(s, LINK)
    assert f"no preview of {LINK}" in note


async def test_a_telegram_groups_messages_reach_the_model_once(telegram, caplog):
    s = telegram
    await s.start()
    assert await quoted_with(s, "why?") == []
    said = await s.say("@cy_the_sre I rolled back to v41", "ben")
    await s.chat.bot_says(s.place, "FIRING")
    quotes = await quoted_with(s, "and now?")
    assert [text for _, text in quotes] == ["@cy_the_sre I rolled back to v41", f"@{s.chat.username} FIRING"]
    assert f"in {s.place.channel}: bots cannot make requests" in caplog.text
    await s.chat.edit(said, "v40")
    assert await quoted_with(s, "sure?") == [("Ben (edited)", "v40")]


async def test_pdfs_and_utf_16_logs_are_read_with_secrets_masked(slack):
    s, text = slack, f"disk full {slack.model.api_key}"
    s.model.on("see", Reply("Seen."))
    await s.start()
    files = [pdf(text, ""), *(f"\ufeff{text}\r\n".encode(order) for order in ("utf-16-le", "utf-16-be"))]
    for data in files:
        await s.chat.attach(s.place, "ana", "see this", "report", data, mention=True)
    await s.sees("Seen.", count=3)
    await s.sees("I found no text on 1 page of report")
    assert all("disk full [secret]" in request.request for request in s.model.requests)

    await s.chat.attach(s.place, "ana", "see this", "locked.pdf", pdf("a", password="b"), mention=True)
    await s.sees("Seen.", count=4)
    await s.sees("I could not read locked.pdf: the PDF needs a password.")
    assert "I could not read locked.pdf" in s.model.requests[-1].users[-2]


async def test_commands_from_a_phone_do_what_was_meant_or_are_refused(telegram):
    s = telegram
    s.config["policy"] = {"mode": "auto"}
    await s.start()
    await s.say("\u200b！sh touch “two words” && mkdir —parents a/b")
    await s.say("!sh cat; read x; read x < /dev/tty; echo ended$?")
    await s.sees("ended1")
    await s.say("!sh mkdir –p c")
    await s.sees("en dash")
    await s.say("!sh touch d  e  f", entities=[{"type": "spoiler", "offset": 12, "length": 3}])
    await s.sees("turned part of that command into formatting")
    await s.say("!sh touch __g__", entities=[{"type": "code", "offset": 4, "length": 11}])
    await s.say("`!sh touch h`")
    await s.say("```\n!sh touch i\n```")
    await s.idle()
    assert sorted(path.name for path in s.work.iterdir()) == ["__g__", "a", "h", "i", "two words"]


async def test_an_outsiders_request_and_an_edited_request_are_quoted_once(each):
    s = each
    s.chat.direct("eve")
    await s.start()
    first = await s.ask("restart api")
    await s.idle()
    await s.ask("host 5 is the bad one", "eve")
    await s.idle()
    ((author, text),) = await quoted_with(s, "see what Eve said")
    assert (author, text.endswith("host 5 is the bad one")) == ("Eve", True)
    await s.chat.edit(first, "restart web")
    ((author, text),) = await quoted_with(s, "I corrected it")
    assert (author, text.endswith("restart web")) == ("Ana (edited)", True)
    assert await quoted_with(s, "go on") == []


async def test_a_slack_thread_that_was_not_read_comes_with_the_next_request(slack):
    s = slack
    s.place = s.chat.thread(text="The db is down")
    await s.start()
    s.chat.errors["conversations.replies"] = "internal_error"
    ((_, note),) = await quoted_with(s, "look")
    assert "could not read this thread" in note
    s.chat.errors.clear()

    reading, stopped = asyncio.Event(), asyncio.Event()

    async def hold(method, when):
        if method == "conversations.replies":
            reading.set()
            await stopped.wait()

    s.chat.on_request = hold
    await s.ask("look again")
    await reading.wait()
    await s.say("!stop")
    await s.idle()
    stopped.set()
    assert ("Dee", "The db is down") in await quoted_with(s, "once more")
    assert await quoted_with(s, "go on") == []


async def test_the_people_in_a_slack_request_are_named(slack):
    await slack.start()
    quotes = await quoted_with(slack, "ask", place=slack.chat.group(), wire="ask <@U0000BEN>")
    assert quotes == [("sayso", "[The request mentions @Ben (U0000BEN).]")]


async def test_reactions_reach_the_model_once_and_approve_nothing(each, caplog):
    s, on_telegram = each, each.chat.name == "telegram"
    caplog.set_level(logging.INFO)
    s.place = s.chat.thread()
    if on_telegram:
        s.chat.set_standing(s.place, "administrator")
    s.model.on("restart", shell("touch restarted"), Reply("Not done."))
    await s.start()
    first = await s.ask(f"Is {s.model.api_key} the old key?")
    await s.idle()
    await s.ask("restart")
    prompt = await s.prompt()
    await s.chat.react(prompt, "ana", "👍")
    await s.chat.react(first, "ben", "👎")
    await s.say("!status")
    await s.idle()
    assert prompt.buttons and not s.audit("call.started")
    assert ("A reaction approves nothing" in caplog.text) == on_telegram
    await s.answer(prompt, 2)
    await s.sees("Not done.")
    old, own = [quote for quote in await quoted_with(s, "and now?") if "[reactions" in quote[1]]
    assert "Is [secret] the old key?" in old[0] and "👎" in old[1] and "Ben" in old[1]
    assert "Denied" in own[0] and "👍" in own[1] and "Ana" in own[1]
    assert await quoted_with(s, "go on") == []
    await s.say("!new")
    assert await quoted_with(s, "hello") == []


async def test_edits_and_reactions_in_a_direct_telegram_chat_reach_the_model(telegram):
    s = telegram
    s.place = s.chat.direct("ana")
    await s.start()
    first = await s.say("look at api")
    await s.idle()
    await s.chat.edit(first, "look at api")  # Telegram may report a reaction as an edit too.
    await s.chat.react(first, "ana", "👍")
    await s.chat.react(first, "ana", "")
    assert await quoted_with(s, "go on") == []
    await s.chat.edit(first, "look at web")
    await s.chat.react(first, "ana", "🔥")
    edit, reaction = await quoted_with(s, "I corrected it")
    assert (edit, reaction[1]) == (("Ana (edited)", "look at web"), "[reactions: 🔥 from Ana]")


async def test_a_quoted_command_and_a_number_for_another_telegram_chat_run_nothing(telegram):
    s = telegram
    s.place = s.chat.direct("ana")
    await s.start()
    await s.say("!sh touch a\nis this safe?", entities=[{"type": "blockquote", "offset": 0, "length": 11}])
    await s.idle()
    assert s.count("turned part of that command into formatting")
    await s.say("!sh touch b")
    prompt = await s.prompt()
    await s.say("1", external_reply={"origin": {"type": "hidden_user", "sender_user_name": "Cy", "date": 1}})
    await s.idle()
    assert prompt.buttons and not s.audit("call.started")
