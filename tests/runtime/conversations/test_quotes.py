from unittest.mock import Mock

from runtime.conversations.quotes import Seen, for_storage, unseen
from runtime.protocol import Quote

NO_SECRETS = Mock(mask=lambda text: text)


def thread(*texts):
    return [Quote("Ben", text, str(number)) for number, text in enumerate(texts)]


def test_a_number_is_left_out_only_where_there_was_a_prompt():
    assert unseen(thread("3"), Seen(), NO_SECRETS) == (thread("3"), [])
    assert unseen(thread("3"), Seen(prompted=True), NO_SECRETS) == ([], [])


def test_a_long_thread_keeps_its_first_and_latest_messages_and_says_so():
    (first, note, *latest), (notice,) = unseen(thread(*(f"m{n}" for n in range(60))), Seen(), NO_SECRETS)
    assert (first.text, latest[0].text, len(latest)) == ("m0", "m11", 49)
    assert "10 older messages" in note.text and "10 older messages" in notice.text

    kept, (notice,) = unseen(thread(*["x" * 30_000] * 7), Seen(), NO_SECRETS)
    stored, cut = for_storage(kept, NO_SECRETS)
    assert ([quote.id for quote in stored], len(cut)) == (["0", "", "3", "4", "5", "6"], 5)
    assert "2 older messages" in notice.text
