import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from hosts.contract import Button, Card, Markdown, Span
from hosts.slack.render import fits, render, render_update
from runtime.protocol import Place
from tests.fakes import slack_client as client
from tests.fakes.chat import Post

PINGS = ["<!channel>", "<!here|here>", "<!everyone>", "<!subteam^S1>", "<@U1>", "@here"]
PIECES = [*PINGS, *"*_~`<>&!@\\( \na", "```", "&amp;", ":x:", "[a](b)", "https://example.com/a_b", "🚀"]
awkward = st.lists(st.sampled_from(PIECES), min_size=1, max_size=8).map("".join)


def seen(request):
    post = Post("", Place("slack:C1"), "", raw=request)
    return post, client.show(request, post)


def shown(bubble):
    assert fits(bubble)
    request = render(bubble)
    assert client.refusal(request, "edit") is None
    post, unsafe = seen(request)
    assert (unsafe, post.pings) == ([], [])
    return post


@given(
    st.lists(st.builds(Span, awkward, st.sampled_from(["plain", "code", "block"])), min_size=1, max_size=4)
)
def test_a_card_reads_the_same_in_an_update_as_in_a_post(spans):
    card = Card((Span("Run"), *spans), (Button("Approve", "1", "approve"),))
    request, posted = render_update(card), shown(card)
    assert client.refusal(request, "edit") is None and client.has_rich_text(request)
    updated, unsafe = seen(request)
    assert (unsafe, updated.pings, updated.buttons) == ([], [], posted.buttons)
    assert updated.text.split() == posted.text.split()
    assert [text for _, text in updated.code] == [span.text for span in spans if span.style == "block"]


def test_underscores_stay_in_words_and_links():
    text = "Set max_pool_size, then open https://example.com/a_b and https://example.com/c_d"
    post = shown(Markdown(text))
    assert (post.text, post.raw["text"], post.styles) == (text, text, set())
    assert post.links == ["https://example.com/a_b", "https://example.com/c_d"]


def test_a_table_stays_readable():
    post = shown(
        Markdown("| app | state | see |\n|---|---|---|\n| api | **down** | [logs](https://example.com/l) |")
    )
    assert post.text == "app\tstate\tsee\napi\tdown\tlogs"
    assert (post.links, post.styles) == (["https://example.com/l"], {"bold"})
    assert post.raw["text"] == "app state see api down logs"


def test_code_is_sent_untouched():
    code = "<!DOCTYPE html>\n  <img> ![a](b) && @channel.route"
    text = f"Use `List<T>` or ``![a](`b`)``:\n\n```html\n{code}\n```\n\nDone."
    post = shown(Markdown(text))
    assert post.raw["blocks"][0]["text"] == text
    assert post.code == [("html", code)]


@pytest.mark.parametrize(
    "text", ["a List<String> in <b>bold</b>", "<!-- note -->", "<https://example.com|Approve>"]
)
def test_tags_show_as_written(text):
    assert shown(Markdown(text)).text == text


@pytest.mark.parametrize(
    ("image", "text"),
    [("![graph]({})", "graph"), ("![]({})", "image"), ("![a [b]]({})", "!a [b]"), ("![g]\n\n[g]: {}", "!g")],
)
def test_an_image_becomes_a_link(image, text):
    post = shown(Markdown(image.format("https://example.com/g.png")))
    assert (post.text, post.links) == (text, ["https://example.com/g.png"])


@pytest.mark.parametrize("ping", PINGS)
@pytest.mark.parametrize("frame", ["hi {}", "`{}`", "```\n{}\n```", "[{}](https://example.com)"])
def test_a_ping_is_readable_and_silent(ping, frame):
    assert ping in shown(Markdown(frame.format(ping))).text


@settings(max_examples=300)
@given(awkward)
def test_no_markdown_pings_or_loads_an_image(text):
    shown(Markdown("a " + text))


def test_a_status_line_is_one_line_with_inline_code():
    post = shown(Card((Span("Ran shell: "), Span("ls -la > a_b_c", "code"), Span(" (exit 2)"))))
    assert post.text == "Ran shell: ls -la > a_b_c (exit 2)"
    (section,) = post.raw["blocks"]
    assert section["text"]["text"] == "Ran shell: `ls -la &gt; a_b_c` (exit 2)"


def test_a_prompt_keeps_its_lines_and_its_buttons():
    command = "cat <<E >*.txt\n  _a_ &amp; b\nE"
    spans = (
        Span("Approval needed (K7Q2), asked by *Ana*\nshell:\n"),
        Span(command, "block"),
        Span("\n1 Approve"),
    )
    post = shown(Card(spans, (Button("Approve", "K7Q2:1", "approve"), Button("Deny", "K7Q2:2", "deny"))))
    assert post.text == f"Approval needed (K7Q2), asked by *Ana*\nshell:\n{command}\n1 Approve"
    assert client.unescape(post.raw["text"]) == post.text
    assert (post.code, post.buttons) == ([("", command)], {"Approve": "K7Q2:1", "Deny": "K7Q2:2"})


@settings(max_examples=300)
@given(st.lists(st.builds(Span, awkward, st.sampled_from(["plain", "code"])), max_size=3), awkward)
def test_a_card_is_literal(spans, block):
    post = shown(Card((Span("A "), *spans, Span(" z"), Span(block, "block"))))
    assert post.text == f"A {''.join(span.text for span in spans)} z\n{block}"
    assert (post.styles, post.links) == (set(), [])


@pytest.mark.parametrize(
    ("grow", "most"),
    [
        (lambda n: Markdown("x" * n), 12_000),
        (lambda n: Markdown("🚀" * n), 3000),
        (lambda n: Markdown("<@U1>" * n), 1500),
        (lambda n: Markdown("# Title\n\nOne.\n\nTwo.\n\n" * n), 25),
        (lambda n: Card((Span("x" * n),)), 3000),
        (lambda n: Card((Span("&" * n, "block"),)), 598),
        (lambda n: Card((Span("x" * 2000, "block"), Span("y" * n))), 1999),
        (lambda n: Card((Span("x", "block"),) * n), 50),
        (lambda n: Card((Span("x"),), (Button("b", "v"),) * n), 25),
        (lambda n: Card((Span("x"),), (Button("b" * n, "v"),)), 75),
    ],
)
def test_fits_stops_where_slack_does(grow, most):
    shown(grow(most))
    assert not fits(grow(most + 1))
    assert client.refusal(render(grow(most + 1)), "edit")


def test_nothing_does_not_fit():
    assert not fits(Markdown(" \n"))
    assert not fits(Card(()))


def test_the_fake_client_sees_what_careless_rendering_does():
    post, _ = seen({"text": "<!here> _a_ <https://example.com|b>"})
    assert (post.pings, post.styles, post.links) == (["!here"], {"italic"}, ["https://example.com"])
    post, unsafe = seen({"markdown_text": "<@U1> List<T> ![a](https://example.com/a.png)"})
    assert (post.pings, "<T>" in post.text, len(unsafe)) == (["@U1"], False, 1)
