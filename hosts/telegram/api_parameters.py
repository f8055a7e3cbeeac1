"""Places and bubbles as the library's calls take them. No I/O."""

from typing import Any

from telegram import (
    InlineKeyboardButton,
    InlineKeyboardMarkup,
    LinkPreviewOptions,
    MessageEntity,
    ReplyParameters,
)

from hosts.contract import BadContent, Bubble
from hosts.telegram.render import Rendered, render
from runtime.protocol import Place

_BUTTON_STYLES = {"approve": "success", "deny": "danger", "plain": None}


def chat_of(place: Place) -> int:
    return int(place.channel.partition(":")[2])


def topic_of(place: Place) -> int | None:
    return int(place.thread) if place.thread and not place.is_replies else None


def reply_of(place: Place) -> ReplyParameters | None:
    first = place.first_message
    return ReplyParameters(int(first), allow_sending_without_reply=True) if first else None


def content_of(bubble: Bubble) -> dict[str, Any]:
    rendered = render(bubble)
    if not rendered.fits:
        raise BadContent("too much text or formatting for one Telegram message")
    buttons = [
        InlineKeyboardButton(button.label, callback_data=button.value, style=_BUTTON_STYLES[button.style])
        for button in rendered.buttons
    ]
    # Approve and Deny sit side by side; a question's longer options need a row each.
    layout = InlineKeyboardMarkup.from_row if len(buttons) <= 2 else InlineKeyboardMarkup.from_column
    return {
        "text": rendered.text,
        "entities": entities_of(rendered),
        "reply_markup": layout(buttons) if buttons else None,  # an edit without one removes the buttons
        "link_preview_options": LinkPreviewOptions(is_disabled=True),
    }


def entities_of(rendered: Rendered) -> list[MessageEntity]:
    return [
        MessageEntity(
            entity.mark.kind,
            entity.offset,
            entity.length,
            url=entity.mark.detail if entity.mark.kind == "text_link" else None,
            language=(entity.mark.detail or None) if entity.mark.kind == "pre" else None,
        )
        for entity in rendered.entities
    ]
