"""`!freeze`, `!unfreeze` and `!stop all`, which are for admins."""

import re

from runtime.protocol import Choice, Notice
from runtime.service.admin_controls import MOST_LISTED
from runtime.service.base import Refused
from runtime.service.commands.typed_times import read_end
from runtime.service.conversation import ConversationService
from runtime.util.text import counted, list_in_words

FORMS = ("[LABEL|all] for 3d REASON", "[LABEL|all] until Monday 09:00 REASON")
_FREEZE = re.compile(r"(?:(\S+)\s+)??(for|until|till?)\s+(.*)", re.IGNORECASE | re.DOTALL)
_USAGE = "Write it like one of these:" + "".join(f"\n!freeze {form}" for form in FORMS)
_AROUND_A_LABEL = "`*\"'“”‘’#:,.!"


def freeze(service: ConversationService, text: str) -> None:
    admin = service.admin_controls("freeze.refused", "Only an admin can freeze changes.")
    if not text:
        raise Refused("\n".join([*(admin.describe_freezes() or ["Nothing is frozen."]), _USAGE]))
    if not (found := _FREEZE.fullmatch(text.strip("`"))):
        raise Refused(f"Nothing was frozen. {_USAGE}")
    try:
        ends_at, reason = read_end(found[2], found[3], admin.zone, service.now)
    except ValueError as error:
        raise Refused(f"Nothing was frozen. {error}") from None
    started = admin.freeze(_label(found[1] or ""), ends_at, reason)
    started.is_relative = found[2].lower() == "for"
    if label := admin.left_out_of(started):
        text = f"The other {label} channels are not frozen. To cover them too, start with: !freeze {label}"
        service.reply(Notice(text))


def _label(word: str) -> str:
    return word.strip(_AROUND_A_LABEL) or word


def unfreeze(service: ConversationService, text: str) -> None:
    admin = service.admin_controls("freeze.refused", "Only an admin can lift a freeze.")
    if not (every := admin.describe_freezes()):
        raise Refused("Nothing is frozen.")
    if not (chosen := admin.freezes_named(_label(text))):
        raise Refused("\n".join(["Name the freeze with !unfreeze LABEL, or send !unfreeze all.", *every]))
    if admin.lift_alone(chosen):
        if service.place.thread or any(service.place.channel not in each.channels for each in chosen):
            service.reply(Notice(f"Lifted {counted(len(chosen), 'freeze')}."))
    elif code := admin.code_for_lifting(chosen):
        service.answer(Choice.APPROVE, code, verdict=True)
    else:
        service.ask_to_lift(chosen)


def stop_all(service: ConversationService) -> None:
    cause = "Only an admin can stop everything. To stop what runs in this conversation, send !stop."
    ended = service.admin_controls("stop.refused", cause).stop_all()
    counts = {"turn": ended.turns, "job": ended.jobs, "waiting request": ended.dropped}
    if not any(counts.values()):
        raise Refused("Nothing is running anywhere.")
    what = list_in_words([counted(count, noun) for noun, count in counts.items() if count], "and")
    lines = ended.lines[:MOST_LISTED]
    if more := ended.turns + ended.jobs - len(lines):
        lines.append(f"and {more} more")
    text = (
        f"Stopping {what}. What has run so far may have taken effect, and each conversation lists its own. "
        "New requests, alerts and schedules still start. To make their changes ask, use !freeze all."
    )
    service.reply(Notice(text, "\n".join(lines)))
