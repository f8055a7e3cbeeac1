import pytest

from runtime.secrets import Secrets
from runtime.tools.process.output import Excerpt
from runtime.tools.process.screen import Screen


@pytest.mark.parametrize(
    ("printed", "shown"),
    [
        ("\x1b[1;31mred\x1b[0m\x1b(B\r\nnext\r\r\n", "red\nnext\n"),
        ("".join(f"\r{n:3}%" for n in range(101)) + "\ndone", "100%\ndone"),
        ("a long line\r\x1b[Kshort\n", "short\n"),
        ("abcdef\rXY\n", "XYcdef\n"),
        ("wait |\b/\b-\bok\a\n", "wait ok\n"),
        ("\x1b]0;title\x07\x1b]8;;https://example.com\x1b\\link\x1b]8;;\x1b\\\n", "link\n"),
        ("\x1b[?25lone\n\x1b[2J\x1b[Htwo\ttab\x1b[?25h", "one\ntwo\ttab"),
        ("copied \x1b7 10%\x1b8 50%\x1b8100%\n", "copied 100%\n"),
        ("top\n\x1b[sweb 1\ndb 1\n\x1b[uweb 2\ndb 2\n", "top\nweb 2\ndb 2\n"),
        ("\x1b8\x1b7" + "line\n" * 300 + "\x1b8end", "line\n" * 300 + "end"),
        ("one\x1b[2K\x1b[1Gtwo\n", "two\n"),
    ],
)
def test_output_is_what_a_terminal_shows_however_it_is_cut(printed, shown):
    for size in (1, 2, 5, len(printed)):
        screen = Screen()
        pieces = [screen.feed(printed[at : at + size]) for at in range(0, len(printed), size)]
        assert "".join(pieces) + screen.feed("", last=True) == shown


def test_lines_that_are_redrawn_together_keep_their_last_state():
    screen = Screen()
    frames = [f"\x1b[2A\x1b[2Kweb {n}\n\x1b[2Kdb {n}\n" for n in range(1, 50)]
    pieces = [screen.feed("start\nweb 0\ndb 0\n" + frames[0]), *map(screen.feed, frames[1:])]
    assert "".join(pieces) + screen.feed("", last=True) == "start\nweb 49\ndb 49\n"


def test_a_colour_code_does_not_hide_a_secret_from_the_mask():
    excerpt = Excerpt(Secrets({"token": "own-token-123"}))
    shown = excerpt.feed(b"own-\x1b[31mtoken\x1b[0m-123 DB_\x1b[KPASS\x1b[mWORD=hunter2\n", last=True)
    assert shown.startswith("[secret] DB_PASSWORD=[secret:password:")
