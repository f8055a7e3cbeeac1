"""Keeps the blocks in which the runtime speaks to the model from being written by anyone else.

The model trusts what is in such a block, so no message, file or tool result may open one. Small models also
imitate the blocks in their answers, where people would take them for the runtime's words.
"""

import re

_GAP = r"[\s\u200b-\u200f\u2060\ufeff]{0,8}"
_LOOKALIKE = re.compile(rf"[<＜](?={_GAP}/?{_GAP}sayso\W?_?(context|summary))", re.IGNORECASE)
_TAG = re.compile(r"<(/?)sayso[-_](?:context|summary-request)(?: [^<>\n]{0,60})?>", re.IGNORECASE)
_UNFINISHED_TAG = re.compile(r"</?(s[^<>\n]{0,90}>?)?\Z", re.IGNORECASE)


def defused(text: str) -> str:
    """Escape anything that a model could take for the start or the end of a block."""
    return _LOOKALIKE.sub("&lt;", text)


class BlockRemover:
    """Removes the blocks from a model's text as it streams."""

    def __init__(self) -> None:
        self._pending = ""  # This ending may turn out to be a tag.
        self._block: list[str] | None = None  # This holds the text since a tag that is still open.

    def feed(self, text: str, *, last: bool = False) -> str:
        """Return the text that is now known to be outside every block."""
        text = self._pending + text
        unfinished = None if last else _UNFINISHED_TAG.search(text)
        end = unfinished.start() if unfinished else len(text)
        outside: list[str] = []
        start = 0
        for tag in _TAG.finditer(text, 0, end):
            closes_block = tag[1] and self._block is not None
            if text.startswith("`", tag.end()) and not closes_block:
                continue  # The answer only names the tag, in code.
            if not closes_block:
                outside += [*(self._block or ()), text[start : tag.start()]]
            self._block, start = None if tag[1] else [], tag.end()
        self._pending = text[end:]
        if self._block is None or last:  # If a block never ends, the answer itself may be inside it.
            return "".join([*outside, *(self._block or ()), text[start:end]])
        self._block.append(text[start:end])
        return "".join(outside)
