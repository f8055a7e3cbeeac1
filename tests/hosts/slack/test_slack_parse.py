from datetime import UTC, datetime

import pytest
from hypothesis import given
from hypothesis import strategies as st

from hosts.slack import parse
from runtime.protocol import Attachment, Place, Quote

US = parse.Identity(user="UBOT", bot="BBOT", team="THOME")
TS, ROOT = "1700000000.000100", "1600000000.000001"


def heard(text="hi", **fields):
    event = {"type": "message", "channel": "C1", "user": "UANA", "ts": TS, "text": text} | fields
    return parse.arrival({"type": "event_callback", "event": event}, US)


@pytest.mark.parametrize(
    ("wire", "typed"),
    [
        (
            "fetch <https://example.com/?a=1&amp;b=2> &amp;&amp; ping <http://db.example.com|db.example.com>",
            "fetch https://example.com/?a=1&b=2 && ping db.example.com",
        ),
        ("mail <mailto:a@example.com|a@example.com>", "mail a@example.com"),
        ("<tel:5551234567|555-123-4567>", "555-123-4567"),
        ("<https://example.com/r|the runbook>", "the runbook (https://example.com/r)"),
        ("<https://example.com/very/long|example.com/very/…>", "https://example.com/very/long"),
        ("&amp;lt; &lt;@UBOT&gt; &quot;", "&lt; <@UBOT> &quot;"),
        ("ask <@UBEN> or <@UDEE|dee>", "ask @UBEN or @dee (UDEE)"),
        ("in <#C2|ops> and <#C3|>, <!here> <!subteam^S1|@sre>", "in #ops and #C3, @here @sre"),
        (" /help", "/help"),
        ("<@UBOT>\xa0!sh echo  a\n  b", "!sh echo  a\n  b"),
        ("<@UBOT|sayso>: 1", "1"),
        ("<@UBOT> :wave: hi", ":wave: hi"),
        ("hey <@UBOT> check disk", "hey check disk"),
        ("1 <@UBOT>", "1"),
    ],
)
def test_text_is_what_was_typed(wire, typed):
    assert heard(wire).text == typed


@given(st.lists(st.sampled_from(["&", "<", ">", "amp;", "lt;", "@UBOT", "|", "a", " ", "🚀"])).map("".join))
def test_unescaping_undoes_escaping(text):
    message = heard(text.replace("&", "&amp;").replace("<", "&lt;").replace(">", "&gt;"))
    assert (message.text, message.to) == (text.lstrip(), "nobody")


@pytest.mark.parametrize(
    ("text", "fields", "to"),
    [
        ("hi", {}, "nobody"),
        ("hi <@UBOT>", {}, "bot"),
        ("hi <@UBOTTLE>", {}, "nobody"),
        ("<@UBEN> look", {"channel": "D1"}, "bot"),
        ("<@UBEN> and <@UBOT> look", {}, "bot"),
        ("<@UBEN> look", {"thread_ts": ROOT, "parent_user_id": "UBOT"}, "other"),
        ("<!here> look", {"thread_ts": ROOT}, "other"),
        ("assign it to <@UBEN>", {"thread_ts": ROOT}, "thread"),
        ("1", {"thread_ts": ROOT, "parent_user_id": "UANA"}, "thread"),
        ("1", {"thread_ts": ROOT, "parent_user_id": "UBOT"}, "bot"),
    ],
)
def test_whom_a_message_is_for(text, fields, to):
    assert heard(text, **fields).to == to


@pytest.mark.parametrize(
    ("fields", "place", "opens"),
    [
        ({}, Place("slack:C1", TS), True),
        ({"thread_ts": TS}, Place("slack:C1", TS), True),
        ({"thread_ts": ROOT, "subtype": "thread_broadcast"}, Place("slack:C1", ROOT), False),
        ({"channel": "D1"}, Place("slack:D1"), False),
        ({"channel": "D1", "thread_ts": ROOT}, Place("slack:D1", ROOT), False),
    ],
)
def test_where_the_answer_goes(fields, place, opens):
    message = heard(**fields)
    assert (message.place, message.opens_thread) == (place, opens)


def test_only_a_reply_under_our_message_quotes_it():
    assert heard(thread_ts=ROOT, parent_user_id="UBOT").quotes == ROOT
    assert heard(thread_ts=ROOT, parent_user_id="UANA").quotes == ""


def test_both_copies_of_a_direct_mention_agree():
    copy = heard("<@UBOT> hi", channel="D1", type="app_mention")
    assert copy == heard("<@UBOT> hi", channel="D1", channel_type="im")
    assert copy.direct
    assert copy.key != heard("<@UBOT> hi", channel="D2").key


@pytest.mark.parametrize(
    "fields",
    [
        {"subtype": "message_changed", "message": {"text": "restart web", "user": "UANA", "ts": ROOT}},
        {"type": "app_mention", "edited": {"ts": TS}},
        {"subtype": "channel_join"},
        {"bot_id": "BOTHER"},
        {"user": "UBOT"},
        {"user": "USLACKBOT"},
        {"user": None},
    ],
)
def test_only_new_words_from_a_person_count(fields):
    assert heard(**fields) is None


def test_a_timestamp_keeps_every_microsecond():
    ref = heard().ref
    assert (ref.id, ref.order) == (TS, 1_700_000_000_000_100)
    assert ref.at == datetime(2023, 11, 14, 22, 13, 20, 100, UTC)


def test_a_share_is_a_forward_unless_it_has_a_comment():
    share = {"is_share": True, "is_msg_unfurl": True, "author_name": "Cy", "text": "<@UBOT> a &amp; b"}
    alone, asked = heard("", attachments=[share]), heard("true?", attachments=[share])
    assert (alone.text, alone.forwarded, alone.origin, alone.to) == ("", True, "Cy", "nobody")
    assert alone.embedded == asked.embedded
    assert (asked.text, asked.forwarded, asked.embedded) == ("true?", False, (Quote("Cy", "@UBOT a & b"),))


MENTION = {"text": "<@UBOT> go", "user": "UANA"}


@pytest.mark.parametrize(
    ("fields", "logged"),
    [
        (MENTION | {"bot_id": "B2", "username": "Deploy"}, "slack:UANA, 'Deploy (bot)', in slack:C1: apps"),
        ({"bot_id": "B2", "blocks": [{"type": "mrkdwn", "text": "<@UBOT>"}]}, "slack:B2"),
        ({"subtype": "message_changed", "message": MENTION, "previous_message": {"text": "go"}}, "an edit"),
        ({"subtype": "message_changed", "message": MENTION, "previous_message": MENTION}, ""),
        (MENTION | {"subtype": "channel_topic"}, "channel_topic"),
        ({"bot_id": "B2", "text": "FIRING"}, ""),
        ({"bot_id": "BBOT", "text": "hi", "channel": "D1"}, ""),
        (MENTION, ""),
    ],
)
def test_an_ignored_message_for_the_bot_is_described_for_the_log(fields, logged):
    line = parse.ignored({"event": {"type": "message", "channel": "C1", "ts": TS} | fields}, US)
    assert logged in line and bool(line) == bool(logged)


def test_only_a_long_message_may_continue():
    assert heard("x" * 3990).continues
    assert not heard("&amp;" * 1000).continues


def test_documents_and_pictures_are_files_and_the_rest_is_named_by_kind():
    files = [
        {"id": "F1", "name": "a.png", "size": 7, "mimetype": "image/png"},
        {"id": "F2", "file_access": "check_file_info"},
        {"id": "F3", "subtype": "slack_audio", "mimetype": "video/mp4"},
        *[{"id": "F4", "mimetype": "video/mp4"}] * 2,
        {"id": "F5", "is_external": True},
    ]
    message = heard(None, subtype="file_share", files=files)
    assert message.files == (Attachment("F1", "a.png", 7), Attachment("F2", "F2"))
    assert (message.text, message.attachment) == ("", "voice clip, video, file kept outside Slack")


@pytest.mark.parametrize(
    ("fields", "insider"),
    [
        ({}, True),
        ({"team_id": "TSIBLING", "enterprise_user": {"teams": ["THOME"]}}, True),
        ({"team_id": "TAWAY"}, False),
        ({"team_id": None}, False),
        ({"is_restricted": True}, False),
        ({"is_ultra_restricted": True}, False),
        ({"is_stranger": True}, False),
        ({"deleted": True}, False),
    ],
)
def test_only_full_members_are_insiders(fields, insider):
    assert parse.sender({"id": "UANA", "team_id": "THOME"} | fields, US).insider is insider
