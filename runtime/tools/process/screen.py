"""Turns a command's output into the text that a terminal would be left showing."""

import re

_CONTROLS = r"\x01-\x08\x0b-\x1f\x7f"
_HAS_CONTROL = re.compile(f"[{_CONTROLS}]")
_COLOUR = re.compile(r"\x1b\[[\d;:]{0,64}m")
_PIECE = re.compile(
    rf"""(?P<text> [^\n{_CONTROLS}]+ )
    | \x1b\[ (?P<number> \d{{0,4}} ) [0-?]{{0,64}} [ -/]{{0,4}} (?P<action> [@-~] )
    | \x1b[\]PX^_] [^\x07\x1b\n]{{0,4096}} (?: \x07 | \x1b\\ )  # A title or a link's address is not shown.
    | \x1b (?P<cursor> [78] )
    | \x1b [ -/]{{0,4}} [0-~]
    | (?P<control> [\s\S] )""",
    re.VERBOSE,
)
_UNFINISHED = re.compile(r"\x1b(?:\[[0-?]{0,64}[ -/]{0,4}|[\]PX^_][^\x07\x1b\n]{0,4096}\x1b?|[ -/]{0,4})\Z")
_TALLEST = 200  # A program can redraw this many lines.
_FURTHEST = 1000  # Past a line's end, the cursor can move as far as this column.
_WIDEST = 1 << 16  # A longer line is passed on in parts, which can no longer be redrawn.


class Screen:
    """Drops colours, and keeps the last state of a line that is redrawn. A cleared screen loses no line."""

    def __init__(self) -> None:
        self._lines = [""]  # These can still change.
        self._row = self._column = 0
        self._height = 0  # The program has moved the cursor up this far, so it may do that again.
        self._unfinished = ""
        self._saved: tuple[int, int] | None = None  # The program may return to this row and column.

    def feed(self, text: str, *, last: bool = False) -> str:
        """Return the lines that can no longer change."""
        text, self._unfinished = self._unfinished + text, ""
        if cut := _UNFINISHED.search(text, max(0, len(text) - 4200)):
            text, self._unfinished = text[: cut.start()], cut[0]
        text = _COLOUR.sub("", text).replace("\r\n", "\n")
        at_end = self._row == len(self._lines) - 1 and self._column == len(self._lines[-1])
        if at_end and not _HAS_CONTROL.search(text):
            self._lines[-1:] = (self._lines[-1] + text).split("\n")
            self._row, self._column = len(self._lines) - 1, len(self._lines[-1])
        else:
            for piece in _PIECE.finditer(text):
                self._apply(piece)
        return self._release(last)

    def _release(self, last: bool) -> str:
        if last or len(self._lines[-1]) > _WIDEST:
            shown, self._lines, self._row, self._column = "\n".join(self._lines), [""], 0, 0
            self._saved = None
            return shown
        count = max(0, min(self._row, len(self._lines) - 1 - self._height))
        if saved := self._saved:
            count = min(count, max(saved[0], len(self._lines) - 1 - _TALLEST))
            self._saved = (saved[0] - count, saved[1]) if saved[0] >= count else None
        done, self._lines, self._row = self._lines[:count], self._lines[count:], self._row - count
        return "\n".join([*done, ""])

    def _apply(self, piece: re.Match[str]) -> None:
        if text := piece["text"]:
            line, at = self._lines[self._row], self._column
            self._lines[self._row] = line[:at].ljust(at) + text + line[at + len(text) :]
            self._column += len(text)
        elif piece["cursor"] == "7" or piece[0] == "\x1b[s":
            self._saved = self._row, self._column
        elif piece["cursor"] == "8" or piece[0] == "\x1b[u":
            if self._saved and self._row - _TALLEST <= self._saved[0] < len(self._lines):
                self._row, self._column = self._saved
        elif piece["action"]:
            self._act(piece["action"], int(piece["number"] or 0))
        elif piece["control"] in ("\n", "\v", "\f"):
            self._row, self._column = self._row + 1, 0
            self._lines += [""] * (self._row == len(self._lines))
        elif piece["control"] == "\r":
            self._column = 0
        elif piece["control"] == "\b":
            self._column = max(0, self._column - 1)

    def _act(self, action: str, number: int) -> None:
        line, steps = self._lines[self._row], max(1, number)
        if action in "AF":
            self._height = min(_TALLEST, max(self._height, len(self._lines) - 1 - self._row + steps))
            self._row = max(0, self._row - min(steps, _TALLEST))
        elif action in "BE":
            self._row = min(len(self._lines) - 1, self._row + steps)
        elif action in "CDG":
            column = {"C": self._column + steps, "D": self._column - steps, "G": steps - 1}[action]
            self._column = max(0, min(column, len(line) + 200, max(len(line), _FURTHEST)))
        elif action == "K":
            rest = " " * self._column + line[self._column :]
            self._lines[self._row] = {0: line[: self._column], 1: rest}.get(number, "")
        elif action == "J" and not number:
            self._lines[self._row :] = [line[: self._column]]
        if action in "EF":
            self._column = 0


def as_shown(text: str) -> str:
    """The text is read in pieces, so that other threads can run between them."""
    screen = Screen()
    pieces = [screen.feed(text[at : at + _WIDEST]) for at in range(0, len(text), _WIDEST)]
    return "".join(pieces) + screen.feed("", last=True)
