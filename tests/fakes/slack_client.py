"""What Slack refuses in a message, and how its client shows the rest. Shares no code with the host."""

import re

from markdown_it import MarkdownIt

# With HTML on, so that a tag which reaches Slack as a tag goes missing from the visible text.
MARKDOWN = MarkdownIt("commonmark").enable(["table", "strikethrough"])
PING = re.compile(r"<(@[UW]\w+|!(?:channel|here|everyone|group|subteam\^\w+))(?:\|[^>]*)?>")
BARE_PING = re.compile(r"(?<![\w/])@(?:channel|here|everyone)\b")
URL = re.compile(r"https?://[^\s<>]*[^\s<>.,;:!?)]")
MRKDWN = re.compile(
    r"```\n?(?P<block>.+?)\n?```"
    r"|(?<![^\s(])`(?P<code>[^`\n]+)`(?![^\s).,:;!?])"
    r"|<(?P<target>[^<>|]+)(?:\|(?P<label>[^<>]*))?>"
    r"|(?<![^\W_])(?P<mark>[*_~])(?P<styled>[^\n]+?)(?P=mark)(?![^\W_])"
    r"|(?P<emoji>:[a-z0-9_+-]+:)"
    r"|(?P<quote>^(?:&gt;|>) ?)",
    re.DOTALL | re.MULTILINE,
)
STYLES = {"*": "bold", "_": "italic", "~": "strike", "strong": "bold", "em": "italic", "s": "strike"}
# Of the arguments in Slack's reference, those that this fake understands. A star marks a required one.
_PAGING = "cursor include_all_metadata latest limit oldest"
_CONTENT = "text blocks markdown_text metadata link_names parse"
ARGUMENTS = {
    "agents.sessions.setStatus": "channel_id* status* thread_ts*",
    "apps.connections.open": "",
    "auth.test": "",
    "chat.appendStream": "channel* ts* markdown_text chunks",
    "chat.postEphemeral": "channel* user* text* thread_ts",
    "chat.postMessage": f"channel* thread_ts mrkdwn unfurl_links unfurl_media {_CONTENT}",
    "chat.startStream": "channel* thread_ts* markdown_text chunks recipient_user_id recipient_team_id "
    "task_display_mode",
    "chat.stopStream": "channel* ts* markdown_text chunks metadata",
    "chat.update": f"channel* ts* {_CONTENT}",
    "conversations.history": f"channel* {_PAGING}",
    "conversations.info": "channel*",
    "conversations.replies": f"channel* ts* inclusive {_PAGING}",
    "files.completeUploadExternal": "files* channel_id thread_ts initial_comment blocks",
    "files.getUploadURLExternal": "filename* length*",
    "files.info": "file*",
    "reactions.add": "channel* name* timestamp*",
    "usergroups.users.list": "usergroup*",
    "users.info": "user*",
}


def bad_arguments(method, args):
    names = ARGUMENTS[method].split()
    unknown = sorted(args.keys() - {name.rstrip("*") for name in names})
    missing = [name[:-1] for name in names if name.endswith("*") and not args.get(name[:-1])]
    return f"unknown arguments {unknown}, missing {missing}" if unknown or missing else None


def metadata(args):
    """Slack drops it, with only a warning, if its type is ill-formed."""
    valid = re.fullmatch(r"[\w-]+", (args.get("metadata") or {}).get("event_type", ""), re.ASCII)
    return {"metadata": args["metadata"]} if valid else {}


def size(text):
    return len(text.encode(errors="surrogatepass"))


def unescape(text):
    return text.replace("&lt;", "<").replace("&gt;", ">").replace("&amp;", "&")


def refusal(request, op):
    """Slack's error code for this request, if any."""
    text, blocks, markdown = request.get("text"), request.get("blocks"), request.get("markdown_text")
    if markdown and (text or blocks):
        return "markdown_text_conflict"
    if not (text or blocks or markdown):
        return "no_text"
    if size(text or "") > (4000 if op == "edit" else 40_000) or size(markdown or "") > 12_000:
        return "msg_too_long"
    blocks = blocks or []
    if not all(map(_valid, blocks)) or sum(map(_pieces, blocks)) > 50:
        return "invalid_blocks"
    if sum(size(block["text"]) for block in blocks if block["type"] == "markdown") > 12_000:
        return "msg_blocks_too_long"
    return None


def has_rich_text(message):
    """Slack stores a markdown block as rich text, and also the text of a message with no blocks."""
    blocks = message.get("blocks")
    return not blocks or any(block["type"] in ("markdown", "rich_text") for block in blocks)


def _valid_rich_part(part):
    match part:
        case {"type": "rich_text_section" | "rich_text_preformatted", "elements": [_, *_] as texts}:
            return all(map(_valid_element, texts))
    return False


def _valid_element(element):
    match element:
        case {"type": "user", "user_id": str(id), **rest}:
            return not rest and re.fullmatch("[UW][A-Z0-9]+", id)
        case {"type": "link", "url": str(url), "text": str(text), **rest}:
            return url and text and not rest
        case {"type": "text", "text": str(text), **rest}:
            styles = set(rest.get("style", ()))
            return text and set(rest) <= {"style"} and styles <= {"bold", "italic", "strike", "code"}
    return False


def _valid_text(text, limit, types=("plain_text", "mrkdwn")):
    if not isinstance(text, dict) or text.get("type") not in types:
        return False
    option = "emoji" if text["type"] == "plain_text" else "verbatim"
    return set(text) <= {"type", "text", option} and 0 < size(text.get("text", "")) <= limit


def _valid(block):
    match block:
        case {"type": "markdown", "text": str(text)}:
            return bool(text.strip())
        case {"type": "section", "text": text}:
            return _valid_text(text, 3000)
        case {"type": "rich_text", "elements": [_, *_] as parts}:
            return all(map(_valid_rich_part, parts))
        case {"type": "actions", "elements": list(buttons)}:
            return 0 < len({b.get("action_id") for b in buttons}) == len(buttons) <= 25 and all(
                button.get("type") == "button"
                and _valid_text(button.get("text"), 75, ["plain_text"])
                and 0 < size(button.get("value", "")) <= 2000
                and size(button.get("action_id", "")) <= 255
                and button.get("style", "primary") in ("primary", "danger")
                for button in buttons
            )
    return False


def _pieces(block):
    if block["type"] != "markdown":
        return 1
    tags = [t.tag for t in MARKDOWN.parse(block["text"]) if t.level == 0 and t.nesting != -1]
    shape = "".join("p" if tag in ("p", "ul", "ol", "blockquote", "") else "x" for tag in tags)
    return len(re.findall("p+|x", shape))


def show(request, post):
    """Fill in `post` as people would see `request`, and return what is unsafe about it."""
    unsafe, parts = [], []
    text = request.get("text") or ""
    blocks = request.get("blocks") or []
    if request.get("markdown_text"):
        blocks = [{"type": "markdown", "text": request["markdown_text"]}]
    if blocks:
        post.pings += PING.findall(text)  # unseen, but it still notifies
    else:
        parts.append(_mrkdwn(text, post))
    if request.get("link_names") or request.get("parse") == "full":
        unsafe.append("link_names or parse makes plain names ping")
        post.pings += BARE_PING.findall(text)
    for block in filter(_valid, blocks):
        if block["type"] == "markdown":
            parts.append(_markdown(block["text"], post, unsafe))
        elif block["type"] == "rich_text":
            for part in block["elements"]:
                elements = part["elements"]
                parts.append("".join(each.get("text") or f"@{each['user_id']}" for each in elements))
                post.pings += [f"@{each['user_id']}" for each in elements if "user_id" in each]
                post.links += [each["url"] for each in elements if "url" in each]
                if part["type"] == "rich_text_preformatted":
                    post.code.append(("", parts[-1]))
        elif block["type"] == "actions":
            post.buttons |= {button["text"]["text"]: button["value"] for button in block["elements"]}
        elif block["text"]["type"] == "plain_text":
            literal = block["text"]["text"]
            parts.append(
                re.sub(r":[a-z0-9_+-]+:", "🙂", literal) if block["text"].get("emoji", 1) else literal
            )
        else:
            if not block["text"].get("verbatim"):
                post.pings += BARE_PING.findall(block["text"]["text"])
            parts.append(_mrkdwn(block["text"]["text"], post))
    post.text = "\n".join(parts)
    return unsafe


def _mrkdwn(source, post):
    post.pings += PING.findall(source)

    def apply(found):
        if found["block"]:
            post.code.append(("", unescape(found["block"])))
        elif found["target"] and found["target"][0] not in "@!#":
            post.links.append(unescape(found["target"]))
        elif found["mark"]:
            post.styles.add(STYLES[found["mark"]])
        shown = found["block"] or found["code"] or found["label"] or found["target"] or found["styled"]
        return shown or ("🙂" if found["emoji"] else "")

    return unescape(MRKDWN.sub(apply, source))


def _markdown(source, post, unsafe):
    post.pings += PING.findall(source)  # in code too: nothing says that it is inert there
    out = ""
    for token in MARKDOWN.parse(source):
        if token.type in ("fence", "code_block"):
            code = token.content.removesuffix("\n").replace("\u200b", "")
            post.code.append((token.info.strip(), code))
            out += code + "\n\n"
        elif token.type == "inline":
            out += _inline(token.children, post, unsafe)
        elif token.type == "list_item_open":
            out += f"{token.info}. " if token.info else "• "
        elif token.type in ("td_close", "th_close"):
            out += "\t"
        elif token.type in ("tr_close", "table_close", "bullet_list_close", "ordered_list_close"):
            out = out.removesuffix("\t") + "\n"
        elif token.type in ("paragraph_close", "heading_close"):
            out += "\n" if token.hidden else "\n\n"
    return out.rstrip("\n").replace("\u200b", "")  # which has no width


def _inline(tokens, post, unsafe):
    out, linked = "", False
    for token in tokens:
        if token.type == "text":
            post.pings += BARE_PING.findall(token.content)
            post.links += [] if linked else URL.findall(token.content)
        elif token.tag == "a":
            linked = token.nesting == 1
            post.links += [token.attrs["href"]] if linked else []
        elif token.type == "image":
            unsafe.append(f"an image, which Slack may fetch: {token.attrs['src']}")
        elif token.tag in STYLES:
            post.styles.add(STYLES[token.tag])
        if token.type in ("text", "code_inline", "softbreak", "hardbreak"):
            out += "\n" if token.tag == "br" else token.content
    return out
