import pytest

from runtime.conversations.remarks import SILENCE, is_pleasantry, is_silence
from runtime.execution.progress import Draft
from runtime.secrets import Secrets


def test_a_pleasantry_holds_no_request_and_no_approval():
    for text in (
        "thanks",
        "Thank you so much! 🙏",
        "I’m joining the call",
        "on it :eyes:",
        "great, thanks all",
    ):
        assert is_pleasantry(text), text
    for text in ("", "ok", "+1", "👍", "thanks, now restart it", "no thanks", "looking at logs would help"):
        assert not is_pleasantry(text), text


def test_no_part_of_a_silence_is_drafted_and_other_text_is():
    draft = Draft("slot", "slack:U1", Secrets({}), lambda: None)
    for char in f"`{SILENCE}`\n":
        draft.add(char)
        assert not draft.text()
    draft.restart()
    draft.add("[note] The disk is full. ")
    assert draft.text().startswith("[note]")


@pytest.mark.parametrize(
    "form",
    [
        *("Sam: {}", "sayso:{}.", "**Sam:** {}", "[Sam]: {}", "@sam.lee: {}", "Zoë O'Neil: “{}”"),
        *('"{}"', "'Sam: {}'", "> {}", "- _{}_", "({})", "```text\n{}\n```", "\\[No Reply\\]"),
    ],
)
def test_a_decorated_silence_is_one_and_is_never_drafted(form):
    draft, text = Draft("slot", "slack:U1", Secrets({}), lambda: None), form.format(SILENCE)
    draft.answers_remark = True
    for char in text:
        draft.add(char)
        assert not draft.text(), draft.whole()
    assert is_silence(text)


@pytest.mark.parametrize(
    "form",
    [
        "I write {} to say nothing.",
        "{} is my marker.",
        "The server said: {}",
        "db-1: {}",
        "Sam: {}\nIt is down.",
    ],
)
def test_an_answer_that_mentions_the_marker_is_no_silence(form):
    assert not is_silence(form.format(SILENCE))


def test_a_long_answer_to_a_remark_is_drafted():
    draft = Draft("slot", "slack:U1", Secrets({}), lambda: None)
    draft.answers_remark = True
    draft.add("The disk is full. " * 5)
    assert draft.text().startswith("The disk is full.")
