"""The two undocumented library calls that the bot uses still behave as it expects."""

from bot.config.env_file import env_entries
from bot.telemetry.otlp import parse_headers


def test_env_entries_keep_their_text_and_know_their_lines():
    text = "# note\r\nexport A='x y'\n\n\nnot a pair\nB=\"two\nlines\"\n"
    entries = list(env_entries(text))
    assert "".join(entry.written for entry in entries) == text
    assert [(entry.name, entry.value, entry.is_comment, entry.line) for entry in entries] == [
        (None, None, True, 1),
        ("A", "x y", False, 2),
        (None, None, False, 5),
        ("B", "two\nlines", False, 6),
    ]


def test_otlp_headers_are_read_with_or_without_url_encoding():
    found = parse_headers("X-Key=a%20b, Authorization=Basic abc==")
    assert found == {"x-key": "a b", "authorization": "Basic abc=="}
