"""What OpenAI's two formats share, on OpenAI's own servers and on Azure."""

import re

from tests.fakes.model_wire.request import Refusal
from tests.fakes.model_wire.wire import PLAIN_MODEL, Wire


class OpenAIWire(Wire):
    base = "/v1"
    too_long_code = "context_length_exceeded"
    cache_unit = 128

    def error(self, refusal):
        kind = "server_error" if refusal.status >= 500 else "invalid_request_error"
        return {"error": {"message": refusal.message, "type": kind, "param": None, "code": refusal.code}}

    def version(self, model):
        """The GPT version as a pair of numbers, which are zero for another model."""
        found = re.match(r"gpt-(\d)(?:\.(\d+))?", model)
        return (int(found[1]), int(found[2] or 0)) if found else (0, 0)

    def add_image(self, request, url):
        kind, _, data = url.removeprefix("data:").partition(";base64,")
        request.add_image(kind, data, 20 * 10**6)


class OnAzure:
    base = "/openai/v1"

    def has_key(self, headers, key):
        return headers.get("api-key") == key or super().has_key(headers, key)

    def version(self, model):
        """A deployment whose name says nothing about its model has a current one."""
        return super().version(model) if model.startswith("gpt-") or model == PLAIN_MODEL else (6, 1)

    def check(self, request):
        version = request.query.get("api-version")
        if request.path.startswith("/openai/v1/"):
            request.need(version in (None, "v1", "preview"), "API version not supported")
        elif not re.fullmatch(r"\d{4}-\d\d-\d\d(-preview)?", version or ""):
            raise Refusal("Resource not found", 404, "404")
        super().check(request)
