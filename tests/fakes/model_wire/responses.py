"""OpenAI's Responses API, streamed and with `store` off."""

from itertools import count, groupby

from tests.fakes.model_wire.openai import OnAzure, OpenAIWire
from tests.fakes.model_wire.request import Refusal, blocks_of, strict_json, texts_of, unmarked
from tests.fakes.model_wire.signatures import sign, verify
from tests.fakes.model_wire.wire import Stream, named_event


class ResponsesStream(Stream):
    def __init__(self, wire, request, reply):
        super().__init__(wire, request, reply)
        self.sequence, self.output, self.message = count(), [], None
        version = wire.version(request.model)
        self.reasons, self.has_phase = version >= (5, 0), version >= (5, 3)

    def _event(self, kind, **fields):
        return named_event(f"response.{kind}", sequence_number=next(self.sequence), **fields)

    def _about_item(self, kind, **fields):
        return self._event(kind, item_id=self.output[-1]["id"], output_index=len(self.output) - 1, **fields)

    def _response(self, status, **fields):
        response = {"id": f"resp_{self.id}", "object": "response", "created_at": 1_800_000_000}
        response |= {"model": self.request.model, "status": status, "output": self.output, "store": False}
        return response | {"parallel_tool_calls": True, "tool_choice": "auto", "tools": []} | fields

    def _open(self, prefix, **item):
        events = self._close_text()
        self.output.append({"id": f"{prefix}_{self.id}{len(self.output)}"} | item)
        index = len(self.output) - 1
        return [*events, self._event("output_item.added", output_index=index, item=self.output[-1])]

    def _close(self, **fields):
        self.output[-1] |= fields
        return [self._event("output_item.done", output_index=len(self.output) - 1, item=self.output[-1])]

    def _close_text(self):
        text, self.message = self.message, None
        if text is None:
            return []
        part = {"type": "output_text", "text": text, "annotations": []}
        return [
            self._about_item("output_text.done", content_index=0, text=text, logprobs=[]),
            self._about_item("content_part.done", content_index=0, part=part),
            *self._close(status="completed", content=[part]),
        ]

    def start(self):
        return [
            self._event(kind, response=self._response("in_progress")) for kind in ("created", "in_progress")
        ]

    def _phase(self):
        return {"phase": "commentary" if self.calls else "final_answer"} if self.has_phase else {}

    def thinking(self, pieces):
        if not (pieces or self.reasons):
            return []
        events, summary = self._open("rs", type="reasoning", summary=[]), []
        if pieces:
            part = {"type": "summary_text", "text": ""}
            events.append(self._about_item("reasoning_summary_part.added", summary_index=0, part=part))
            for piece in pieces:
                events.append(self._about_item("reasoning_summary_text.delta", summary_index=0, delta=piece))
            summary = [part | {"text": "".join(pieces)}]
            events.append(self._about_item("reasoning_summary_part.done", summary_index=0, part=summary[0]))
        encrypted = sign(self.wire.fake.wire, id=self.output[-1]["id"])
        phase = self._phase().get("phase") if self.reply.text or self.reply.after else None
        self.remember((encrypted, phase))
        return events + self._close(summary=summary, encrypted_content=encrypted)

    def open_text(self):
        item = {"type": "message", "role": "assistant", "status": "in_progress", "content": []}
        events = self._open("msg", **item, **self._phase())
        self.message, part = "", {"type": "output_text", "text": "", "annotations": []}
        return [*events, self._about_item("content_part.added", content_index=0, part=part)]

    def text(self, pieces):
        self.message += "".join(pieces)
        return [self._about_item("output_text.delta", content_index=0, delta=p, logprobs=[]) for p in pieces]

    def call(self, index, call_id, tool, pieces):
        item = {"type": "function_call", "call_id": call_id, "name": tool, "arguments": ""}
        events, arguments = self._open("fc", **item, status="in_progress"), "".join(pieces)
        events += [self._about_item("function_call_arguments.delta", delta=piece) for piece in pieces]
        events.append(self._about_item("function_call_arguments.done", name=tool, arguments=arguments))
        return events + self._close(status="completed", arguments=arguments)

    def finish(self):
        events = self._close_text()
        usage = {"input_tokens": self.request.tokens, "output_tokens": self.written}
        usage["total_tokens"] = sum(usage.values())
        usage["input_tokens_details"] = {"cached_tokens": self.request.cached, "cache_write_tokens": 0}
        usage["output_tokens_details"] = {"reasoning_tokens": 0}
        reason = {None: None, "length": "max_output_tokens", "refusal": "content_filter"}[self.reply.finish]
        status, details = ("incomplete", {"reason": reason}) if reason else ("completed", None)
        response = self._response(
            status, usage=usage if self.reply.usage else None, incomplete_details=details
        )
        return [*events, self._event(status, response=response)]


def _by_model(item):
    return item.get("role") == "assistant" or item.get("type") in ("reasoning", "function_call")


class Responses(OpenAIWire):
    path = "/v1/responses"
    too_long = "Your input exceeds the context window of this model. Please adjust your input and try again."
    Stream = ResponsesStream

    def parse(self, request, raw):
        request.need(raw.get("stream"), "the fake only streams")
        stateless = raw.get("store") is False and not raw.get("previous_response_id")
        request.need(stateless, "the fake stores nothing, so `store` must be false")
        for tool in raw.get("tools", ()):
            request.add_tool(tool["name"], tool)
        if raw.get("instructions"):
            request.add_system(raw["instructions"])
            request.add_block(raw["instructions"])
        items = [{"role": "user", "content": raw["input"]}] if isinstance(raw["input"], str) else raw["input"]
        request.need(not _by_model(items[-1]), "the last message is the assistant's")
        for by_model, group in groupby(items, _by_model):
            if by_model:
                self._output(request, list(group))
            else:
                for item in group:
                    self._input(request, item)
        lost = self.lost(request.carried_in_turn)
        request.losses += [f"the reasoning item or the phase of {key} was left out" for key in lost]

    def _input(self, request, item):
        if item.get("type") == "function_call_output":
            request.add_result(item["call_id"], "".join(texts_of(item["output"])))
            request.add_block(item | {"output": texts_of(item["output"])})
            return
        for block in blocks_of(item["content"]):
            if item["role"] != "user":
                request.add_system(block["text"])
            elif block["type"] == "input_image":
                self.add_image(request, block["image_url"])
            else:
                request.add_user(block["text"])
            request.add_block([item["role"], block.get("text") or unmarked(block)])

    def _output(self, request, items):
        text, calls, encrypted, phase = "", [], None, None
        for item in items:
            if item.get("type") == "reasoning":
                encrypted = self._reasoning(request, item)
            elif item.get("type") == "function_call":
                calls.append((item["call_id"], item["name"], strict_json(item["arguments"])))
                request.need(item.get("id", "fc").startswith("fc"), "Expected an ID that begins with 'fc'.")
            else:
                text, phase = text + "".join(texts_of(item["content"])), item.get("phase")
                request.need(
                    item.get("id", "msg").startswith("msg"), "Expected an ID that begins with 'msg'."
                )
        request.need(
            items[-1].get("type") != "reasoning",
            f"Item '{items[-1].get('id')}' of type 'reasoning' was provided "
            "without its required following item.",
        )
        request.add_assistant(text, calls, (encrypted, phase), longest_id=64)
        request.add_block(items)

    def _reasoning(self, request, item):
        if not (encrypted := item.get("encrypted_content")):
            message = f"Item with id '{item['id']}' not found. Items are not persisted when `store` is false."
            raise Refusal(message, 404)
        facts = verify(self.fake.wire, encrypted)
        request.need(
            facts and item.get("id") in (None, facts["id"]),
            f"The encrypted content for item {item.get('id')} could not be verified.",
        )
        request.add_thinking("".join(texts_of(item["summary"])))
        return encrypted


class AzureResponses(OnAzure, Responses):
    path = "/openai(/v1|/deployments/(?P<model>[^/]+))?/responses"
