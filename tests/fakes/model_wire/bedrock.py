"""Amazon Bedrock's ConverseStream, with a Claude model behind it."""

import hashlib
import hmac
import json
import re
import struct
import zlib
from urllib.parse import quote

from tests.fakes.model_wire import claude
from tests.fakes.model_wire.request import Refusal
from tests.fakes.model_wire.wire import Stream, Wire

ACCESS_KEY = "AKIAFAKEMARKER000000"
SECRET_KEY = "aws-marker-secret-4d1f7b9e2c6a8e0b3d5f7a9c"
REGION = "us-east-1"
ERRORS = {
    400: "ValidationException",
    401: "UnrecognizedClientException",
    403: "AccessDeniedException",
    404: "ResourceNotFoundException",
    429: "ThrottlingException",
    503: "ServiceUnavailableException",
}


def _event(kind, **fields):
    """One frame of AWS's binary event stream."""
    headers = b""
    for name, value in {
        "event-type": kind,
        "content-type": "application/json",
        "message-type": "event",
    }.items():
        headers += bytes([len(name) + 1]) + f":{name}".encode() + struct.pack(">BH", 7, len(value))
        headers += value.encode()
    payload = json.dumps(fields).encode()
    prelude = struct.pack(">II", 16 + len(headers) + len(payload), len(headers))
    frame = prelude + struct.pack(">I", zlib.crc32(prelude)) + headers + payload
    return frame + struct.pack(">I", zlib.crc32(frame))


def _signed(http, body):
    """Whether the request has a correct Signature Version 4 for the fake's key and region."""
    found = re.fullmatch(
        rf"AWS4-HMAC-SHA256 Credential={ACCESS_KEY}/(\d{{8}}/{REGION}/bedrock/aws4_request), "
        r"SignedHeaders=(\S+), Signature=(\w+)",
        http.headers.get("authorization", ""),
    )
    if not found:
        return False
    scope, names, signature = found.groups()
    headers = "".join(f"{name}:{' '.join(http.headers.get(name, '').split())}\n" for name in names.split(";"))
    canonical = ["POST", quote(http.raw_path), "", headers, names, hashlib.sha256(body).hexdigest()]
    hashed = hashlib.sha256("\n".join(canonical).encode()).hexdigest()
    key = f"AWS4{SECRET_KEY}".encode()
    for part in (*scope.split("/"), f"AWS4-HMAC-SHA256\n{http.headers.get('x-amz-date')}\n{scope}\n{hashed}"):
        key = hmac.digest(key, part.encode(), "sha256")
    return key.hex() == signature


class ConverseStream(Stream):
    index = -1

    def _next_block(self):
        self.index += 1
        return [_event("contentBlockStop", contentBlockIndex=self.index - 1)] if self.index else []

    def _deltas(self, deltas):
        return [_event("contentBlockDelta", contentBlockIndex=self.index, delta=delta) for delta in deltas]

    def start(self):
        return [_event("messageStart", role="assistant")]

    def ping(self):
        """Bedrock documents no ping. This is an event that boto3 skips, so only bytes arrive."""
        return [_event("ping")]

    def thinking(self, pieces):
        if not (signature := claude.signature_for("bedrock", self)):
            return []
        contents = [*({"text": piece} for piece in pieces or [""]), {"signature": signature}]
        return self._next_block() + self._deltas({"reasoningContent": content} for content in contents)

    def open_text(self):
        return self._next_block()

    def text(self, pieces):
        return self._deltas({"text": piece} for piece in pieces)

    def call(self, index, call_id, tool, pieces):
        events = self._next_block()
        start = {"toolUse": {"toolUseId": call_id, "name": tool}}
        events.append(_event("contentBlockStart", contentBlockIndex=self.index, start=start))
        return events + self._deltas({"toolUse": {"input": piece}} for piece in pieces)

    def finish(self):
        usual = "tool_use" if self.reply.calls else "end_turn"
        reason = {None: usual, "length": "max_tokens", "refusal": "content_filtered"}[self.reply.finish]
        events, request = [*self._next_block(), _event("messageStop", stopReason=reason)], self.request
        usage = {
            "inputTokens": request.tokens - request.cached - request.cache_written,
            "cacheReadInputTokens": request.cached,
            "cacheWriteInputTokens": request.cache_written,
            "outputTokens": self.written,
            "totalTokens": request.tokens + self.written,
        }
        if self.reply.usage:
            events.append(_event("metadata", usage=usage, metrics={"latencyMs": 1}))
        return events


class Converse(Wire):
    path = "/model/(?P<model>.+)/converse-stream"
    content_type = "application/vnd.amazon.eventstream"
    too_long = "The model returned the following errors: Input is too long for requested model."
    Stream = ConverseStream

    def environment(self):
        return {
            "AWS_ACCESS_KEY_ID": ACCESS_KEY,
            "AWS_SECRET_ACCESS_KEY": SECRET_KEY,
            "AWS_DEFAULT_REGION": REGION,
            "AWS_EC2_METADATA_DISABLED": "true",
        }

    def authenticate(self, http, body):
        if not (self.has_key(http.headers, self.fake.api_key) or _signed(http, body)):
            raise Refusal("The security token included in the request is invalid.", 403)

    def error(self, refusal):
        return {"message": refusal.message}

    def error_headers(self, refusal):
        kind = ERRORS.get(refusal.status, "InternalServerException")
        return super().error_headers(refusal) | {"x-amzn-ErrorType": kind}

    def check(self, request):
        if claude.retired(request.model):
            raise Refusal("This model version has reached the end of its life.", 404, violation=False)
        super().check(request)

    def use_cache(self, request):
        self.cache.by_marks(request, self.least_cached)

    def parse(self, request, raw):
        extra = raw.get("additionalModelRequestFields", {})
        thinking = claude.ThinkingCheck(
            "bedrock", request, extra.get("thinking"), extra.get("anthropic_beta", ())
        )
        for _, tool in _content(request, raw.get("toolConfig", {}).get("tools", ())):
            request.add_tool(tool["toolSpec"]["name"], tool)
        for _, block in _content(request, raw.get("system", ())):
            request.add_system(block["text"])
            request.add_block({"system": block})
        roles = [message["role"] for message in raw["messages"]]
        request.need(
            roles == ["user", "assistant"] * (len(roles) // 2) + ["user"],
            "A conversation must alternate between user and assistant roles, starting and ending with user.",
        )
        for number, message in enumerate(raw["messages"]):
            self._message(request, f"messages.{number}", message, thinking)
        request.need(
            request.tools or not request.calls,
            "The toolConfig field must be defined when using toolUse and toolResult content blocks.",
        )
        thinking.finish(self)

    def _message(self, request, where, message, thinking):
        role, blocks = message["role"], message["content"]
        request.need(blocks, f"The content field in the Message object at {where} is empty.")
        if role == "assistant":
            uses = [block["toolUse"] for block in blocks if "toolUse" in block]
            calls = [(use["toolUseId"], use["name"], use["input"]) for use in uses]
            first = blocks[0].get("reasoningContent", {}).get("reasoningText", {}) if blocks else {}
            request.add_assistant(_text(blocks), calls, first.get("signature"), longest_id=64)
        for number, block in _content(request, blocks):
            if "reasoningContent" in block:
                reasoning = block["reasoningContent"]["reasoningText"]
                thinking.block(f"{where}.content.{number}", reasoning["text"], reasoning.get("signature"))
                continue
            if result := block.get("toolResult"):
                request.add_result(result["toolUseId"], _text(result["content"]))
            elif image := block.get("image"):
                request.add_image(f"image/{image['format']}", image["source"]["bytes"], 5 * 2**20)
            elif role == "user":
                request.add_user(block["text"])
            request.add_block({role: block})
        if role == "user":
            request.need(not request.unanswered, "results must all be in the very next message")


def _text(blocks):
    return "".join(json.dumps(b["json"]) if "json" in b else b.get("text", "") for b in blocks)


def _content(request, blocks):
    """Yields the numbered blocks that are content, and turns each cachePoint into a mark."""
    for number, block in enumerate(blocks):
        if "cachePoint" not in block:
            request.need(block.get("text", "x").strip(), "The text field in a ContentBlock object is blank.")
            yield number, block
        elif number and not {"cachePoint", "reasoningContent"} & blocks[number - 1].keys():
            request.mark()
        else:
            request.problems.append("There is nothing available to cache before a cachePoint.")
