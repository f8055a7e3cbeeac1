"""Names that the released version stored or sent. More may be added, but none renamed or removed."""

from dataclasses import fields
from typing import get_args

import pytest
from sqlalchemy import inspect
from sqlmodel import SQLModel

from hosts.contract import Button, Card, Growing, Markdown, Span, Task
from hosts.delivery.bubble_sender import _digest
from runtime import protocol
from runtime.store.database import open_database
from runtime.tools.actions.tool import DEFINITION
from runtime.tools.workspace.fingerprints import OTHERS

TABLES = {
    "inbox": "key received_at body",
    "conversation": "id host channel thread joined history_after",
    "rename": "old new",
    "turn": (
        "id conversation_id kind state sender person direct echo tool text seals unattended "
        "schedule_id files joins_at earlier gather_until steps cut_offs crashes worked thought "
        "context stopped_by ending created_at began_at ended_at"
    ),
    "enclosure": "id turn_id name text media_type image",
    "step": "turn_id number text seconds ended_at",  # A migration moves `thinking` into `response`.
    "call": (
        "id turn_id step position parent_id part memo provider_id tool args seals digest state "
        "summary risk note result slot output unchecked check replaced changed witnesses evidence "
        "moved_at"
    ),
    "errand": (
        "id call_id host part queue action args shown risk timeout job_id waited told due_at "
        "state worker report tail silent"
    ),
    "approval": "id code call_id live host terms prompt votes escalated delivered_at deadline due_at",
    "copy": "approval_id conversation_id ref delivered_at closed_at early",
    "grant": (
        "id host channel thread mode effect tool match digest witnesses approved_under by uses expires_at"
    ),
    "outgoing": "id conversation_id turn_id slot kind event pending created_at settled_at",
    "bubble": "conversation_id slot position message posted written_at",
    "memory": "id channel text by",
    "schedule": "id host conversation_id by direct cron zone tool text shown due_at",
    "incident": (
        "id hook key conversation_id folded firing members repeats titles investigated_at opened_at seen_at"
    ),
    "spend": "id channel turn_id at model input_tokens output_tokens usd estimated",
    "pass": "digest session sender expires_at",
    "lease": "role mark",
    "auditentry": "seq event hash line",
}
EVENTS = {
    "Said": "text",
    "Ended": "turn ending",
    "Text": "text interrupted",
    "Activity": "calls requester",
    "Checked": "tool summary verdict output",
    "Upload": "name data",
    "Prompt": (
        "code requester channel tool call why quorums self_approval expires_in requester_votes "
        "veto can_remember changed approved_by outcome closed_by note options takes_text call_id"
    ),
    "Remark": "kind person prompts",
    "Stopped": "by ran",
    "Failure": "layer what fix limit",
    "Notice": "text block",
}
INSIDE_EVENTS = {
    "CallStatus": "tool summary state note output id",
    "Quorum": "approvers needed counted",
}


def test_tables_and_columns(tmp_path):
    engine = open_database(tmp_path / "sayso.db")
    for table, columns in TABLES.items():
        assert set(columns.split()) <= {column["name"] for column in inspect(engine).get_columns(table)}
        assert set(columns.split()) <= set(SQLModel.metadata.tables[table].columns.keys())
    engine.dispose()


def test_events_and_their_fields():
    """The outbox stores an event under its class's name, which is also its name in the API's stream."""
    assert EVENTS.keys() <= {kind.__name__ for kind in get_args(protocol.Event)}
    for name, released in (EVENTS | INSIDE_EVENTS).items():
        assert set(released.split()) <= {field.name for field in fields(getattr(protocol, name))}, name


@pytest.mark.parametrize(
    ("bubble", "digest"),
    [
        (Markdown("Done \u2713"), "81b775ef691dac23"),
        (Markdown("Do", Growing("slack:U1")), "54a1135e78f17ebb"),
        (
            Card(
                (Span("Run "), Span("ls", "code")),
                (Button("Approve", "1:ab", "approve"),),
                tasks=(Task("t", "ls", "done"),),
            ),
            "6f9bf406a89e35a7",
        ),
    ],
)
def test_a_bubbles_digest(bubble, digest):
    """With another digest, a bubble that was sent before an upgrade would look changed after it."""
    assert _digest(bubble) == digest


def test_the_fingerprint_keys_of_actions_and_of_large_folders():
    """The keys that every call has are pinned in `tests/e2e/test_released.py`."""
    assert (DEFINITION, OTHERS) == ("the action's definition", "(other files)")
