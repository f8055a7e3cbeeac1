"""`!memory` and `!schedule` manage what a channel keeps beyond one conversation."""

import re

from runtime.protocol import Notice
from runtime.service.base import Refused
from runtime.service.commands.typed_text import STRAIGHT
from runtime.service.commands.work import action_call, first_word, shell_call
from runtime.service.conversation import ConversationService
from runtime.triggers import schedules

_CALLS = {"!sh": shell_call, "!run": action_call}
_SCHEDULE = """These are the forms of !schedule:
!schedule
!schedule add "0 9 * * 1-5 Europe/Berlin" TEXT
!schedule add "2027-01-31 09:00" TEXT
!schedule add "in 2h" TEXT
!schedule remove ID
TEXT is a request, or starts with !sh or !run."""


def memory(service: ConversationService, text: str) -> None:
    if (number := _to_remove(text)) is not None:
        service.reply(Notice("Forgotten." if service.forget_memory(number) else "No note here has that id."))
    elif text.lower() in ("", "list"):
        notes = "\n".join(f"{note.id}: {note.text} (from {note.by.name})" for note in service.memories())
        heading = "Saved for this channel. To remove one: !memory remove ID"
        service.reply(
            Notice(heading if notes else "Nothing is saved here. Ask me to remember something.", notes)
        )
    else:
        raise Refused("Send !memory to list this channel's notes, or !memory remove ID.")


def schedule(service: ConversationService, text: str) -> None:
    # Only the quotes around the time are straightened, because the rest may be a command.
    adding = re.match(r"""add\s+(["'])(.+?)\1\s+(?=\S)""", text.translate(STRAIGHT), re.IGNORECASE)
    if (number := _to_remove(text)) is not None:
        service.reply(Notice("Removed." if service.unschedule(number) else "No schedule here has that id."))
    elif adding:
        request = text[adding.end() :]
        word, rest = first_word(request)
        if word.startswith("!") and word.lower() not in _CALLS:
            raise Refused("Of the commands, only !sh and !run can be scheduled.")
        added = service.schedule(
            adding[2], request, _CALLS[word.lower()](rest) if word.startswith("!") else None
        )
        service.reply(Notice(f"Scheduled. To undo: !schedule remove {added.id}", schedules.describe(added)))
    elif text.lower() in ("", "list"):
        lines = "\n".join(service.schedules())
        service.reply(
            Notice("Scheduled here:" if lines else f"Nothing is scheduled here. {_SCHEDULE}", lines)
        )
    else:
        raise Refused(_SCHEDULE)


def _to_remove(text: str) -> int | None:
    found = re.fullmatch(r"remove\s+#?([0-9]{1,9})", text, re.IGNORECASE)
    return int(found[1]) if found else None
