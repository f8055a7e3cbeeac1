import asyncio
import json
from itertools import pairwise

from hypothesis import given
from hypothesis import strategies as st

from runtime.model.stream import Joiner


def chat(delta, **choice):
    return b"data: %s\n\n" % json.dumps({"choices": [{"index": 0, "delta": delta, **choice}]}).encode()


def block(index, text):
    event = {"type": "content_block_delta", "index": index, "delta": {"type": "text_delta", "text": text}}
    return b"event: content_block_delta\ndata: %s\n\n" % json.dumps(event).encode()


def joined(chunks):
    async def run():
        joiner = Joiner((out := []).append)
        for chunk in chunks:
            joiner.feed(chunk)
        joiner.flush()
        return b"".join(out)

    return asyncio.run(run())


def meaning(stream):
    """Each character with the block that it belongs to, and every other event as it is."""
    found = []
    for raw in filter(None, stream.split(b"\n\n")):
        event = json.loads(raw.partition(b"data: ")[2]) if b"{" in raw else {}
        if "index" in event:
            found += [(event["index"], letter) for letter in event["delta"]["text"]]
        elif event and raw + b"\n\n" == chat(
            {"content": (text := event["choices"][0]["delta"].get("content"))}
        ):
            found += text
        else:
            found.append(raw)
    return found


texts = st.text('a \n"\\é🚀', max_size=4)
events = st.one_of(
    texts.map(lambda text: chat({"content": text})),
    st.builds(block, st.integers(0, 1), texts),
    texts.map(lambda text: chat({"content": text}, finish_reason="length")),
    st.just(chat({"content": "", "tool_calls": [{"index": 0, "function": {"arguments": "00"}}]})),
    st.sampled_from([b": ping\n\n", b"data: [DONE]\n\n"]),
)


@given(st.lists(events, max_size=12), st.lists(st.integers(0, 900), max_size=6))
def test_joining_changes_nothing_but_the_number_of_events(sent, cuts):
    stream, edges = b"".join(sent), [0, *sorted(cuts), None]
    chunks = [stream[start:end] for start, end in pairwise(edges)]
    assert meaning(joined(chunks)) == meaning(stream)


def test_the_first_words_go_alone_and_the_rest_together(monkeypatch):
    monkeypatch.setattr("runtime.model.stream.HOLD", 60)
    sent = [chat({"content": text}) for text in ("\n", "One", " two", " three")]
    assert joined(sent) == b"".join([*sent[:2], chat({"content": " two three"})])
