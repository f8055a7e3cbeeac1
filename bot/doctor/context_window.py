"""Reports the size of a model's window, the source of that size, and whether a conversation fits."""

from typing import TYPE_CHECKING

from runtime.model.window import LEAST_ROOM, room_for_history
from runtime.protocol import Finding

if TYPE_CHECKING:
    from runtime.model.providers.windows import Window

_TIGHT = 2000  # Fewer tokens of history than this hold little more than one command's output.
_SOURCES = {"library": "the model library", "server": "its server"}


def findings(
    label: str, own: "Window", stated: int | None, max_tokens: int | None, taken: int
) -> list[Finding]:
    """`stated` is `context_tokens`, and `taken` is what instructions and tools need."""
    source = _SOURCES.get(own.source)
    usable = min(stated, own.tokens) if stated and source else stated or own.tokens
    share = f"Instructions and tools take about {taken:,}."
    if not (source or stated):
        text = f"{label} has a window of unknown size, so sayso assumes {usable:,} tokens. {share}"
        return [Finding("warning", text, "Set context_tokens to the window that this model really has.")]
    if source and stated and own.tokens < stated:
        text = f"{label} has a window of {own.tokens:,} tokens, says {source}, "
        text += f"but context_tokens is {stated:,}. Long conversations will be cut or refused."
        fix = f"Set context_tokens = {own.tokens}"
        fix += ", or start the server with a larger window." if own.source == "server" else "."
        size = Finding("fault" if own.source == "server" else "warning", text, fix)
    elif stated:
        check = f"It has {own.tokens:,}, says {source}" if source else "That is not confirmed by its server"
        size = Finding(
            "ok", f"{label} uses a window of {stated:,} tokens, from context_tokens. {check}. {share}"
        )
    else:
        size = Finding("ok", f"{label} has a window of {usable:,} tokens, says {source}. {share}")
    room = room_for_history(usable, max_tokens, taken)
    if room >= _TIGHT:
        return [size]
    fits = room >= LEAST_ROOM
    text = f"{label} has {'little' if fits else 'no'} room for a conversation: instructions and tools "
    text += f"take about {taken:,} of its {usable:,} tokens, and some are kept for the answer."
    fix = "Use a larger window and raise any context_tokens, or offer fewer tools and shorter instructions."
    return [size, Finding("warning" if fits else "fault", text, fix)]
