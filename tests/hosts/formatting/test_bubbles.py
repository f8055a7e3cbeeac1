import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from markdown_it import MarkdownIt

from hosts.contract import Button, Card, Markdown, Span
from hosts.formatting.bubbles import Splitter, split_card
from tests.effort import FULL

PARSER = MarkdownIt("commonmark", {"html": False}).enable(["table", "strikethrough"])
BUTTONS = (Button("Approve", "1"), Button("Deny", "2"))


def source(bubble):
    if isinstance(bubble, Markdown):
        return bubble.text
    return "".join([span.text for span in bubble.spans] + [button.label for button in bubble.buttons])


def units(limit):
    return lambda bubble: len(source(bubble).encode("utf-16-le")) <= 2 * limit


def octets(limit):
    return lambda bubble: len(source(bubble).encode()) <= limit


def split_markdown(text, fits):
    return Splitter(fits).update(text)


def split(text, limit=4096):
    bubbles = split_markdown(text, units(limit))
    assert all(map(units(limit), bubbles))
    return [bubble.text for bubble in bubbles]


def fences(*texts):
    return [token for text in texts for token in PARSER.parse(text) if token.type == "fence"]


def seen(*texts):
    """Each visible character outside table headers, with the kind of block that shows it."""
    characters = []
    for text in texts:
        kind = "prose"
        for token in PARSER.parse(text):
            kind = {"thead_open": "header", "tbody_open": "table", "table_close": "prose"}.get(
                token.type, kind
            )
            if token.type in ("fence", "code_block"):
                characters += [(f"{token.type} {token.info}", c) for c in token.content]
            elif token.type == "inline" and kind != "header":
                characters += [(kind, c) for c in token.content]
    return [(kind, c) for kind, c in characters if not c.isspace()]


@pytest.mark.parametrize("text", ["", " \n\t\n", "\n" * 10_000, "```py\n"])
def test_text_that_shows_nothing_gives_no_bubble(text):
    assert split(text) == []


@pytest.mark.parametrize("text", ["hi", "42.", "    code", "a\n\n```py\nx = 1", "- a\n\t- b"])
def test_text_that_fits_is_left_alone(text):
    assert split(text) == [text]


def test_a_long_code_block_is_closed_and_reopened_with_its_language():
    code = "".join(f"  key_{n}:\n    value: {'x' * 110}\n" for n in range(40))
    bubbles = split(f"{'All is well here. ' * 211}\n\n```yaml\n{code}```\nThat is all.")
    assert [fence.info for fence in fences(*bubbles)] == ["yaml", "yaml"]
    assert "".join(fence.content for fence in fences(*bubbles)) == code
    assert [bubble.count("```") for bubble in bubbles] == [0, 2, 2]
    assert PARSER.render(bubbles[-1]).endswith("<p>That is all.</p>\n")


def test_one_endless_line_of_code_joins_back():
    line = "0123456789" * 1200
    bubbles = split(f"Here:\n```\n{line}\n```")
    assert len(bubbles) == 3
    assert "".join(fence.content.removesuffix("\n") for fence in fences(*bubbles)) == line


@pytest.mark.parametrize("one", ["🚀", "👨‍👩‍👧‍👦", "🇩🇪", "👍🏽", "e\u0301\u0323", "1️⃣"])
def test_no_character_is_cut_in_half(one):
    bubbles = split(one * 4500, 4095)
    assert "".join(bubbles) == one * 4500
    assert all(not bubble.replace(one, "") for bubble in bubbles)


def test_a_character_larger_than_a_bubble_still_arrives():
    text = "e" + "\u0301" * 300
    assert "".join(split(text, 100)) == text


@pytest.mark.parametrize("mark", ["`", "~", ">"])
def test_a_run_of_marks_that_must_be_cut_stays_text(mark):
    assert [character for _, character in seen(*split("a" + mark * 300, 100))].count(mark) == 300


def test_text_without_spaces_is_cut_at_its_full_stops():
    text = "服务已经重新启动。" * 700
    bubbles = split(text)
    assert [bubble[-1] for bubble in bubbles] == ["。", "。"]
    assert "".join(bubbles) == text


@pytest.mark.parametrize(
    ("text", "first"),
    [
        ("one two three four five\n\nsix\nseven. eight nine ten", "one two three four five"),
        ("one two three four five\nsix. seven eight nine ten", "one two three four five"),
        ("one two three four five. six seven eight nine ten", "one two three four five."),
        ("one\n\ntwo three four five six seven eight nine ten", "one\n\ntwo three four five six seven eight"),
        ("one two three four five\n\n# Six\n\nseven eight nine ten", "one two three four five"),
        ("# one two three four five six seven # eight", "# one two three four five six"),
        ("one two three four five six seven eight - nine", "one two three four five six seven"),
    ],
)
def test_cuts_fall_on_the_best_boundary_that_leaves_no_tiny_bubble(text, first):
    assert split(text, 40)[0] == first


@pytest.mark.parametrize(
    "span",
    [
        "[the api. logs](https://e.com/a_(b))",
        "`` a ` b. c d ``",
        "**a *b* c. d e**",
        "_a b. c d_",
        "~~a. b c~~",
    ],
)
def test_links_inline_code_and_emphasis_stay_whole(span):
    for words in range(12):
        assert any(span in bubble for bubble in split(f"{'word ' * words}{span} and so on" + " on" * 20, 50))


def test_a_cut_table_repeats_its_header():
    header, rows = "| host | state |\n|:--|--:|\n", [f"| web-{n} | **up** |" for n in range(60)]
    bubbles = split(header + "\n".join(rows), 300)
    assert len(bubbles) > 3
    assert all(bubble.startswith(header) for bubble in bubbles)
    assert [row for bubble in bubbles for row in bubble.split("\n")[2:]] == rows


def test_a_row_longer_than_a_bubble_keeps_its_columns():
    bubbles = split(f"| a | b |\n|---|---|\n| key | {'word ' * 60}|", 120)
    assert all("<td></td>\n<td>word" in PARSER.render(bubble) for bubble in bubbles[1:])
    assert "".join(bubbles).count("word") == 60


def test_a_header_that_fills_a_bubble_is_not_repeated():
    bubbles = split(f"| {'h' * 85} |\n|---|\n" + "| row |\n" * 50, 100)
    assert "".join(bubbles).count("row") == 50
    assert len(bubbles) < 10


@pytest.mark.parametrize(
    ("opening", "margin"),
    [
        ("", ""),
        ("> ", "> "),
        ("1. ", "   "),
        ("- a\n\n  10. ", "      "),
        ("> - ", ">   "),
        ("- a\n\n\t", "\t"),
    ],
)
@pytest.mark.parametrize("fence", ["```", "~~~", "`````"])
def test_code_in_lists_and_quotes_keeps_its_indentation(opening, margin, fence):
    lines = [f"{indent}line {n}" for n in range(20) for indent in ("", "    ", "\t")]
    lines += ["```"] * (fence != "```")
    text = f"{opening}{fence}go\n" + "".join(f"{margin}{line}\n" for line in [*lines, fence]) + "\nDone."
    bubbles = split(text, 150)
    assert "".join(found.content for found in fences(*bubbles)) == fences(text)[0].content
    assert {(found.markup, found.info) for found in fences(*bubbles)} == {(fence, "go")}
    assert seen(*bubbles) == seen(text)


def test_a_cut_list_repeats_no_bullet_and_keeps_its_numbers():
    text = "1. Check\n" + "".join(f"    - host {n}\n" for n in range(12)) + "2. Restart"
    bubbles = split(text, 130)
    assert "".join(map(PARSER.render, bubbles)).count("<li>") == 14
    assert '<ol start="2">' in PARSER.render(bubbles[-1])
    assert seen(*bubbles) == seen(text)


def test_windows_line_ends_split_like_plain_ones():
    text = "intro\n\n```sh\n" + "echo hello\n" * 30 + "```\n"
    assert split(text.replace("\n", "\r\n"), 100) == split(text, 100)


def test_a_host_that_takes_nothing_is_an_error_and_not_a_loop():
    with pytest.raises(ValueError, match="one character"):
        split_markdown("hello", lambda bubble: False)
    with pytest.raises(ValueError, match="one character"):
        split_card(Card((Span("hello"),)), lambda bubble: False)


REPLY = "".join(
    f"## Step {n}\n\nSee [the logs](https://e.com/{n}) and **check `it` twice**. Then go on.\n\n"
    + "- one\n  - two\n\n```sh\n"
    + "echo hello world\n" * (n % 9 * 4 + 1)
    + "```\n\n"
    + "| a | b |\n|---|---|\n"
    + "| 1 | 2 |\n" * 9
    + "\n"
    for n in range(120)
)


def test_the_host_is_asked_a_few_times_a_bubble_and_never_about_a_huge_text():
    asked = []
    bubbles = split_markdown(REPLY, lambda bubble: asked.append(bubble) or units(3000)(bubble))
    assert len(asked) <= 20 * len(bubbles)
    assert max(len(bubble.text) for bubble in asked) < 6000


def test_sealed_bubbles_are_not_worked_out_again():
    asked = []
    splitter = Splitter(lambda bubble: asked.append(bubble) or units(1000)(bubble))
    splitter.update(REPLY)
    asked.clear()
    assert splitter.update(REPLY + "More.") == split_markdown(REPLY + "More.", units(1000))
    assert 0 < len(asked) < 20


def test_earlier_bubbles_stay_as_they_are_while_the_text_grows():
    text = REPLY[:7000]
    splitter, final = Splitter(units(900)), split_markdown(text, units(900))
    for end in range(0, len(text), 37):
        earlier = splitter.update(text[:end])[:-1]
        assert earlier == final[: len(earlier)]


def test_a_text_that_was_replaced_is_split_afresh():
    splitter = Splitter(units(1000))
    splitter.update(REPLY[:9000])
    for text in ("X" + REPLY[1:9000], REPLY[:3000], ""):
        assert splitter.update(text) == split_markdown(text, units(1000))


WORDS = [
    "api",
    "restarted.",
    "服务。",
    "🚀",
    "👨‍👩‍👧",
    "e\u0301",
    "a_b",
    "x" * 70,
    "**so bold**",
    "`a b`",
    "[l k](http://e.co)",
]
SENTENCES = st.lists(
    st.sampled_from([*WORDS, "a - b", "a # b", "a > b", "a 1. b"]), min_size=1, max_size=12
).map(" ".join)
CODE_LINES = st.sampled_from(
    ["", "  ", "x = 1", "    deep", "\ttab", "- a", "> b", "a ``` b", "y" * 200, "z " * 90]
)


@st.composite
def code_blocks(draw):
    fence = draw(st.sampled_from(["```", "~~~", "````"]))
    lines = draw(st.lists(CODE_LINES | st.just("```" if fence != "```" else "~~~"), min_size=1, max_size=15))
    return "\n".join([fence + draw(st.sampled_from(["", "py"])), *lines, fence])


def tables(rows):
    return "| h | i |\n|---|---|\n" + "\n".join(f"| {left} | {right} |" for left, right in rows)


def nest(parts):
    marker, items = parts
    margin = marker if marker == "> " else " " * len(marker)
    return "\n\n".join(marker + item.replace("\n", f"\n{margin}") for item in items)


BLOCKS = st.recursive(
    st.one_of(
        st.lists(SENTENCES, min_size=1, max_size=3).map("\n".join),
        SENTENCES.map("## {}".format),
        code_blocks(),
        st.lists(st.tuples(SENTENCES, SENTENCES), min_size=1, max_size=4).map(tables),
    ),
    lambda blocks: st.tuples(
        st.sampled_from(["> ", "- ", "1. ", "10. "]),
        st.lists(st.lists(blocks, min_size=1, max_size=2).map("\n\n".join), min_size=1, max_size=3),
    ).map(nest),
    max_leaves=5,
)
DOCUMENTS = st.lists(BLOCKS, min_size=1, max_size=4).map("\n\n".join)
SCRAPS = [
    "```",
    "~~~",
    "\n",
    "\n\n",
    "> ",
    "- ",
    "1. ",
    "    ",
    "\t",
    "|",
    "|-|\n",
    "*",
    "`",
    "[",
    "](",
    "\\",
    "#",
    "\r",
    " ",
]
NOISE = st.lists(st.sampled_from(SCRAPS + WORDS) | st.text(max_size=5), max_size=120).map("".join)
LIMITS = st.builds(
    lambda measure, limit: measure(limit), st.sampled_from([units, octets]), st.integers(130, 400)
)


@settings(max_examples=150 if FULL else 100)
@given(DOCUMENTS, LIMITS)
def test_the_bubbles_show_exactly_what_the_whole_text_shows(text, fits):
    bubbles = split_markdown(text, fits)
    assert all(fits(bubble) and bubble.text.strip() for bubble in bubbles)
    assert seen(*(bubble.text for bubble in bubbles)) == seen(text)
    for bubble in bubbles:  # no fence is left open to swallow what a host might add
        assert PARSER.render(bubble.text + "\n\nend").endswith("<p>end</p>\n")


@settings(max_examples=150 if FULL else 100)
@given(NOISE, LIMITS)
def test_broken_markdown_still_fits_and_loses_no_word(text, fits):
    bubbles = split_markdown(text, fits)
    assert all(fits(bubble) and bubble.text.strip() for bubble in bubbles)
    shown = iter("".join(bubble.text for bubble in bubbles))
    assert all(character in shown for _, character in seen(text) if character.isalpha())


@settings(max_examples=25 if FULL else 15)
@given(DOCUMENTS | NOISE, LIMITS, st.lists(st.integers(0, 6000), max_size=4))
def test_how_the_stream_was_sliced_does_not_matter(text, fits, ends):
    text = (f"{text}\n\n" * 6000)[:6000] if len(text) > 50 else text
    splitter = Splitter(fits)
    for end in [*sorted(ends), len(text)]:
        assert splitter.update(text[:end]) == split_markdown(text[:end], fits)


@settings(max_examples=40)
@given(DOCUMENTS, st.integers(150, 400))
def test_every_bubble_fits_even_if_a_shorter_text_can_render_longer(text, limit):
    def fits(bubble):
        return len(bubble.text) + 30 * (bubble.text.count("`") % 2) + len(bubble.text) * 7 % 11 <= limit

    bubbles = split_markdown(text, fits)
    assert all(map(fits, bubbles))
    assert seen(*(bubble.text for bubble in bubbles)) == seen(text)


def styled(*cards):
    return [(span.style, character) for card in cards for span in card.spans for character in span.text]


def test_a_card_that_fits_is_left_alone():
    card = Card((Span("Run "), Span("ls", "code")), BUTTONS)
    assert split_card(card, units(100)) == [card]


def test_a_long_prompt_is_cut_at_line_ends_and_ends_with_its_choices():
    choices = Span("1 Approve\n2 Deny\nAna can reply 1 or 2.")
    diff = Span("".join(f"+ line {n} of the file\n" for n in range(500)), "block")
    cards = split_card(Card((Span("Approval needed (K7Q2)\n"), diff, choices), BUTTONS), units(4096))
    assert [card.buttons for card in cards] == [(), (), BUTTONS]
    assert all(card.spans[-1].text.endswith("file\n") for card in cards[:-1])
    assert cards[-1].spans[-1] == choices


def test_buttons_never_stand_on_a_card_without_text():
    cards = split_card(Card((Span("x" * 100 + "\n", "block"),), BUTTONS), units(101))
    assert [bool(card.buttons) for card in cards] == [False, True]
    assert all(card.spans[0].text.strip() for card in cards)


SPANS = st.lists(st.builds(Span, NOISE, st.sampled_from(["plain", "code", "block"])), min_size=1, max_size=4)
ENDINGS = st.text("ab \n", max_size=60).map(lambda text: Span(f"{text}."))


@settings(max_examples=80)
@given(SPANS, LIMITS)
def test_cards_keep_every_character_and_its_style(spans, fits):
    card = Card(tuple(spans), BUTTONS)
    cards = split_card(card, fits)
    assert all(map(fits, cards))
    assert styled(*cards) == styled(card)
    assert [piece.buttons for piece in cards] == [()] * (len(cards) - 1) + [BUTTONS]


@settings(max_examples=80)
@given(SPANS, ENDINGS, ENDINGS, LIMITS)
def test_settling_a_prompt_moves_no_cut_in_the_call(spans, asking, settled, fits):
    def call(ending, buttons):
        *cards, last = split_card(Card((*spans, ending), buttons), fits)
        assert last.spans[-1] == ending
        return [pieces for card in (*cards, Card(last.spans[:-1])) if (pieces := styled(card))]

    assert call(asking, BUTTONS) == call(settled, ())
