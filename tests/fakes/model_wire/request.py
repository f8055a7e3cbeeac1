"""A request in a form that is the same for every provider, and the rules that all providers share."""

import base64
import json
import re
from dataclasses import dataclass, field

IMAGE_TOKENS = 1500
SUMMARY_REQUEST = "<sayso-summary-request>"
CONTEXT = re.compile(r"\s*<sayso-context>(.*?)</sayso-context>\s*", re.DOTALL)


class Refusal(Exception):
    """An error answer. It is a violation unless a correct client could have received it too."""

    def __init__(self, message, status=400, code=None, *, violation=True, retry_after=None):
        self.message, self.status, self.code = message, status, code
        self.violation, self.retry_after = violation, retry_after


@dataclass
class Request:
    raw: dict
    headers: dict
    path: str = ""
    query: dict = field(default_factory=dict)
    model: str = ""
    system: str = ""
    tools: list = field(default_factory=list)  # names
    users: list = field(default_factory=list)  # every user text, without its context blocks
    contexts: list = field(default_factory=list)  # the text inside every <sayso-context> block
    assistants: list = field(default_factory=list)  # the text of every assistant message
    images: list = field(default_factory=list)  # every (media_type, bytes)
    thinking: list = field(default_factory=list)
    calls: list = field(default_factory=list)  # every (id, tool, args)
    results: list = field(default_factory=list)  # since the last user text
    all_results: list = field(default_factory=list)
    step: int = 0  # assistant messages since the last user text
    tokens: int = 0  # all input tokens, including the next two counts
    cached: int = 0
    cache_written: int = 0
    problems: list = field(default_factory=list)
    losses: list = field(default_factory=list)
    unanswered: list = field(default_factory=list)
    # The rest is what the formats note while they parse.
    blocks: list = field(default_factory=list, repr=False)  # (content, tokens up to its end), in cache order
    marks: list = field(default_factory=list, repr=False)  # the indexes of the blocks that have a cache mark
    carried: list = field(default_factory=list, repr=False)  # (key, reasoning) of every assistant message
    turn_start: int = 0  # where the provider sees the turn begin: for it, a context block is user text too
    binding: dict = field(default_factory=dict, repr=False)  # what a new thinking block is bound to

    @property
    def request(self):
        return self.users[-1] if self.users else ""

    @property
    def wants_summary(self):
        return self.request.lstrip().startswith(SUMMARY_REQUEST)

    @property
    def carried_in_turn(self):
        return self.carried[len(self.carried) - self.step :]

    def need(self, condition, problem):
        if not condition:
            self.problems.append(problem)

    def count(self, value):
        self.tokens += 4 + tokens(value if isinstance(value, str) else json.dumps(value, ensure_ascii=False))

    def add_block(self, content, marked=False):
        """Notes the next unit of the prompt cache. Call it after the content's tokens have been counted."""
        self.blocks.append((content, self.tokens))
        if marked:
            self.mark()

    def mark(self):
        self.marks.append(len(self.blocks) - 1)

    def add_tool(self, name, definition, marked=False):
        self.tools.append(name)
        self.count(definition)
        self.add_block(definition, marked)

    def add_system(self, text):
        self.system += text
        self.count(text)

    def add_thinking(self, text):
        self.thinking.append(text)
        self.count(text)

    def add_user(self, text):
        self.need(not self.unanswered, f"calls without results: {self.unanswered}")
        self.need(text.strip(), "empty user text")
        self.count(text)
        self.turn_start = len(self.assistants)
        if contexts := CONTEXT.findall(text):
            self.contexts += [context.strip() for context in contexts]
            text = CONTEXT.sub("\n", text).strip()
            if not text:
                return
        self.users.append(text)
        self.results, self.step = [], 0

    def add_image(self, media_type, encoded, most):
        self.need(re.fullmatch("image/(png|jpeg|gif|webp)", media_type), f"bad media type {media_type!r}")
        self.need(0 < len(encoded) <= most, f"an image of {len(encoded)} bytes, and the limit is {most}")
        self.images.append((media_type, base64.b64decode(encoded, altchars=b"-_", validate=True)))
        self.tokens += IMAGE_TOKENS

    def add_assistant(self, text, calls, reasoning=None, longest_id=40):
        self.need(self.users or self.contexts, "the first message must be the user's")
        self.need(not self.unanswered, f"calls without results: {self.unanswered}")
        self.need(text.strip() or calls, "empty assistant message")
        self.count(text)
        for call_id, tool, args in calls:
            self.need(well_formed(call_id, longest_id), f"bad call id {call_id!r}")
            self.need(all(call_id != call[0] for call in self.calls), f"duplicate call id {call_id!r}")
            self.need(well_formed(tool, 64), f"bad tool name {tool!r}")
            self.need(isinstance(args, dict), f"arguments of {call_id!r} are not a JSON object")
            self.calls.append((call_id, tool, args))
            self.count(self.calls[-1])
        self.unanswered = [call[0] for call in calls]
        self.assistants.append(text)
        self.carried.append((calls[0][0] if calls else text, reasoning))
        self.step += 1

    def add_result(self, call_id, text):
        self.need(call_id in self.unanswered, f"result without a call: {call_id!r}")
        self.unanswered = [other for other in self.unanswered if other != call_id]
        self.results.append(text)
        self.all_results.append(text)
        self.count(text)


def tokens(text):
    """Like a real tokenizer: four letters or spaces make a token, and so does any other character."""
    plain = len(re.findall("[A-Za-z ]", text))
    return len(text) - plain + (plain + 3) // 4


def well_formed(name, longest):
    return isinstance(name, str) and re.fullmatch(f"[A-Za-z0-9_-]{{1,{longest}}}", name)


def strict_json(text):
    """The parsed text, or None if it is not JSON or holds a NaN or a lone surrogate."""
    try:
        value = json.loads(text)
        json.dumps(value, ensure_ascii=False, allow_nan=False).encode()
    except ValueError:
        return None
    return value


def blocks_of(content):
    return [{"type": "text", "text": content}] if isinstance(content, str) else content or []


def texts_of(content):
    return [block["text"] for block in blocks_of(content) if block["type"].endswith("text")]


def unmarked(block):
    """The block without a cache mark, which is no part of its content."""
    return {key: block[key] for key in block if key not in ("cache_control", "prompt_cache_breakpoint")}
