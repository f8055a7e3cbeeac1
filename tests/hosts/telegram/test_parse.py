from datetime import UTC, datetime

import pytest
from hypothesis import given
from hypothesis import strategies as st

from hosts.telegram.parse import Me, arrival, ignored, overheard
from runtime.protocol import Attachment, Message, Place, Quote, Ref, Sender
from tests.fakes.telegram_text import detect, units

ME = Me(7, "ops_bot")
US = {"id": 7, "is_bot": True, "first_name": "Ops"}
ANA = {"id": 1001, "is_bot": False, "first_name": "Ana", "last_name": "Lee"}
BEN = {"id": 1002, "is_bot": False, "first_name": "Ben"}
GROUP = {"id": -100, "type": "supergroup"}
PRIVATE = {"id": 1001, "type": "private"}
PHOTO = [{"file_id": str(side), "width": side, "height": side, "file_size": side} for side in (90, 800, 320)]


def message(text="", **fields):
    words = {"text": text, "entities": detect(text)} if text else {}
    return {"message_id": 9, "from": ANA, "chat": GROUP, "date": 1_800_000_000} | words | fields


def read(text="", **fields):
    return arrival({"update_id": 1, "message": message(text, **fields)}, ME)


def test_a_direct_message():
    assert read("  a < b && c\n", chat=PRIVATE) == Message(
        "telegram:7:1001:9",
        Place("telegram:1001"),
        Sender("telegram:1001", "Ana Lee"),
        "  a < b && c\n",
        Ref("9", 9, datetime.fromtimestamp(1_800_000_000, UTC)),
        direct=True,
        to="bot",
    )


def test_a_mention_after_emoji_is_cut_out_cleanly():
    said = read("🔥🔥 @ops_bot check disk", entities=[{"type": "mention", "offset": 5, "length": 8}])
    assert (said.text, said.to) == ("🔥🔥 check disk", "bot")


@given(*[st.text(st.sampled_from("a🔥é界\n👩‍💻"), min_size=1).filter(lambda text: text == text.strip())] * 2)
def test_the_words_around_a_mention_are_untouched(before, after):
    assert read(f"{before} @ops_bot {after}").text == f"{before} {after}"


@pytest.mark.parametrize(
    ("typed", "text", "to"),
    [
        ("@OPS_bot, check disk", "check disk", "bot"),
        ("1 @ops_bot", "1", "bot"),
        ("@ops_bot\n!sh ls  -l", "!sh ls  -l", "bot"),
        ("@ops_bot", "", "bot"),
        ("@ben @ops_bot look", "@ben look", "bot"),
        ("@ops_bot2 look", "@ops_bot2 look", "other"),
        ("@ben 1", "@ben 1", "other"),
        ("lunch?", "lunch?", "nobody"),
        ("mail root@ops_bot", "mail root@ops_bot", "nobody"),
        ("!sh npm view @types/node", "!sh npm view @types/node", "nobody"),
        ("/sh ls", "/sh ls", "nobody"),
        ("/sh@Ops_Bot ls /tmp", "/sh ls /tmp", "bot"),
        ("/sh@other_bot ls", "/sh@other_bot ls", "other"),
        ("/start", "/help", "nobody"),
        ("/start@ops_bot payload", "/help", "bot"),
        ("/startle", "/startle", "nobody"),
    ],
)
def test_text_and_addressee_in_a_group(typed, text, to):
    said = read(typed)
    assert (said.text, said.to) == (text, to)


@pytest.mark.parametrize(("user", "text", "to"), [(US, "hi", "bot"), (BEN, "Name hi", "other")])
def test_a_mention_by_display_name(user, text, to):
    said = read("Name hi", entities=[{"type": "text_mention", "offset": 0, "length": 4, "user": user}])
    assert (said.text, said.to) == (text, to)


@pytest.mark.parametrize(("author", "to"), [(US, "bot"), (BEN, "other"), (ANA, "nobody")])
def test_a_reply_is_for_the_author_that_it_quotes(author, to):
    said = read("1", reply_to_message={"message_id": 4, "from": author}, message_thread_id=4)
    assert (said.to, said.quotes, said.place) == (to, "4", Place("telegram:-100"))


def test_a_topics_opening_message_is_not_a_quote():
    opening = {"message_id": 42, "from": BEN, "forum_topic_created": {"name": "Deploys"}}
    said = read("1", reply_to_message=opening, message_thread_id=42, is_topic_message=True)
    assert (said.to, said.quotes, said.place) == ("nobody", "", Place("telegram:-100", "42"))


def test_a_hidden_url_is_shown_unless_it_is_the_label():
    entities = [
        {"type": "text_link", "offset": 3, "length": 4, "url": "https://example.com/l"},
        {"type": "bold", "offset": 3, "length": 7},
        {"type": "text_link", "offset": 11, "length": 11, "url": "http://example.org/"},
    ]
    said = read("🔥 logs on example.org", entities=entities)
    assert said.text == "🔥 logs (https://example.com/l) on example.org"


@pytest.mark.parametrize("field", ["forward_origin", "via_bot"])
def test_someone_elses_words_are_marked(field):
    assert read("1", **{field: {"id": 3}}).forwarded


def test_parts_of_a_paste_or_an_album_continue():
    assert units("🔥" * 2000) == 4000
    assert read("🔥" * 2000).continues
    assert read(photo=PHOTO, media_group_id="5").continues
    assert not read("x" * 2000).continues


def test_media_give_their_caption_and_their_kind():
    said = read(photo=PHOTO, caption="@ops_bot why?", caption_entities=detect("@ops_bot why?"))
    assert (said.text, said.to, said.attachment) == ("why?", "bot", "")
    assert said.files == (Attachment("800", "photo-9.jpg", 800),)
    said = read(animation={}, document={})
    assert (said.attachment, said.files) == ("animation", ())


def test_a_reply_brings_the_original_and_its_file():
    original = {"message_id": 4, "from": BEN, "caption": "the log", "document": {"file_id": "d"}}
    said = read("why?", reply_to_message=original)
    assert (said.quoted, said.files) == (Quote("Ben", "the log"), (Attachment("d", "file-4"),))
    assert read("why?", reply_to_message=original, quote={"text": "log"}).quoted == Quote("Ben", "log")


@pytest.mark.parametrize(
    ("fields", "quote"),
    [
        ({"voice": {}}, Quote("Ben", "[voice]")),
        ({"text": "down", "sender_chat": {"title": "Alerts"}}, Quote("Alerts", "down")),
        ({"text": "down", "forward_origin": {"sender_user": ANA}}, Quote("Ana Lee", "down")),
        ({"forum_topic_created": {"name": "Deploys"}}, None),
    ],
)
def test_a_quote_names_whose_words_they_are(fields, quote):
    said = read("why?", reply_to_message={"message_id": 4, "from": BEN} | fields)
    assert (said.quoted, said.attachment) == (quote, "")


LOGS = {"text": "Logs", "url": "https://example.com/l"}
TABLE = {
    "type": "table",
    "cells": [[{"text": "a"}, {}], [{"text": ["b", {"type": "url"} | LOGS]}, {"text": "c"}]],
}


@pytest.mark.parametrize(
    ("fields", "shown"),
    [
        ({"reply_markup": {"inline_keyboard": [[LOGS]]}}, "[button: Logs (https://example.com/l)]"),
        ({"rich_message": {"blocks": [TABLE]}}, "| a |  |\n| bLogs (https://example.com/l) | c |"),
        (
            {"poll": {"question": "Go?", "options": [{"text": "No", "voter_count": 2}]}},
            "[poll] Go?\n- No (votes: 2)",
        ),
        (
            {"checklist": {"title": "A", "tasks": [{"text": "b", "completion_date": 1}]}},
            "[checklist] A\n- [x] b",
        ),
        ({"location": {"latitude": 1.5, "longitude": 2}}, "[location] 1.5, 2"),
        ({"contact": {"first_name": "Cy", "phone_number": "5"}}, "[contact] Cy 5"),
    ],
)
def test_what_a_message_shows_beside_its_text_is_quoted(fields, shown):
    assert (read(**fields).embedded, read(**fields).attachment) == ((Quote("", shown),), "")
    assert read("why?", reply_to_message={"message_id": 4, "from": BEN} | fields).quoted == Quote(
        "Ben", shown
    )


def test_a_quoted_message_keeps_its_hidden_links_and_the_text_around_a_selection():
    link = {"type": "text_link", "offset": 3, "length": 4, "url": LOGS["url"]}
    original = {"message_id": 4, "from": BEN, "text": "🔥 logs here", "entities": [link]}
    said = read("why?", reply_to_message=original, quote={"text": "here"})
    assert said.embedded == (Quote("Ben", "🔥 logs (https://example.com/l) here"),)


@pytest.mark.parametrize(
    ("text", "kind", "offset", "lost"),
    [
        ("!sh echo date", "code", 9, True),
        ("!sh echo date", "italic", 4, True),
        ("!sh echo date", "pre", 4, False),
        ("!sh echo date", "code", 0, False),
        ("/sh@ops_bot echo date", "code", 12, False),
    ],
)
def test_only_code_formatting_around_a_whole_command_loses_nothing(text, kind, offset, lost):
    entity = {"type": kind, "offset": offset, "length": len(text) - offset}
    assert read(text, entities=[entity]).lost_markup is lost


@pytest.mark.parametrize(
    ("update", "logged"),
    [
        ({"edited_message": message("!sh ls")}, "telegram:1001, 'Ana Lee', in telegram:-100: an edit"),
        ({"message": message("@ops_bot hi", sender_chat=GROUP)}, "anonymous admins"),
        ({"edited_message": message("lunch?")}, ""),
        ({"message": message("@ops_bot hi")}, ""),
    ],
)
def test_an_ignored_message_for_the_bot_is_described_for_the_log(update, logged):
    assert logged in ignored(update, ME) and bool(ignored(update, ME)) == bool(logged)


def test_a_quote_from_another_chat():
    said = read("why?", external_reply={"origin": {"chat": {"title": "Alerts"}}}, quote={"text": "down"})
    assert said.quoted == Quote("Alerts", "down")


@pytest.mark.parametrize(
    "update",
    [
        {"edited_message": message("restart web", edit_date=1)},
        {"message": message("@ops_bot hi", **{"from": US})},
        {"message": message("@ops_bot hi", chat=PRIVATE, **{"from": US | {"id": 8}})},
        {"message": message("1", sender_chat=GROUP, **{"from": BEN | {"id": 777000}})},
        {"message": message(new_chat_members=[BEN])},
        {"channel_post": message("hi")},
        {"callback_query": {"id": "1", "from": ANA, "inline_message_id": "x", "data": "yes"}},
    ],
)
def test_edits_bots_stand_ins_and_notices_are_dropped(update):
    assert arrival(update, ME) is None


def test_a_press_on_an_inaccessible_message_still_counts():
    query = {"id": "1", "from": BEN, "data": "yes", "message": {"chat": GROUP, "message_id": 3, "date": 0}}
    first, second = (arrival({"callback_query": query | {"id": id}}, ME) for id in "12")
    assert (first.place, first.value) == (Place("telegram:-100"), "yes")
    assert first.key != second.key


def test_an_overheard_message_keeps_what_it_answers_and_what_is_struck_out():
    group = {"id": -5, "type": "supergroup"}
    original = {"message_id": 1, "from": {"first_name": "Cy"}, "text": "Which one?"}
    struck = [{"type": "strikethrough", "offset": 0, "length": 4}]
    said = {"message_id": 2, "chat": group, "text": "prod test", "entities": struck}
    _, quote = overheard({"message": said | {"reply_to_message": original}})
    assert (quote.author, quote.text) == ("Someone (in reply to Cy)", "prod [struck out: prod] test")
    elsewhere = {"external_reply": {"origin": {"sender_user_name": "Bo"}}, "quote": {"text": "Disk full"}}
    assert overheard({"message": said | elsewhere})[1].text.startswith("[quoting another chat: Disk full]")
    _, quote = overheard({"message": {"message_id": 3, "chat": group, "sticker": {"emoji": "👍"}}})
    assert quote.text == "[sticker: 👍]"


def test_a_direct_message_of_an_unknown_kind_is_logged():
    sender = {"id": 7, "is_bot": False, "first_name": "Cy"}
    update = {"message": {"message_id": 1, "chat": {"id": 7, "type": "private"}, "from": sender, "gift": {}}}
    assert arrival(update, ME) is None
    assert "nothing that can be read" in ignored(update, ME) and "gift" in ignored(update, ME)


STEPS = {"message_id": 4, "from": BEN, "checklist": {"title": "Steps", "tasks": [{"id": 2, "text": "drain"}]}}
VOTE = {"message_id": 4, "from": BEN, "poll": {"options": [{"persistent_id": "b", "text": "drain"}]}}


@pytest.mark.parametrize(
    ("fields", "shown"),
    [
        ({"pinned_message": {"from": BEN, "text": "Leave db-1"}}, "[pinned a message from Ben] Leave db-1"),
        ({"pinned_message": {"message_id": 1, "date": 0}}, "[pinned a message]"),
        ({"forum_topic_edited": {"name": "INC-42"}}, "[named this topic: INC-42]"),
        ({"new_chat_title": "INC-42"}, "[named this group: INC-42]"),
        ({"checklist_tasks_added": {"tasks": [{"text": "reboot"}]}}, "[added to a checklist: reboot]"),
        (
            {"checklist_tasks_done": {"checklist_message": STEPS, "marked_as_done_task_ids": [2]}},
            "[marked as done: drain]",
        ),
        ({"checklist_tasks_done": {"marked_as_not_done_task_ids": [2]}}, "[marked as not done: task 2]"),
        ({"poll_option_added": {"option_text": "Wait"}}, "[added to a poll: Wait]"),
    ],
)
def test_a_service_message_about_the_work_is_overheard_but_is_no_request(fields, shown):
    assert overheard({"message": message(**fields)})[1] == Quote("Ana Lee", shown)
    assert arrival({"message": message(chat=PRIVATE, **fields)}, ME) is None


def test_a_signature_and_the_name_of_a_video_are_overheard():
    signed = message(sender_chat={"title": "Ops"}, author_signature="Cy", video={"file_name": "crash.mp4"})
    assert overheard({"message": signed})[1] == Quote("Ops (Cy)", "[video: crash.mp4]")


def test_a_reply_to_one_task_or_option_says_which():
    assert read("do it", reply_to_message=STEPS, reply_to_checklist_task_id=2).quoted == Quote("Ben", "drain")
    assert read("do it", reply_to_message=VOTE, reply_to_poll_option_id="b").quoted == Quote("Ben", "drain")


def test_what_is_struck_out_of_a_request_is_marked():
    struck = [{"type": "strikethrough", "offset": 8, "length": 4}]
    assert read("restart prod test", entities=struck).text == "restart prod [struck out: prod] test"
