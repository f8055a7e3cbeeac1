import pytest
from hypothesis import given
from hypothesis import strategies as st

from runtime.service.base import Refused
from runtime.service.commands.typed_text import as_typed


@pytest.mark.parametrize(
    ("sent", "typed"),
    [
        ("touch “two words” ‘and more’", "touch \"two words\" 'and more'"),
        ('echo „it’s so“ “half"', 'echo "it\'s so" "half"'),
        ("echo “say \\“hi\\””", 'echo "say \\"hi\\""'),
        ("awk -F’,’ ‘{print “a”}’", "awk -F',' '{print \"a\"}'"),
        ("mkdir —parents a && kubectl exec p — ls", "mkdir --parents a && kubectl exec p -- ls"),
        ("sh -c “ls —all”", 'sh -c "ls --all"'),
        ("go\u00a0test ./…\u200b\r\nls\u3000-l", "go test ./...\nls -l"),
        ("echo \"“a” — b\" '‘c’\u00a0–' “d”", 'echo "“a” — b" \'‘c’\u00a0–\' "d"'),
        ("touch a\u2004b\u205fc\u1680d", "touch a b c d"),
        ("\u202als\u202c \u2066-l\u2069 *\ufe0f a\u200db “\u200cc”", 'ls -l * ab "c"'),
        ("echo می\u200cخواهم\u200f ❤\ufe0f", "echo می\u200cخواهم ❤\ufe0f"),
        ("echo 你好，世界 é 👩‍💻", "echo 你好，世界 é 👩‍💻"),
    ],
)
def test_what_a_keyboard_or_a_clipboard_changed_is_put_back(sent, typed):
    assert as_typed(sent) == typed


@pytest.mark.parametrize(
    ("sent", "cause"),
    [
        ("ls –l", "en dash"),
        ("git checkout a—b", "em dash"),
        ("git commit -m “a — b”", "em dash"),
        ("echo a » log", ">>"),
        ("ps ｜ grep x", "fullwidth vertical line"),
        ("rm Bob’s Ann’s", "apostrophe"),
        ('touch "two words”', "not closed"),
    ],
)
def test_a_character_with_two_meanings_is_refused_by_name(sent, cause):
    with pytest.raises(Refused, match=cause):
        as_typed(sent)


@given(st.text("a “”‘’—–…»\u00a0\u200b\\\n"))
def test_nothing_inside_straight_single_quotes_changes(text):
    assert as_typed(f"echo '{text}'") == f"echo '{text}'"
