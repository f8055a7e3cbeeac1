"""Anthropic's Messages API."""

from tests.fakes.model_wire import claude
from tests.fakes.model_wire.request import Refusal, blocks_of, texts_of, unmarked
from tests.fakes.model_wire.wire import Stream, Wire, named_event


class MessagesStream(Stream):
    index = -1

    def _close(self):
        return [named_event("content_block_stop", index=self.index)] if self.index >= 0 else []

    def _open(self, **block):
        closing = self._close()
        self.index += 1
        return [*closing, named_event("content_block_start", index=self.index, content_block=block)]

    def _deltas(self, kind, key, pieces):
        deltas = [{"type": kind, key: piece} for piece in pieces]
        return [named_event("content_block_delta", index=self.index, delta=delta) for delta in deltas]

    def start(self):
        request, usage = self.request, {"input_tokens": 0, "output_tokens": 1}
        if self.reply.usage:
            usage["input_tokens"] = request.tokens - request.cached - request.cache_written
            usage["cache_read_input_tokens"] = request.cached
            usage["cache_creation_input_tokens"] = request.cache_written
        message = {"id": f"msg_{self.id}", "type": "message", "role": "assistant", "content": []}
        message |= {"model": request.model, "stop_reason": None, "stop_sequence": None, "usage": usage}
        return [named_event("message_start", message=message), *self.ping()]

    def ping(self):
        return [named_event("ping")]

    def thinking(self, pieces):
        if not (signature := claude.signature_for("anthropic", self)):
            return []
        events = self._open(type="thinking", thinking="", signature="")
        events += self._deltas("thinking_delta", "thinking", pieces)
        return events + self._deltas("signature_delta", "signature", [signature])

    def open_text(self):
        return self._open(type="text", text="")

    def text(self, pieces):
        return self._deltas("text_delta", "text", pieces)

    def call(self, index, call_id, tool, pieces):
        events = self._open(type="tool_use", id=call_id, name=tool, input={})
        return events + self._deltas("input_json_delta", "partial_json", pieces)

    def finish(self):
        usual = "tool_use" if self.reply.calls else "end_turn"
        reason = {None: usual, "length": "max_tokens", "refusal": "refusal"}[self.reply.finish]
        usage = {"output_tokens": self.written if self.reply.usage else 0}
        end = named_event("message_delta", delta={"stop_reason": reason, "stop_sequence": None}, usage=usage)
        return [*self._close(), end, named_event("message_stop")]


class Messages(Wire):
    path = "/v1/messages"
    too_long = "prompt is too long: {} tokens > {} maximum"
    Stream = MessagesStream

    def has_key(self, headers, key):
        return headers.get("x-api-key") == key or super().has_key(headers, key)

    def error(self, refusal):
        kinds = {401: "authentication", 404: "not_found", 429: "rate_limit", 529: "overloaded"}
        kind = kinds.get(refusal.status, "api" if refusal.status >= 500 else "invalid_request")
        return {"type": "error", "error": {"type": f"{kind}_error", "message": refusal.message}}

    def check(self, request):
        if claude.retired(request.model):
            raise Refusal(f"model: {request.model}", 404, violation=False)
        super().check(request)

    def use_cache(self, request):
        self.cache.by_marks(request, self.least_cached)

    def parse(self, request, raw):
        request.need(raw.get("stream"), "the fake only streams")
        request.need(raw.get("max_tokens"), "max_tokens is required")
        request.need(raw["messages"][-1]["role"] != "assistant", "the last message is the assistant's")
        betas = request.headers.get("anthropic-beta", "")
        thinking = claude.ThinkingCheck("anthropic", request, raw.get("thinking"), betas)
        for tool in raw.get("tools", ()):
            request.add_tool(tool["name"], unmarked(tool), tool.get("cache_control"))
        for block in blocks_of(raw.get("system") or None):
            request.add_system(block["text"])
            request.add_block({"system": block["text"]}, block.get("cache_control"))
        for number, message in enumerate(raw["messages"]):
            self._message(request, f"messages.{number}", message, thinking)
        if raw.get("cache_control") and len(request.blocks) - 1 not in request.marks:
            request.mark()
        thinking.finish(self)

    def _message(self, request, where, message, thinking):
        role, blocks = message["role"], blocks_of(message["content"])
        request.need(blocks or role == "system", "a message without content")
        request.need(all(text.strip() for text in texts_of(blocks)), "a blank text block")
        if role == "assistant":
            calls = [(b["id"], b["name"], b["input"]) for b in blocks if b["type"] == "tool_use"]
            request.add_assistant("".join(texts_of(blocks)), calls, blocks and blocks[0].get("signature"))
        for number, block in enumerate(blocks):
            if block["type"] == "thinking":
                request.need("cache_control" not in block, "a thinking block cannot have cache_control")
                thinking.block(f"{where}.content.{number}", block["thinking"], block["signature"])
                continue
            if block["type"] == "tool_result":
                request.add_result(block["tool_use_id"], "".join(texts_of(block.get("content"))))
            elif block["type"] == "image":
                request.add_image(block["source"]["media_type"], block["source"]["data"], 5 * 2**20)
            elif role == "user":
                request.add_user(block["text"])
            elif role == "system":
                request.add_system(block.get("text", ""))
            request.add_block({role: unmarked(block)}, block.get("cache_control"))
        if role == "user":
            request.need(not request.unanswered, "results must all be in the very next message")
