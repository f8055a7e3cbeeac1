from runtime.conversations.remarks import SILENCE, is_pleasantry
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
