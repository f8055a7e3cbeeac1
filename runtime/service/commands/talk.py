"""`!ask` puts a question about an open prompt. `!mute` and `!unmute` say which messages count in a thread."""

import re

from runtime.protocol import Notice
from runtime.service.commands.work import first_word
from runtime.service.conversation import ConversationService

_CODE = re.compile(r"[(`*]*([A-Z][2-9][A-Z][2-9][A-Z2-9]{0,8})[)`*.,:]*")


def ask(service: ConversationService, text: str) -> None:
    word, rest = first_word(text)
    if code := _CODE.fullmatch(word.upper()):
        service.asking.ask(code[1], rest)
    else:
        service.asking.ask("", text)


def mute(service: ConversationService, _: str) -> None:
    service.follow("mention")
    text = "Muted. In this thread I now respond only to a mention, a command or an answer to a prompt."
    service.reply(Notice(f"{text} To undo: !unmute"))


def unmute(service: ConversationService, _: str) -> None:
    service.follow("all")
    service.reply(Notice("I now follow every message in this thread. To undo: !mute"))
