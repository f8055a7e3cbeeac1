from hypothesis import example, given, settings
from hypothesis import strategies as st
from markdown_it import MarkdownIt

from hosts.formatting.wording import plain
from hosts.ide.render import Screen
from runtime.protocol import Activity, CallState, CallStatus, Text

OURS = "\0"  # one of our own messages comes between two chunks
BITS = [*"!`<>[]\\|a \n\r", OURS, "[a](u)", "![a](u)", "img src=u>", "<b>", "\n```\n", "  ```\n", "- ", "> "]
_MARKDOWN = MarkdownIt("commonmark").enable("table")


def streamed(chunks):
    screen, text, updates = Screen(), "", []
    for chunk in chunks:
        if chunk == OURS:
            updates.append(screen.say(plain("A notice.")))
        else:
            updates += screen.grow("slot", text := text + chunk)
    updates += screen.show("slot", Text(text), {})
    return [update.content.text for update in updates]


def fetches(markdown):
    tokens = [token for block in _MARKDOWN.parse(markdown) for token in block.children or [block]]
    return any(
        t.type in ("image", "html_block") or (t.type == "html_inline" and "=" in t.content) for t in tokens
    )


@settings(max_examples=150)
@example(["a!", "[a](u) a<", "im", "g src=u>"])
@example(["```\na\n", OURS, "![a](u)\n```"])
@example(["- a\n", OURS, "`a\nb` ![a](u) `c`"])
@example(["```a|", "b\n-|-\n", "![a](u)"])
@given(st.lists(st.sampled_from(BITS), max_size=14))
def test_the_models_text_fetches_nothing_at_any_moment_however_it_is_split(chunks):
    sent = streamed(chunks)
    assert not any(fetches("".join(sent[: n + 1])) for n in range(len(sent)))
    shown = "".join(sent).replace("A notice.", "")
    assert [c for c in shown if c in "!<>[]a"] == [c for c in "".join(chunks) if c in "!<>[]a"]


def test_fenced_code_and_ordinary_text_go_as_written():
    text = "Up! `Vec<u8>`, [it](https://example.com)\n\n1. So:\n   ```\n   vec![1] <img src=u>\n   ```\na <"
    assert "".join(streamed(text)) == text


def test_a_title_fetches_nothing():
    call = CallStatus("shell", "echo ![a](u) <img src=u>", CallState.OK, id="1")
    (update,) = Screen().show("slot", Activity((call,), "ide:ana"), {})
    assert not fetches(update.title) and update.title.replace("\u200b", "") == f"shell: {call.summary}"
