"""What a wire format has to provide, with the behaviour that most formats share."""

import json
import uuid

from tests.fakes.model_wire.cache import MOST_MARKS, PromptCache
from tests.fakes.model_wire.request import Refusal, Request, strict_json, tokens, well_formed

PLAIN_MODEL = "fake-model"


class Stream:
    """Writes one reply. Each method returns a list of events as bytes."""

    def __init__(self, wire, request, reply):
        self.wire, self.request, self.reply = wire, request, reply
        self.id = uuid.uuid4().hex[:24]
        self.calls = [
            (given[0] if given else self.call_id(index), tool, args)
            for index, (tool, args, *given) in enumerate(reply.calls)
        ]
        self.written = tokens(
            reply.thinking + reply.text + reply.after + "".join(str(call[:2]) for call in reply.calls)
        )
        self.empty = not (reply.text or reply.calls or reply.after)

    def call_id(self, index):
        fake = self.wire.fake
        return f"call_{len(fake.requests) if fake.model == PLAIN_MODEL else self.id}_{index}"

    def remember(self, reasoning):
        """Notes what has to come back with this reply, under the key that `Request.carried` uses."""
        key = self.calls[0][0] if self.calls else self.reply.text + self.reply.after
        self.wire.issued.setdefault(key, []).append(reasoning)

    def start(self):
        return []

    def ping(self):
        return [b": keep-alive\n\n"]

    def open_text(self):
        return []


class Wire:
    """A subclass adds `path` (a pattern), `too_long`, `parse`, `error` and `Stream`."""

    base = ""
    content_type = "text/event-stream"
    too_long_code = None
    least_cached, cache_unit = 1024, 1

    def __init__(self, fake):
        self.fake = fake
        self.cache = PromptCache()
        self.issued = {}

    def environment(self):
        return {}

    def authenticate(self, http, body):
        if self.fake.api_key is not None and not self.has_key(http.headers, self.fake.api_key):
            raise Refusal("wrong API key", 401, "invalid_api_key")

    def has_key(self, headers, key):
        return headers.get("authorization") == f"Bearer {key}"

    def error_headers(self, refusal):
        return {} if refusal.retry_after is None else {"Retry-After": f"{refusal.retry_after:g}"}

    def read(self, http, body, model=None):
        raw = strict_json(body)
        if not isinstance(raw, dict):
            raise Refusal("the body is not valid JSON")
        headers = {name.lower(): value for name, value in http.headers.items()}
        request = Request(raw, headers, http.path, dict(http.query), model or raw.get("model", ""))
        try:
            self.parse(request, raw)
        except (LookupError, TypeError, ValueError, AttributeError) as error:
            raise Refusal(f"a field is missing or malformed: {error!r}") from error
        request.need(request.model, "no model")
        request.need(request.users or request.contexts, "no user message")
        request.need(not request.unanswered, f"calls without results: {request.unanswered}")
        request.need(all(well_formed(name, 64) for name in request.tools), f"bad tools {request.tools}")
        request.need(len(set(request.tools)) == len(request.tools), f"duplicate tools {request.tools}")
        request.need(
            len(request.marks) <= MOST_MARKS,
            f"A maximum of 4 blocks with cache_control may be provided. Found {len(request.marks)}.",
        )
        return request

    def check(self, request):
        """Raises a Refusal if the provider would not take the request."""
        if request.problems:
            raise Refusal("; ".join(request.problems))
        if self.fake.window and request.tokens > self.fake.window:
            self.overflow(request)

    def overflow(self, request):
        raise Refusal(self.too_long.format(request.tokens, self.fake.window), code=self.too_long_code)

    def use_cache(self, request):
        self.cache.automatic(request, self.least_cached, self.cache_unit)

    def lost(self, carried):
        """The keys of those messages that this fake wrote and that came back without their reasoning."""
        return [key for key, reasoning in carried if reasoning not in self.issued.get(key, [reasoning])]


def data_event(value):
    return f"data: {json.dumps(value)}\n\n".encode()


def named_event(kind, **fields):
    return f"event: {kind}\n".encode() + data_event({"type": kind} | fields)
