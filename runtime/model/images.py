"""Chooses the images that a provider is sent. The model is told of each one that is held back."""

from collections.abc import Sequence
from dataclasses import replace

from runtime.model.contract import Exchange, Image

# These are sizes before base64, which adds a third. Claude takes 5 MB an image and 32 MB a request.
_LARGEST_FOR_CLAUDE, _LARGEST = 5 * 2**20 * 3 // 4, 15 * 10**6
_MOST_BYTES = 20 * 10**6
_MOST_IMAGES = 20  # With more than this, Anthropic takes only small images.


def within_limits(history: Sequence[Exchange], model: str) -> list[Exchange]:
    """Leave out the images that are over the provider's limits, starting with the oldest."""
    largest = (
        _LARGEST_FOR_CLAUDE if model.startswith(("anthropic:", "bedrock:")) or "claude" in model else _LARGEST
    )
    left, count = _MOST_BYTES, 0
    limited = []
    for exchange in reversed(history):
        kept = []
        for image in exchange.images:
            if len(image.data) <= min(largest, left) and count < _MOST_IMAGES:
                kept.append(image)
                left, count = left - len(image.data), count + 1
        limited.append(with_images(exchange, kept, "over the provider's size limit"))
    return limited[::-1]


def after_refusal(history: Sequence[Exchange]) -> list[Exchange]:
    """Leave out the older images first, so that one bad file does not hide every later one."""
    holders = [index for index, exchange in enumerate(history) if exchange.images]
    dropped = set(holders[:-1] or holders)
    return [
        with_images(exchange, (), "refused by the provider") if index in dropped else exchange
        for index, exchange in enumerate(history)
    ]


def with_images(exchange: Exchange, kept: Sequence[Image], why: str) -> Exchange:
    """Keep only these of its images, and tell the model about the rest, so that it does not guess."""
    if not (gone := len(exchange.images) - len(kept)):
        return exchange
    what = "an image" if gone == 1 else f"{gone} images"
    note = f"[You could not be shown {what} that came with this message: {why}.]"
    return replace(exchange, request=f"{exchange.request}\n{note}", images=tuple(kept))
