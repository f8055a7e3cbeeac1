"""Rewrites a file that the model has only seen masked, so that the file keeps its real secrets."""

import re

from runtime.secrets import MASK, PLACEHOLDER, Hidden, Secrets, replaced
from runtime.tools.contract import BadCall

# A model may write one of these for a value that it could not see.
_MADE_UP_MASK = re.compile(r"(?i)[\[<]\s*(?:secret|redacted|masked|hidden)|\bredacted\b|\*{3,}")


class MaskedFile:
    """A file's text as the model sees it. Nothing is stored: each placeholder is looked up in the file."""

    def __init__(self, name: str, text: str, secrets: Secrets) -> None:
        self._name, self._text, self._secrets = name, text, secrets
        self._found = secrets.find(text)
        self.masked = replaced(text, self._found)
        self._values = {_id(mask): text[start:end] for start, end, mask in self._found if mask != MASK}

    def replace_all(self, content: str) -> str:
        """Return the real text for a new version of the whole file."""
        if self._secrets.own.find(self._text) and content.count(MASK) > self._text.count(MASK):
            raise BadCall(f"This would overwrite a secret with the word {MASK}. Use edit_file around it.")
        text = self._restore(content, self._placeholders_in(content))
        lost = [mask for start, end, mask in self._found if self._text[start:end] not in text]
        if lost and len(_MADE_UP_MASK.findall(text)) > len(_MADE_UP_MASK.findall(self._text)):
            raise BadCall(
                f"This would overwrite the secret {lost[0]} with a mask. Copy its placeholder exactly, or "
                "use edit_file around it."
            )
        return text

    def replace_passage(self, start: int, end: int, new: str) -> str:
        """Return the real text after an edit. The offsets are those of the masked text."""
        kept, shift = [], 0
        for first, last, mask in self._found:
            at, stop = first + shift, first + shift + len(mask)
            shift += len(mask) - (last - first)
            if stop <= start:
                kept.append(Hidden(at, stop, self._text[first:last]))
            elif at >= end:
                moved = len(new) - (end - start)
                kept.append(Hidden(at + moved, stop + moved, self._text[first:last]))
            elif mask == MASK:
                raise BadCall(f"'old' takes in a masked secret. Choose a passage without {MASK}.")
            elif at < start or stop > end:
                raise BadCall("'old' takes in part of a placeholder. Include all of it, or none.")
        old = self.masked[start:end]
        if _count_made_up(new) > _count_made_up(old) and PLACEHOLDER.search(old):
            raise BadCall("This would overwrite a secret with a mask. Copy its placeholder exactly.")
        kept += [Hidden(a + start, b + start, value) for a, b, value in self._placeholders_in(new)]
        return self._restore(self.masked[:start] + new + self.masked[end:], sorted(kept))

    def show(self, new_text: str) -> str:
        """Mask a new version for the prompt's diff. What the model wrote is hidden only as in any call."""
        known = {*self._values.values()}
        found = [each for each in self._secrets.find(new_text) if new_text[each.start : each.end] in known]
        return self._secrets.own.mask(replaced(new_text, found))

    def loses_a_secret(self, new_text: str) -> bool:
        return any(value not in new_text for value in self._values.values())

    def _placeholders_in(self, text: str) -> list[Hidden]:
        found = []
        for placeholder in PLACEHOLDER.finditer(text):
            if placeholder["id"] in self._values:
                found.append(Hidden(*placeholder.span(), self._values[placeholder["id"]]))
            elif placeholder[0] not in self._text:
                raise BadCall(
                    f"{placeholder[0]} stands for a secret that is not in {self._name} now. A placeholder "
                    "can only be written back to the file that it came from. If that changed, reread it."
                )
        return found

    def _restore(self, masked: str, values: list[Hidden]) -> str:
        """Put the values in, and check that each is still masked where it now stands."""
        text = replaced(masked, values)
        now = {(start, end) for start, end, _ in self._secrets.find(text)}
        shift = 0
        for start, end, value in values:
            if (start + shift, start + shift + len(value)) not in now:
                raise BadCall(
                    f"After this change, {masked[start:end]} would not be recognised as the same secret. "
                    "Keep the name before it and the text around it as they are."
                )
            shift += len(value) - (end - start)
        return text


def _id(placeholder: str) -> str:
    return placeholder[:-1].rpartition(":")[2]


def _count_made_up(text: str) -> int:
    return len(_MADE_UP_MASK.findall(PLACEHOLDER.sub("", text)))
