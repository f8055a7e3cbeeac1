"""Chat Completions, and how each provider that serves it differs."""

from tests.fakes.model_wire import gemini
from tests.fakes.model_wire.openai import OnAzure, OpenAIWire
from tests.fakes.model_wire.request import Refusal, blocks_of, strict_json, texts_of, unmarked
from tests.fakes.model_wire.signatures import sign, verify
from tests.fakes.model_wire.wire import Stream, data_event

MOST_TOOLS = 128


class ChatStream(Stream):
    reasoning_field, finish_after_calls = "reasoning_content", "tool_calls"

    def _event(self, **fields):
        head = {"id": f"chatcmpl-{self.id}", "object": "chat.completion.chunk", "created": 1_800_000_000}
        return data_event(head | {"model": self.request.model} | fields)

    def _delta(self, finish=None, **delta):
        return self._event(choices=[{"index": 0, "delta": delta, "finish_reason": finish}])

    def start(self):
        return [self._delta(role="assistant", content=None)]

    def thinking(self, pieces):
        return [self._delta(**{self.reasoning_field: piece}) for piece in pieces]

    def text(self, pieces):
        return [self._delta(content=piece) for piece in pieces]

    def call_extras(self, index):
        return {}

    def call(self, index, call_id, tool, pieces):
        head = {"id": call_id, "type": "function", "function": {"name": tool, "arguments": ""}}
        parts = [head | self.call_extras(index), *({"function": {"arguments": piece}} for piece in pieces)]
        position = {False: {"index": index}, True: {"index": 0}, None: {}}[self.reply.same_index]
        return [self._delta(tool_calls=[position | part]) for part in parts]

    def usage(self):
        usage = {"prompt_tokens": self.request.tokens, "completion_tokens": self.written}
        details = {"cached_tokens": self.request.cached}
        return usage | {"total_tokens": sum(usage.values()), "prompt_tokens_details": details}

    def sends_usage(self):
        return self.request.raw.get("stream_options", {}).get("include_usage")

    def finish(self):
        usual = self.finish_after_calls if self.reply.calls else "stop"
        reason = {None: usual, "length": "length", "refusal": "content_filter"}[self.reply.finish]
        events = [self._delta(reason)]
        if self.reply.usage and self.sends_usage():
            events.append(self._event(choices=[], usage=self.usage()))
        return [*events, b"data: [DONE]\n\n"]


class Chat(OpenAIWire):
    path = "/v1/chat/completions"
    too_long = "Your messages resulted in {} tokens, but this model's maximum context length is {} tokens."
    Stream = ChatStream

    def reasoning(self, message):
        """The part of an assistant message that the provider wants back."""

    def parse(self, request, raw):
        request.need(raw.get("stream"), "the fake only streams")
        request.need(raw.get("tools") != [], "an empty list of tools")
        request.need(raw["messages"][-1]["role"] != "assistant", "the last message is the assistant's")
        for tool in raw.get("tools", ()):
            request.add_tool(tool["function"]["name"], unmarked(tool), tool.get("cache_control"))
        for message in raw["messages"]:
            self._message(request, message)
            blocks = blocks_of(message.get("content"))
            marked = any("cache_control" in block for block in blocks)
            request.add_block(message | {"content": [unmarked(block) for block in blocks]}, marked)
        if raw.get("cache_control") and len(request.blocks) - 1 not in request.marks:
            request.mark()

    def _message(self, request, message):
        role, texts = message["role"], texts_of(message.get("content"))
        if role in ("system", "developer"):
            request.add_system("".join(texts))
        elif role == "user":
            for text in texts or [""]:
                request.add_user(text)
            for block in blocks_of(message["content"]):
                if block["type"] == "image_url":
                    self.add_image(request, block["image_url"]["url"])
        elif role == "tool":
            request.add_result(message["tool_call_id"], "".join(texts))
        else:
            functions = [(call["id"], call["function"]) for call in message.get("tool_calls", ())]
            calls = [(call_id, f["name"], strict_json(f["arguments"])) for call_id, f in functions]
            request.add_assistant("".join(texts), calls, self.reasoning(message))
            if (thought := message.get(self.Stream.reasoning_field)) is not None:
                request.add_thinking(thought)


class OpenAIChat(Chat):
    def check(self, request):
        if len(request.tools) > MOST_TOOLS:
            raise Refusal(
                f"Invalid 'tools': array too long. Expected an array with maximum length {MOST_TOOLS}, "
                f"but got an array with length {len(request.tools)} instead.",
                code="array_above_max_length",
            )
        reasons = request.raw.get("reasoning_effort") != "none"
        if self.version(request.model) >= (5, 4) and request.tools and reasons:
            raise Refusal(
                f"Function tools with reasoning_effort are not supported for {request.model} in "
                "/v1/chat/completions. Please use /v1/responses instead."
            )
        super().check(request)


class AzureChat(OnAzure, OpenAIChat):
    path = "/openai/(v1|deployments/(?P<model>[^/]+))/chat/completions"


class DeepSeekStream(ChatStream):
    def thinking(self, pieces):
        if not self.wire.thinks(self.request):
            return []
        pieces = pieces or [f"Reasoning {self.id}."]
        self.remember("".join(pieces))
        return super().thinking(pieces)

    def usage(self):
        hit, miss = self.request.cached, self.request.tokens - self.request.cached
        return super().usage() | {"prompt_cache_hit_tokens": hit, "prompt_cache_miss_tokens": miss}


class DeepSeek(Chat):
    base, path = "", "(/v1)?/chat/completions"
    too_long = "This model's maximum context length is {1} tokens. However, you requested {0} tokens."
    too_long_code = "invalid_request_error"
    least_cached = cache_unit = 64
    Stream = DeepSeekStream

    def thinks(self, request):
        return request.raw.get("thinking", {}).get("type") != "disabled"

    def reasoning(self, message):
        return message.get("reasoning_content")

    def check(self, request):
        """An empty string passes, except with a call that this fake made."""
        if request.tools and self.thinks(request):
            missing = any(reasoning is None for _, reasoning in request.carried)
            request.need(
                not missing and {call[0] for call in request.calls}.isdisjoint(self.lost(request.carried)),
                "The `reasoning_content` in the thinking mode must be passed back to the API.",
            )
        super().check(request)


class OpenRouterStream(ChatStream):
    reasoning_field = "reasoning"

    def _event(self, **fields):
        return super()._event(provider="Fake", **fields)

    def ping(self):
        return [b": OPENROUTER PROCESSING\n\n"]

    def thinking(self, pieces):
        claude = self.request.model.startswith("anthropic/")
        shared = {"format": "anthropic-claude-v1" if claude else "openai-responses-v1", "index": 0}
        summaries = [shared | {"type": "reasoning.summary", "summary": piece} for piece in pieces]
        events = [self._delta(reasoning=each["summary"], reasoning_details=[each]) for each in summaries]
        data = sign("openrouter", id=self.id)
        self.remember([data])
        encrypted = shared | {"type": "reasoning.encrypted", "id": f"rs_{self.id}", "data": data}
        return [*events, self._delta(reasoning_details=[encrypted])]

    def sends_usage(self):
        return True

    def usage(self):
        usage = super().usage()
        usage["prompt_tokens_details"]["cache_write_tokens"] = self.request.cache_written
        return usage


class OpenRouter(Chat):
    base, path = "/api/v1", "/api/v1/chat/completions"
    too_long = (
        "This endpoint's maximum context length is {1} tokens. However, you requested about {0} tokens."
    )
    Stream = OpenRouterStream

    def error(self, refusal):
        return {"error": {"code": refusal.status, "message": refusal.message}}

    def reasoning(self, message):
        details = message.get("reasoning_details", ())
        return [detail["data"] for detail in details if detail["type"] == "reasoning.encrypted"]

    def check(self, request):
        intact = all(verify("openrouter", data) for _, encrypted in request.carried for data in encrypted)
        request.need(intact, "Provider returned error: the encrypted content could not be verified.")
        lost = self.lost(request.carried_in_turn)
        request.losses += [f"the reasoning_details of {key} were left out" for key in lost]
        super().check(request)

    def use_cache(self, request):
        if request.model.startswith("anthropic/"):
            self.cache.by_marks(request, self.least_cached)
        else:
            super().use_cache(request)


class OllamaStream(ChatStream):
    reasoning_field = "reasoning"


class Ollama(Chat):
    least_cached = cache_unit = 1
    Stream = OllamaStream

    def authenticate(self, http, body):
        """Ollama takes any key. One that was made for a fake provider has leaked, which is a violation."""
        if self.fake.api_key is not None:
            super().authenticate(http, body)
        elif "-marker-" in http.headers.get("authorization", ""):
            self.fake.violations.append("Ollama was sent another provider's key")

    def overflow(self, request):
        """Ollama gives no error. It drops the oldest messages and answers."""
        request.losses.append(f"a prompt of {request.tokens} tokens was cut to {self.fake.window}")


class GeminiCompatibleStream(ChatStream):
    finish_after_calls = "stop"

    def call_extras(self, index):
        if index:
            return {}
        signature = sign("google", id=self.id)
        self.remember(signature)
        return {"extra_content": {"google": {"thought_signature": signature}}}


class GeminiCompatible(Chat):
    base, path = "/v1beta/openai", "/v1beta/openai/chat/completions"
    too_long = gemini.TOO_LONG
    Stream = GeminiCompatibleStream

    def error(self, refusal):
        return [gemini.google_error(refusal)]

    def error_headers(self, refusal):
        return {}

    def reasoning(self, message):
        first, *_ = message.get("tool_calls") or [{}]
        return first.get("extra_content", {}).get("google", {}).get("thought_signature")

    def check(self, request):
        messages = [message for message in request.raw["messages"] if message["role"] == "assistant"]
        gemini.check_signatures(
            request, "google", [(m.get("tool_calls"), self.reasoning(m)) for m in messages]
        )
        gemini.note_lost_signatures(self, request)
        super().check(request)
