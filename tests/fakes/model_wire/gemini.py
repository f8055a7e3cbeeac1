"""Gemini's own API, as Google AI and Vertex AI serve it."""

import json

from pydantic.alias_generators import to_camel

from tests.fakes.model_wire.request import Refusal, strict_json
from tests.fakes.model_wire.signatures import decode, sign, verify
from tests.fakes.model_wire.wire import Stream, Wire, data_event

PROJECT, LOCATION = "fake-project", "us-central1"
TOO_LONG = "The input token count ({}) exceeds the maximum number of tokens allowed ({})."
PLACEHOLDERS = (b"skip_thought_signature_validator", b"context_engineering_is_the_way_to_go")
STATUSES = {
    400: "INVALID_ARGUMENT",
    401: "UNAUTHENTICATED",
    403: "PERMISSION_DENIED",
    404: "NOT_FOUND",
    429: "RESOURCE_EXHAUSTED",
    503: "UNAVAILABLE",
}


def google_error(refusal):
    status = STATUSES.get(refusal.status, "INTERNAL")
    error = {"code": refusal.status, "message": refusal.message, "status": status}
    if refusal.retry_after is not None:
        kind = "type.googleapis.com/google.rpc.RetryInfo"
        error["details"] = [{"@type": kind, "retryDelay": f"{refusal.retry_after:g}s"}]
    return {"error": error}


def check_signatures(request, issuer, signatures):
    """Checks, for each assistant message, whether it has calls and the signature on the first of them."""
    for number, (has_calls, signature) in enumerate(signatures):
        if not signature:
            request.need(
                not has_calls or number < request.turn_start,
                "Function call is missing a thought_signature in functionCall parts.",
            )
        elif not is_placeholder(signature):
            request.need(verify(issuer, signature), "Corrupted thought signature.")


def is_placeholder(signature):
    return signature.encode() in PLACEHOLDERS or decode(signature) in PLACEHOLDERS


def note_lost_signatures(wire, request):
    lost = wire.lost(request.carried_in_turn)
    request.losses += [f"the thought signature of {key} was left out or replaced" for key in lost]


def _camel(value):
    """Google's JSON takes a field's name in either spelling."""
    return {to_camel(key) if "_" in key else key: item for key, item in value.items() if item is not None}


class GeminiStream(Stream):
    def _chunk(self, part, usage=None, **candidate):
        candidate |= {"content": {"role": "model", "parts": [part]}, "index": 0}
        chunk = {"candidates": [candidate], "modelVersion": self.request.model, "responseId": self.id}
        return data_event(chunk | ({"usageMetadata": usage} if usage else {}))

    def _signature(self):
        return sign(self.wire.fake.wire, id=self.id)

    def ping(self):
        return [b"\n"]

    def thinking(self, pieces):
        return [self._chunk({"text": piece, "thought": True}) for piece in pieces]

    def text(self, pieces):
        return [self._chunk({"text": piece}) for piece in pieces]

    def call(self, index, call_id, tool, pieces):
        """A call arrives whole. Gemini never sends arguments that are not an object."""
        args = strict_json("".join(pieces) or "{}")
        if not isinstance(args, dict):
            return [self._chunk({"text": ""}, finishReason="MALFORMED_FUNCTION_CALL")]
        part = {"functionCall": {"id": call_id, "name": tool, "args": args}}
        if index == 0:
            part["thoughtSignature"] = self._signature()
            self.remember(decode(self._signature()))
        return [self._chunk(part)]

    def finish(self):
        reason = {None: "STOP", "length": "MAX_TOKENS", "refusal": "SAFETY"}[self.reply.finish]
        usage = {"promptTokenCount": self.request.tokens, "candidatesTokenCount": self.written}
        usage["totalTokenCount"] = sum(usage.values())
        if self.request.cached:
            usage["cachedContentTokenCount"] = self.request.cached
        part = {"text": ""} | ({} if self.calls or self.empty else {"thoughtSignature": self._signature()})
        return [self._chunk(part, self.reply.usage and usage, finishReason=reason)]


class Gemini(Wire):
    path = "/v1(beta)?/models/(?P<model>[^/]+):streamGenerateContent"
    too_long = TOO_LONG
    Stream = GeminiStream
    error = staticmethod(google_error)

    def authenticate(self, http, body):
        if self.fake.api_key not in (None, http.headers.get("x-goog-api-key"), http.query.get("key")):
            raise Refusal("API key not valid. Please pass a valid API key.")

    def error_headers(self, refusal):
        return {}

    def parse(self, request, raw):
        raw, signatures = _camel(raw), []
        request.need(request.query.get("alt") == "sse", "the fake only streams server-sent events")
        request.need(raw["contents"][-1]["role"] == "user", "the last message is the model's")
        for part in raw.get("systemInstruction", {}).get("parts", ()):
            request.add_system(part["text"])
            request.add_block(part)
        for tool in raw.get("tools", ()):
            for function in _camel(tool).get("functionDeclarations", ()):
                request.add_tool(function["name"], function)
        for content in raw["contents"]:
            parts = [_camel(part) for part in content.get("parts", ())]
            request.need(parts, "contents.parts must not be empty.")
            request.need(content["role"] in ("user", "model"), "Please use a valid role: user, model.")
            if content["role"] == "model":
                signatures.append(self._model_message(request, parts))
                request.add_block(content)
            else:
                self._user_message(request, parts)
        check_signatures(request, self.fake.wire, signatures)
        note_lost_signatures(self, request)

    def _model_message(self, request, parts):
        calling = [part for part in parts if "functionCall" in part]
        calls = [
            (call.get("id", f"unnamed_{number}"), call["name"], call.get("args", {}))
            for number, call in enumerate((part["functionCall"] for part in calling), len(request.calls))
        ]
        for part in parts:
            if part.get("thought"):
                request.add_thinking(part.get("text", ""))
        signed = calling or [part for part in parts if "thoughtSignature" in part] or [{}]
        signature = signed[0].get("thoughtSignature")
        text = "".join(part.get("text", "") for part in parts if not part.get("thought"))
        request.add_assistant(text, calls, decode(signature), longest_id=256)
        return bool(calls), signature

    def _user_message(self, request, parts):
        for part in parts:
            if result := part.get("functionResponse"):
                value, *more = result["response"].values() or [""]
                text = value if isinstance(value, str) and not more else json.dumps(result["response"])
                request.add_result(result.get("id") or next(iter(request.unanswered), None), text)
            elif "inlineData" in part:
                image = _camel(part["inlineData"])
                request.add_image(image["mimeType"], image["data"], 20 * 10**6)
            else:
                request.add_user(part["text"])
            request.add_block(part)
        request.need(
            not request.unanswered,
            "Please ensure that the number of function response parts is equal to the number of "
            "function call parts of the function call turn.",
        )


class Vertex(Gemini):
    path = (
        f"/v1(beta1)?/projects/{PROJECT}/locations/[^/]+/publishers/google"
        "/models/(?P<model>[^/]+):streamGenerateContent"
    )

    def environment(self):
        return {
            "GOOGLE_APPLICATION_CREDENTIALS": str(self.fake.account.file),
            "GOOGLE_CLOUD_PROJECT": PROJECT,
            "GOOGLE_CLOUD_LOCATION": LOCATION,
        }

    def authenticate(self, http, body):
        if not self.has_key(http.headers, self.fake.account.token):
            raise Refusal("Request had invalid authentication credentials.", 401)
