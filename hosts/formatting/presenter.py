"""Turns an event into bubbles. It does no I/O, and depends on a host's traits, never on its name."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import TypeVar, assert_never, cast

from hosts.contract import Bubble, Card, Growing, Host, Markdown, Span
from hosts.formatting import wording
from hosts.formatting.bubbles import Splitter, split_card
from hosts.formatting.safety import NOT_A_PROMPT, one_line, resembles_prompt, without_heading
from runtime.protocol import (
    Activity,
    CallState,
    Checked,
    Ended,
    Event,
    Failure,
    Notice,
    Place,
    Posted,
    Prompt,
    Remark,
    Said,
    Stopped,
    Text,
    Upload,
)
from runtime.util.large_work import SHORT_TEXT

INTERRUPTED = wording.plain("(interrupted)")
RESENT = "(resent)"
B = TypeVar("B", bound=Bubble)


class Presenter:
    def __init__(self, host: Host, place: Place, hosts: Mapping[str, Host] | None = None) -> None:
        """`hosts` are asked for links to their conversations."""
        self._host, self._place, self._hosts = host, place, hosts or {}
        self._splitter = Splitter(self._fits)

    def show(self, event: Event, posted: Sequence[Posted]) -> list[Bubble]:
        """Return the bubbles for an event. `posted` is what the chat already shows of the same slot."""
        traits, replaces = self._host.traits(self._place), bool(posted)
        match event:
            case Text():
                return self.show_start(event, posted, None)[0]
            case Prompt() if replaces and event.outcome and not traits.can_edit:
                # In the prompt's own conversation, the call's status line gives the result.
                closed = event if event.origin else replace(event, result=None)
                card = wording.plain(f"{event.code}: {wording.outcome_and_result(closed)}")
            case Prompt():
                pieces = split_card(wording.prompt(event, self._place, traits, self._link(event)), self._fits)
                whole = sum(bool(known.ref) for known in posted) >= len(pieces)
                # A vote is reported by its own remark, so the prompt is not repeated, unless it was not yet
                # fully shown.
                repeats = whole and event.approved_by and not (traits.can_edit or event.alert_resolved)
                return [] if repeats else list(pieces)
            case Said() | Ended():
                return []
            case Activity():
                return self._activity(event, traits.can_edit)
            case Checked():
                card = wording.checked(event)
            case Upload():
                card = wording.plain(f"I cannot send files here. {one_line(event.name)} is in the workspace.")
            case Remark():
                card = wording.remark(event)
            case Stopped():
                card = wording.stopped(event)
            case Failure():
                card = wording.failure(event)
            case Notice(interim=True) if replaces and not traits.can_edit:
                return []
            case Notice():
                card = wording.notice(event)
            case _:
                assert_never(event)
        return [_disclaimed(piece) for piece in split_card(card, self._fits)]

    def show_start(
        self, event: Event, posted: Sequence[Posted], most: int | None
    ) -> tuple[list[Bubble], str]:
        """Return the first `most` bubbles and the rest as text, unless one more bubble holds all the rest."""
        if not isinstance(event, Text):
            cards = self.show(event, posted)
            is_whole = most is None or len(cards) <= most + 1
            return (cards, "") if is_whole else (cards[:most], "".join(map(text_of, cards[most:])))
        bubbles, rest = self.text(event.text, posted, most)
        if most and rest and not (longer := self.text(event.text, posted, most + 1))[1]:
            bubbles, rest = longer
        if not (event.interrupted and bubbles):
            return list(bubbles), rest
        # The mark stands where the text ends.
        return (list(bubbles), f"{rest}\n\n{text_of(INTERRUPTED)}") if rest else ([*bubbles, INTERRUPTED], "")

    def text(self, markdown: str, posted: Sequence[Posted], most: int | None) -> tuple[list[Markdown], str]:
        stops = [known.stop for known in posted]
        pieces, rest = self._splitter.start_of(without_heading(markdown), stops, most)
        return [_disclaimed(piece) for piece in pieces], rest

    def _link(self, event: Prompt) -> str:
        origin = event.origin
        if origin and origin.place and (host := self._hosts.get(origin.place.host)):
            return host.link(origin.place, origin.message)
        return ""

    def _activity(self, event: Activity, can_edit: bool) -> list[Bubble]:
        if not can_edit:  # Without edits, each line is posted once, when it is final.
            cards = [wording.status([call]) for call in event.calls if call.state is not CallState.STARTED]
            return [_disclaimed(piece) for card in cards for piece in split_card(card, self._fits)]
        pieces = [_disclaimed(piece) for piece in split_card(wording.status(event.calls), self._fits)]
        if len(pieces) > 1 or any(
            call.output or call.error for call in event.calls
        ):  # A task has no room for output.
            return list(pieces)
        growing = Growing(event.requester) if event.calls[-1].state is CallState.STARTED else None
        return [replace(pieces[0], growing=growing, tasks=wording.tasks(event.calls))]

    def _fits(self, bubble: Bubble) -> bool:
        """Whether the bubble fits, leaving room for the marks that may be added to it later."""
        return self._host.fits(resent(_with_lead(bubble, NOT_A_PROMPT)))


def is_large(shown: Event | Bubble) -> bool:
    """Whether formatting it may take more than a few milliseconds. Only Markdown has to be parsed."""
    if isinstance(shown, Text | Markdown):
        return len(shown.text) > SHORT_TEXT
    return not isinstance(shown, Upload) and len(repr(shown)) > 8 * SHORT_TEXT


def filler(event: Event) -> Card:
    """Return the text for a bubble that is left over when its slot's new event is shorter."""
    if isinstance(event, Prompt):
        return wording.plain(wording.outcome(event))
    if isinstance(event, Text) and (event.interrupted or not event.text.strip()):
        return INTERRUPTED
    return wording.plain("(replaced by the message above)")


def resent(bubble: Bubble) -> Bubble:
    if isinstance(bubble, Markdown):
        return _with_lead(bubble, RESENT)
    # The mark goes last, so that a prompt keeps its first words.
    return replace(bubble, spans=(*bubble.spans, Span(f" {RESENT}")))


def unformatted(bubble: Bubble) -> Card:
    """Return the same words without markup or buttons, for when a platform refuses those."""
    return wording.plain(text_of(bubble))


def text_of(bubble: Bubble) -> str:
    if isinstance(bubble, Markdown):
        return bubble.text
    forms = {"block": "\n{0.text}\n", "link": "{0.text}: {0.target}"}
    return "".join(forms.get(span.style, "{0.text}").format(span) for span in bubble.spans)


def _disclaimed(bubble: B) -> B:
    return _with_lead(bubble, NOT_A_PROMPT) if resembles_prompt(text_of(bubble)) else bubble


def _with_lead(bubble: B, lead: str) -> B:
    led: Bubble = bubble
    if isinstance(led, Markdown):
        return cast(B, replace(led, text=f"{lead}\n\n{led.text}"))
    return cast(B, replace(led, spans=(Span(f"{lead}\n"), *led.spans)))
