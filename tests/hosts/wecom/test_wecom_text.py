import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st

from hosts.contract import Card, Markdown, Span
from hosts.formatting.bubbles import Splitter, extent
from hosts.wecom.parse import without_mention
from hosts.wecom.render import fits, render
from tests.fakes.wecom import show

BITS = [*"`*_[]()<>!#-=+|~\\&@ a1.服", "<@ana>", "```", "![a](http://x)", "<think>", "&amp;", "<b>", "    "]
lines = st.lists(st.sampled_from(BITS), min_size=1, max_size=8).map("".join).filter(str.strip)


@pytest.mark.parametrize(
    ("typed", "name", "meant"),
    [
        ("@Bot 1", "", "1"),
        ("1 @Bot ", "", "1"),
        ("1@机器人", "", "1"),
        ("@Ops Robot\u20051", "", "1"),
        ("1 @Ops Robot\u2005", "", "1"),
        ("@Ops Robot 1", "Ops Robot", "1"),
        ("1 @Ops\xa0Robot", "@Ops Robot", "1"),
        ("@Robot 1", "Robot 1", ""),
        ("@Renamed 1", "Ops Robot", "1"),
        ("@Bot !sh ssh me@host  uptime", "", "!sh ssh me@host  uptime"),
        # None of these may become a bare number or lose a word.
        ("@Bot Not 1", "", "Not 1"),
        ("1 @机器人先别执行", "机器人", "1 @机器人先别执行"),
        ("@Ben ask @Bot please", "Bot", "@Ben ask @Bot please"),
        ("1 @Bot but not yet", "Bot", "1 @Bot but not yet"),
        ("@Ben 1 @Bot", "Bot", "@Ben 1"),
        ("hey @Bot ssh me@host", "", "hey @Bot ssh me@host"),
    ],
)
def test_only_the_mention_is_taken_off(typed, name, meant):
    assert without_mention(typed, name) == meant


@settings(max_examples=150)
@given(lines, lines, lines, st.lists(lines, min_size=1, max_size=3).map("\n".join))
def test_a_card_is_literal_whatever_it_holds(first, second, code, block):
    spans = (Span(f"{first}\n{second}: "), Span(code, "code"), Span(block, "block"))
    post, problems = show(render(Card(spans)))
    assert not problems and not post.links and post.code == [("", block)]
    assert post.text == f"{first.rstrip()}\n{second}: {code}\n{block}"


@settings(max_examples=200)
@example("`a\nb` ![a[b]](http://x) <video src=x> `c`")
@example("a | b | c\n-|-|-\n`a | ![r] | b`\n\n[r]: http://x")
@given(st.lists(lines, min_size=1, max_size=4).map("\n".join))
def test_the_models_text_never_pings_fetches_or_hides(text):
    assert not show(render(Markdown(text)))[1]


def test_ordinary_markdown_and_code_go_as_written():
    text = "**Up** for `a<b>`, see [it](https://example.com)\n\n```rust\nlet v: Vec<u8> = vec![1];\n```"
    assert render(Markdown(text)) == text


def test_a_bubble_that_was_sealed_early_never_changes_and_its_code_goes_on_in_the_next():
    text = (
        "Here is the log.\r\n\r\n```text\n" + "".join(f"line{n}\n" for n in range(12)) + "```\nThat is all."
    )
    for seen in range(4, len(text) + 1):
        stops = [extent(text[:seen])]
        bubbles = Splitter(fits).update(text, stops)
        assert bubbles[0] == Splitter(fits).update(text[:seen], stops)[0]
        posts = [show(bubble.text)[0] for bubble in bubbles]
        assert "".join("".join(post.text.split()) for post in posts) == "".join(show(text)[0].text.split())
        assert all("line" not in post.text or post.code[0][0] == "text" for post in posts)
