"""Bubbles as the `text` and `blocks` of a Slack message. No I/O."""

import re
from collections.abc import Iterator, Sequence
from html import escape
from itertools import groupby, pairwise
from os.path import commonprefix
from typing import Any

from markdown_it import MarkdownIt
from markdown_it.token import Token

from hosts.contract import Bubble, Button, Card, Markdown, Span, Task

Json = dict[str, Any]

# Slack says "characters" and names no unit, so these are UTF-8 bytes, which is never laxer.
MARKDOWN_BYTES = 12_000
TEXT_BYTES = 4_000  # chat.update refuses more.
SECTION_BYTES = 3_000
BLOCKS = 50
BUTTONS = 25
LABEL_BYTES = 75
PREVIEW_CHARS = 200
TASK_BYTES = 256

# Whether Slack's Markdown honours `\<` or `&lt;` is undocumented. This breaks a token in any dialect.
_BREAK = "\u200b"
_PING = re.compile(r"(<|&lt;)(?=\\?(?:@\w|!(?:channel|here|everyone|group|subteam)))", re.IGNORECASE)
# `keep` matches escapes, inline code and links in angle brackets. `live` matches tags, Slack tokens, unusual
# images and @here.
_PROSE = re.compile(
    r"""
    (?P<keep> \\[^<@] | (?<!`)(?P<ticks>`+)(?!`) (?:(?!\n\s*\n).)+? (?<!`)(?P=ticks)(?!`)
            | <(?:https?://|mailto:)[^\s<>|]+> | (?<=\]\()<[^<>\n|]*> )
    | (?<!!) (?: (?P<unnamed> !\[\](?=\() ) | (?P<image> !(?=\[[^\[\]\n]+\]\() ) )
    | (?P<live> <(?=[A-Za-z/!?\#]) | !(?=\[) | (?<![\w/])@(?=(?:here|channel|everyone)\b) )
    """,
    re.VERBOSE | re.DOTALL,
)
# This matches the start of a token, a link in angle brackets, an image, an @here or an escape.
_UNFINISHED = re.compile(r"(?:<[^\s<>]*|&l?t?|&lt;\S{0,12}|!(?:\[[^\[\]\n]*\]?)?|@\w*|\\)\Z", re.IGNORECASE)
_TASK_STATES = {"running": "in_progress", "done": "complete", "failed": "error"}
_MRKDWN = re.compile(r"[*_~`]|:[\w+'-]+:|^\s*>", re.MULTILINE)
_OWN_BLOCK = ("heading_open", "hr", "table_open", "fence", "code_block")
_BUTTON_STYLES = {"approve": {"style": "primary"}, "deny": {"style": "danger"}, "plain": {}}

_FULL = MarkdownIt("js-default")
_OUTLINE = MarkdownIt("js-default").disable("inline")  # Parsing only the blocks is much quicker.


def render(bubble: Bubble) -> Json:
    if isinstance(bubble, Card):
        return _card(bubble)
    safe = defused(bubble.text)
    return {"text": _preview(safe), "blocks": [{"type": "markdown", "text": safe}]}


def render_update(bubble: Bubble) -> Json:
    """Like `render`, for a bubble that replaces another.

    Slack stores Markdown and streamed text as rich text, and answers `block_mismatch` to an update that
    would leave such a message with none. Any message may hold some, so a card always goes as rich text.
    """
    message = render(bubble)
    if isinstance(bubble, Card):
        actions = [block for block in message["blocks"] if block["type"] == "actions"]
        message["blocks"] = [{"type": "rich_text", "elements": list(_rich_text(bubble.spans))}, *actions]
    return message


def fits(bubble: Bubble) -> bool:
    if isinstance(bubble, Markdown):
        if not bubble.text.strip() or _size(bubble.text) > MARKDOWN_BYTES:
            return False
        outline = _OUTLINE.parse(bubble.text)
        return _expanded(outline) <= BLOCKS and _size(_defuse(bubble.text, outline)) <= MARKDOWN_BYTES
    if sum(len(span.text) for span in bubble.spans) > TEXT_BYTES:
        return False
    card = _card(bubble)
    return (
        0 < _size(card["text"]) <= TEXT_BYTES
        and len(card["blocks"]) <= BLOCKS
        and all(_size(block["text"]["text"]) <= SECTION_BYTES for block in card["blocks"] if "text" in block)
        and len(bubble.buttons) <= BUTTONS
        and all(button.value and 0 < _size(button.label) <= LABEL_BYTES for button in bubble.buttons)
    )


def defused(text: str) -> str:
    return _defuse(text, _OUTLINE.parse(text))


def settled(text: str) -> str:
    """Return the part of `defused(text)` that more text will not change, since a stream cannot be undone."""
    text = text.rstrip()
    above, _, last = text.rpartition("\n")
    if re.fullmatch(r"[\s>]*[`~]+", last):  # More text may show that this fence does not close the code.
        text = above
    text = _UNFINISHED.sub("", text.rstrip("`").rstrip()).rstrip()
    # What follows an open backtick is defused until that turns out to be code.
    closers = set(re.findall("`+", text.rpartition("\n\n")[2]))
    return commonprefix([defused(text), *(defused(f"{text} {ticks}") for ticks in closers)])  # noqa: RUF071


def task(task: Task) -> Json:
    """Build a task chunk for a stream. Pings are broken, because Slack does not promise to ignore them."""
    title = _cut(_PING.sub(rf"\1{_BREAK}", " ".join(task.title.split())), TASK_BYTES) or "…"
    return {"type": "task_update", "id": task.id, "title": title, "status": _TASK_STATES[task.state]}


def caption(text: str) -> list[Json]:
    """Build the blocks that go with an upload: plain text, cut to fit one section."""
    return [{"type": "section", "text": _plain(_cut(text, SECTION_BYTES))}]


def private_note(text: str, reader: str) -> str:
    """Turn other people's account ids into links with their names. An ephemeral message notifies nobody."""
    return re.sub(
        r"\bslack:([UW][A-Z0-9]+)\b", lambda id: id[0] if id[0] == reader else f"<@{id[1]}>", _escape(text)
    )


def _cut(text: str, most: int) -> str:
    data = text.encode(errors="replace")
    return data.decode() if len(data) <= most else data[: most - 3].decode(errors="ignore") + "…"


def _size(text: str) -> int:
    return len(text.encode(errors="surrogatepass"))


def _escape(text: str) -> str:
    return escape(text, quote=False)


# The model's Markdown


def _defuse(text: str, outline: Sequence[Token]) -> str:
    """Break pings everywhere. Outside code, also keep tags as text and turn images into links."""
    code = {n for token in outline if token.type in ("fence", "code_block") for n in range(*token.map or [0])}
    lines = enumerate(re.split(r"\r\n?|\n", text))
    parts = []
    for is_code, run in groupby(lines, lambda line: line[0] in code):
        part = "\n".join(line for _, line in run)
        parts.append(part if is_code else _PROSE.sub(_mend, part))
    # Slack does not promise to ignore pings in code, so they are broken there too.
    return _PING.sub(rf"\1{_BREAK}", "\n".join(parts))


def _mend(found: re.Match[str]) -> str:
    if found["unnamed"]:
        return "[image]"
    if found["image"]:
        return ""
    return found[0] + _BREAK if found["live"] else found[0]


def _expanded(outline: Sequence[Token]) -> int:
    """Count the blocks that Slack makes of this text. It splits at headings, rules, tables and code."""
    apart = [token.type in _OWN_BLOCK for token in outline if token.level == 0 and token.nesting >= 0]
    return 1 + sum(before or after for before, after in pairwise(apart))


def _preview(markdown: str) -> str:
    """Return the opening words without markup, for notifications."""
    words = []
    for block in _FULL.parse(markdown[: PREVIEW_CHARS * 5]):
        words += "".join("\n" if "break" in t.type else t.content for t in block.children or [block]).split()
    plain = " ".join(words)
    return _escape(plain if 0 < len(plain) <= PREVIEW_CHARS else plain[:PREVIEW_CHARS] + "…")


# Our own cards


def _card(card: Card) -> Json:
    paragraphs = list(_paragraphs(card.spans))
    blocks: list[Json] = [{"type": "section", "text": text} for _, text in paragraphs]
    if card.buttons:
        blocks.append({"type": "actions", "elements": [_button(*each) for each in enumerate(card.buttons)]})
    return {"text": _escape("\n".join(literal for literal, _ in paragraphs)), "blocks": blocks}


def _runs(spans: Sequence[Span]) -> Iterator[tuple[str, list[Span]]]:
    kinds = {"block": "block", "link": "live", "mention": "live"}
    for kind, run in groupby(
        (span for span in spans if span.text), lambda span: kinds.get(span.style, "text")
    ):
        yield kind, list(run)


def _live_token(span: Span) -> str:
    if span.style == "mention":
        return f"<@{_escape(span.target.partition(':')[2])}>"
    return f"<{_escape(span.target)}|{_escape(span.text.strip())}>"


def _live_elements(run: Sequence[Span]) -> Iterator[Json]:
    for span in run:
        if span.style == "mention":
            yield {"type": "user", "user_id": span.target.partition(":")[2]}
        else:
            yield {"type": "link", "url": span.target, "text": span.text.strip()}
        if span is not run[-1]:
            yield {"type": "text", "text": " "}


def _paragraphs(spans: Sequence[Span]) -> Iterator[tuple[str, Json]]:
    """Yield each section's text and text object. Mrkdwn has no escapes, so risky text is sent plain."""
    for kind, run in _runs(spans):
        if kind == "live":
            marked = " ".join(map(_live_token, run))
            yield " ".join(span.text.strip() for span in run), {**_mrkdwn(""), "text": marked}
            continue
        if kind == "block":
            for span in run:
                fenced = f"```\n{span.text}\n```"
                yield span.text, _plain(span.text) if "`" in span.text else _mrkdwn(fenced)
            continue
        # A section starts and ends a line by itself.
        literal = "".join(span.text for span in run).removeprefix("\n").removesuffix("\n")
        marked = "".join(f"`{span.text}`" if span.style == "code" else span.text for span in run)
        if literal.strip():
            text = marked.removeprefix("\n").removesuffix("\n")
            yield literal, _mrkdwn(text) if _reads_literally(run) else _plain(literal)


def _rich_text(spans: Sequence[Span]) -> Iterator[Json]:
    """Yield the same paragraphs as `_paragraphs`, as rich text, in which Slack reads no markup."""
    for kind, run in _runs(spans):
        texts: list[Json] = [
            {"type": "text", "text": span.text} | ({"style": {"code": True}} if span.style == "code" else {})
            for span in run
        ]
        if kind == "live":
            yield {"type": "rich_text_section", "elements": list(_live_elements(run))}
        elif kind == "block":
            yield from ({"type": "rich_text_preformatted", "elements": [text]} for text in texts)
        elif any(text["text"].strip() for text in texts):
            texts[0]["text"] = texts[0]["text"].removeprefix("\n")
            texts[-1]["text"] = texts[-1]["text"].removesuffix("\n")
            yield {"type": "rich_text_section", "elements": [text for text in texts if text["text"]]}


def _reads_literally(run: Sequence[Span]) -> bool:
    # Backticks count only at the edge of a word. NUL stands for each code span, to see its neighbours.
    shape = "".join("\0" if span.style == "code" else span.text for span in run)
    code = [span.text for span in run if span.style == "code"]
    return (
        not _MRKDWN.search(shape)
        and not re.search(r"[^\s(]\0|\0[^\s).,:;!?]", shape)
        and all(text == text.strip() and not re.search(r"[`\r\n]", text) for text in code)
    )


def _mrkdwn(text: str) -> Json:
    return {"type": "mrkdwn", "text": _escape(text), "verbatim": True}


def _plain(text: str) -> Json:
    return {"type": "plain_text", "text": text, "emoji": False}


def _button(number: int, button: Button) -> Json:
    return {
        "type": "button",
        "action_id": f"choice-{number}",
        "text": _plain(button.label),
        "value": button.value,
        **_BUTTON_STYLES[button.style],
    }
