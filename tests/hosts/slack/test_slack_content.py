"""The shapes here follow the types in Slack's own @slack/types package."""

import pytest

from hosts.slack import content
from runtime.protocol import Attachment, Quote

URL = "https://example.com/a?b=1"


def plain(text):
    return {"type": "plain_text", "text": text}


def rich(*elements):
    return {"type": "rich_text", "elements": [{"type": "rich_text_section", "elements": list(elements)}]}


def raw(text):
    return {"type": "raw_text", "text": text}


BUTTON = {"type": "button", "text": plain("Open"), "url": URL, "value": "hidden"}
OPEN = f"[button: Open ({URL})]"
ITEM = rich({"type": "text", "text": "a"})["elements"][0]


@pytest.mark.parametrize(
    ("block", "shown"),
    [
        ({"type": "header", "text": plain("a &amp; b")}, "a &amp; b"),
        ({"type": "section", "fields": [{"type": "mrkdwn", "text": "p99 &gt; 2"}] * 2}, "p99 > 2\np99 > 2"),
        ({"type": "section", "text": plain("Down"), "accessory": BUTTON}, f"Down\n{OPEN}"),
        ({"type": "actions", "elements": [BUTTON]}, OPEN),
        ({"type": "overflow", "options": [{"text": plain("Logs"), "url": URL}]}, f"[option: Logs ({URL})]"),
        ({"type": "image", "alt_text": "CPU", "image_url": URL}, f"[image: CPU ({URL})]"),
        ({"type": "video", "title": plain("Demo"), "title_url": URL}, f"[video: Demo ({URL})]"),
        ({"type": "markdown", "text": "**a**"}, "**a**"),
        ({"type": "carousel", "elements": [{"body": plain("a"), "actions": [BUTTON]}]}, f"a\n{OPEN}"),
        ({"type": "container", "title": plain("a"), "child_blocks": [{"text": plain("b")}]}, "a\nb"),
        ({"type": "plan", "title": "a", "tasks": [{"title": "b", "status": "error"}]}, "a\nb\nerror"),
        ({"type": "data_visualization", "title": "a", "chart": {"value": 1}}, '[chart: a] {"value": 1}'),
        ({"type": "rich_text_list", "style": "ordered", "elements": [ITEM, ITEM]}, "1. a\n2. a"),
        (
            rich({"type": "link", "text": "logs", "url": URL}, {"type": "emoji", "name": "x"}),
            f"logs ({URL}):x:",
        ),
        (rich({"type": "user", "user_id": "U1"}, {"type": "channel", "channel_id": "C1"}), "@U1#C1"),
        ({"type": "added_next_year", "title": plain("a"), "url": URL}, f"a ({URL})"),
    ],
)
def test_every_kind_of_block_gives_its_words_and_addresses(block, shown):
    assert content.whole({"bot_id": "B1", "blocks": [block]}) == shown
    assert content.whole({"bot_id": "B1", "attachments": [{"blocks": [block], "fallback": "x"}]}) == shown


def test_a_legacy_attachment_gives_its_addresses_and_its_fallback_only_if_it_has_nothing_else():
    alert = {
        "author_name": "Grafana",
        "title": "FIRING",
        "title_link": URL,
        "fields": [{"title": "count", "value": 0}],
        "actions": [{"type": "button", "name": "hidden", "text": "Open", "url": URL}],
        "image_url": URL,
        "fallback": "x",
    }
    message = {"bot_id": "B1", "text": "FIRING", "attachments": [alert, {"fallback": "only this"}]}
    assert content.whole(message) == f"Grafana\nFIRING ({URL})\ncount: 0\n{OPEN}\n[image: {URL}]\nonly this"


def test_a_table_keeps_empty_cells_repeated_rows_and_its_row_ends():
    same = [raw("ok"), None, {"type": "raw_number", "value": 0}]
    table = {"type": "table", "rows": [[rich({"text": "a|b"}), raw("c\nd"), raw("")], same, same]}
    shown = "see\n| a\\|b | c<br>d |  |\n| ok |  | 0 |\n| ok |  | 0 |"
    words = rich({"type": "text", "text": "see"})
    assert content.whole({"text": "see", "blocks": [words, table]}) == shown
    assert content.whole({"text": "see", "attachments": [{"blocks": [table], "fallback": "none"}]}) == shown


def test_a_preview_has_its_own_author_and_files():
    shared = {
        "is_msg_unfurl": True,
        "author_name": "Cy",
        "message_blocks": [{"message": {"blocks": [rich({"text": "v41 is bad"})]}}],
        "files": [{"id": "F1", "name": "a.log"}, {"id": "F2", "name": "b", "mimetype": "video/mp4"}],
    }
    page = {"from_url": URL, "service_name": "Status", "text": "Outage"}
    message = {"ts": "1.2", "text": "see", "attachments": [shared, page]}
    first, second = content.previews(message)
    assert first == Quote(
        "Cy", "v41 is bad\n[attached: a.log]\n[attached, but not available to you: b, a video]"
    )
    assert (first.files, second) == ((Attachment("F1", "a.log"),), Quote("Status", f"Outage\n({URL})"))
    assert content.whole(message) == "see"


def test_a_cards_subtext_and_what_is_chosen_in_a_picker_are_shown():
    pickers = [
        {"type": "users_select", "initial_user": "U1"},
        {"type": "multi_users_select", "initial_users": ["U2"]},
        {"type": "multi_channels_select", "initial_channels": ["C1"]},
        {"type": "datetimepicker", "initial_date_time": 1700000000},
    ]
    card = {"type": "card", "title": plain("INC-4"), "subtext": plain("Open"), "actions": pickers}
    assert content.whole({"blocks": [card]}) == "INC-4\n@U1\n@U2\nC1\n[Unix time: 1700000000]\nOpen"


def test_struck_text_menus_calls_transcripts_and_reactions_are_shown():
    struck = {"type": "text", "text": "firing", "style": {"strike": True}}
    menu = {"type": "static_select", "placeholder": plain("Silence"), "options": [{"text": plain("1h")}]}
    clip = {"id": "F1", "name": "a.m4a", "subtype": "slack_audio"}
    message = {
        "bot_id": "B1",
        "blocks": [
            rich(struck, {"type": "text", "text": " "}, {"type": "team", "team_id": "T1"}),
            {"type": "actions", "elements": [menu]},
            {"type": "call", "call": {"v1": {"name": "Bridge", "join_url": URL}}},
        ],
        "files": [clip | {"transcription": {"preview": {"content": "Roll back"}}}],
    }
    assert content.whole(message).splitlines() == [
        "~firing~ [team, not available to you]",
        "[menu: Silence, 1h]",
        f"[call: Bridge ({URL})]",
        "[attached, but not available to you: a.m4a, a voice clip]",
        "[the start of its transcript: Roll back]",
    ]
    ours = {"name": "eyes", "count": 1, "users": ["UBOT"]}
    theirs = {"name": "+1", "count": 2, "users": ["U1", "U2"]}
    assert content.reactions({"reactions": [ours]}, "UBOT") == ""
    assert content.reactions({"reactions": [ours, theirs]}, "UBOT") == "[reactions: :+1: 2 from @U1 @U2]"
