"""Decides which messages the bot need not answer.

A quiet thread passes over messages that do not mention the bot. Elsewhere the model may say nothing, but only
to a message that could be a mere remark.
"""

import re

from runtime.conversations import steering
from runtime.protocol import Message
from runtime.store.transactions import Tx

SILENCE = "[no reply]"  # The model writes this to say nothing.
_AROUND_SILENCE = "`*_. \n"
# Small models put quotes or Markdown around it, and copy the "Sam: " that begins each message they read.
_SPEAKER = r"[^\s\d:]+(?: [A-Z][^\s\d:]*){0,2}:"
_WRITTEN_SILENCE = re.compile(rf"(?:```\w+\n)?(?:{_SPEAKER})?[\W_]*\[(?i:no reply)\\?\][\W_]*")
_LONGEST_SILENCE = 80
_LONGEST_REMARK = 200
# Words such as "ok" and "+1" are left out, because they may be meant as an approval.
_PLEASANTRY = re.compile(
    r"(?:(?:great|nice|cool|perfect|awesome|many) )?"
    r"(?:(?:thanks|thank you|thx|ty|cheers)(?: (?:all|everyone|team|both|a lot|so much|very much))?"
    r"|(?:i m |i am )?(?:joining(?: the (?:call|bridge|huddle))?|on it|"
    r"on my way|looking(?: into it)?)(?: now)?"
    r"|brb|omw)"
)


def is_passed_over(tx: Tx, message: Message) -> bool:
    """Whether the message is in a quiet thread, and does not mention the bot."""
    if not message.in_thread or message.mentions_bot:
        return False
    conversation = tx.find(message.place)
    own = conversation.follow if conversation else ""
    return (own or tx.app.settings.channel(message.place.channel).follow) == "mention"


def may_be_remark(message: Message) -> bool:
    if not steering.is_plain(message) or message.echo or message.scripted or is_question(message.text):
        return False
    in_passing = message.in_thread and not message.mentions_bot and len(message.text) <= _LONGEST_REMARK
    return in_passing or is_pleasantry(message.text)


def is_pleasantry(text: str) -> bool:
    """Whether the text surely asks for nothing, as with "thanks!" or "joining the call"."""
    if len(text) > _LONGEST_REMARK:
        return False
    words = re.findall(r"\w+", re.sub(r":[\w+-]+:", " ", text.lower()))  # Slack writes an emoji as :name:.
    return bool(_PLEASANTRY.fullmatch(" ".join(words)))


def is_question(text: str) -> bool:
    return bool(re.search("[?？¿]", text))


def is_silence(answer: str) -> bool:
    return len(answer) <= _LONGEST_SILENCE and bool(_WRITTEN_SILENCE.fullmatch(answer.strip()))


def may_become_silence(draft: str, answers_remark: bool) -> bool:
    """Silence is the likely answer to a remark, so that answer is held back until it is too long for one."""
    if len(draft) > _LONGEST_SILENCE:
        return False
    return answers_remark or SILENCE.startswith(draft.strip(_AROUND_SILENCE).lower())
