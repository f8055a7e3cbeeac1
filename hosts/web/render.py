"""Events as the API gives them. No I/O."""

import base64
from typing import Any

from markdown_it import MarkdownIt
from pydantic import TypeAdapter

from hosts.contract import Card, Traits
from hosts.formatting import wording
from hosts.formatting.quick_links import with_quick_links
from hosts.formatting.safety import NOT_A_PROMPT, resembles_prompt, visible, without_heading
from runtime.protocol import (
    Activity,
    Checked,
    Event,
    Failure,
    Notice,
    Place,
    Prompt,
    Remark,
    Stopped,
    Text,
    Upload,
)
from runtime.util.large_work import SHORT_TEXT, off_loop

Json = dict[str, Any]

# Raw HTML and images are off, because a browser would fetch any address that the model wrote.
_MARKDOWN = with_quick_links(MarkdownIt("js-default").disable("image"))
_PLAIN: TypeAdapter[Any] = TypeAdapter(Any, config={"ser_json_timedelta": "float"})


def html(markdown: str) -> str:
    lead = f"{NOT_A_PROMPT}\n\n" if resembles_prompt(markdown) else ""
    tokens = _MARKDOWN.parse(lead + without_heading(markdown))
    for token in tokens:
        # A table cell's alignment comes as a style attribute, which the console's CSP forbids.
        if style := token.attrs.pop("style", None):
            token.attrs["align"] = str(style).removeprefix("text-align:")
    return str(_MARKDOWN.renderer.render(tokens, _MARKDOWN.options, {}))


def question_html(text: str) -> str:
    return html(visible(text))


def event_name(event: Event) -> str:
    return type(event).__name__.lower()


async def draft_data(slot: str, text: str) -> Json:
    shown = await off_loop(lambda: html(text), if_large=len(text) > SHORT_TEXT)
    return {"slot": slot, "text": text, "html": shown}


def event_data(event: Event, slot: str, place: Place) -> Json:
    """Return the event's fields, plus `html` for the model's words and `spans` for ours."""
    if isinstance(event, Upload):
        return {"slot": slot, "name": visible(event.name), "base64": base64.b64encode(event.data).decode()}
    data: Json = {"slot": slot, **_PLAIN.dump_python(event, mode="json")}
    if isinstance(event, Text):
        data["html"] = html(event.text)
    if isinstance(event, Prompt):
        data |= {"call": visible(event.call), "note": visible(event.note)}
        if event.options is not None:
            data |= {"html": question_html(event.call), "options": list(map(visible, event.options))}
    if card := _card(event, place):
        data["spans"] = [{"text": span.text, "style": span.style} for span in card.spans]
    return data


def _card(event: Event, place: Place) -> Card | None:
    match event:
        case Prompt():
            return wording.prompt(event, place, Traits())
        case Activity():
            return wording.status(event.calls)
        case Checked():
            return wording.checked(event)
        case Remark():
            return wording.remark(event)
        case Stopped():
            return wording.stopped(event)
        case Failure():
            return wording.failure(event)
        case Notice():
            return wording.notice(event)
        case _:
            return None
