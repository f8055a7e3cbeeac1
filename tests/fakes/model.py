"""A scripted model provider on loopback, as strict as the real ones, in each one's wire format.

    async with FakeModel("anthropic") as fake:
        fake.on("restart the api", Reply("On it.", calls=[("shell", {"command": "true"})]), Reply("Done."))

A script keeps no position: the reply follows from the request alone, so a bot that is killed and asks the
same step again gets the same reply.

`FakeModel(prefix, model=PREFIXES[prefix])` is the strictest version of a provider. Its replies carry the
reasoning and signatures that the real ones do. What the provider would refuse is refused and listed in
`violations`, and what it would accept at the cost of worse answers is listed in `losses`. Without a model,
"openai" and "anthropic" serve `fake-model`, which reasons only when told to and has no prompt cache.
"""

import asyncio
import json
import math
import re
import tempfile
import time
from dataclasses import dataclass
from pathlib import Path

from aiohttp import web

from tests.fakes.model_credentials import ServiceAccount, serve_tls
from tests.fakes.model_wire import WIRES, Refusal, Request, bedrock, gemini
from tests.fakes.model_wire.request import SUMMARY_REQUEST
from tests.fakes.model_wire.wire import PLAIN_MODEL

__all__ = ["PREFIXES", "SUMMARY", "FakeModel", "Reply", "Request"]

PREFIXES = {
    "anthropic": "claude-sonnet-5-6",
    "openai": "gpt-6.1-terra",
    "google": "gemini-3.8-flash",
    "azure": "gpt-6.1-terra",
    "bedrock": "global.anthropic.claude-sonnet-5-5",
    "vertex": "gemini-3.8-flash",
    "openrouter": "openai/gpt-6.1-terra",
    "deepseek": "deepseek-v4-pro",
    "ollama": "qwen3:8b",
}
DEFAULT_MODELS = PREFIXES | {
    "openai": PLAIN_MODEL,
    "anthropic": PLAIN_MODEL,
    "gemini-compatible": PREFIXES["google"],
}
SUMMARY = "The team asked for some work, and it was done."


@dataclass
class Reply:
    """`Reply()` is an empty reply."""

    text: str = ""
    calls: list | tuple = ()  # of (tool, args) or (tool, args, id); args is a dict or a raw string
    thinking: str = ""
    after: str = ""  # more text, after the calls
    delay: float = 0  # seconds between deltas
    chunk: int = 16  # characters in a delta
    hold: asyncio.Event | None = None  # awaited after the text, before calls and the finish
    finish: str | None = None  # "length" or "refusal"
    hang: bool = False  # go silent after the text; with no text, before even the headers
    cut: bool | str = False  # end before the finish reason: True ends cleanly, "reset" drops the connection
    endless: bool = False  # repeat the text for ever
    usage: bool = True
    status: int = 200
    error: str = "The fake was told to fail."  # the message that goes with a status
    retry_after: float | None = None
    raw: bytes | None = None  # the whole body, in place of events; repeated if endless
    pings: float = 0  # seconds with only pings or keep-alive comments before the content
    same_index: bool | None = False  # in Chat Completions, True gives every call index 0, and None no index


class FakeModel:
    def __init__(
        self, wire="openai", *, model=None, window=None, vision=True, tokens_per_minute=None, tls=False
    ):
        self.wire = wire
        self.model = model or DEFAULT_MODELS[wire]
        self.window = window  # tokens, by `model_wire.tokens`
        self.vision = vision  # if not, a request with images is recorded and refused, which is no violation
        self.tokens_per_minute = tokens_per_minute  # only a single request that is over it is refused
        self.caching = self.model != PLAIN_MODEL
        self.api_key = None if wire in ("vertex", "ollama") else f"sk-marker-{wire}-7f3a9c1e5b2d8f4a6c0e"
        others = {"vertex": [ServiceAccount.token], "bedrock": [bedrock.SECRET_KEY]}.get(wire, [])
        self.secrets = [self.api_key, *others] if self.api_key else others
        self.requests = []
        self.violations = []
        self.losses = []
        self.keys_seen = []  # each different key, token or AWS access key id, on whatever path it came
        self.open_streams = 0
        self.on_request = None
        self.ca_file = None
        self._tls = tls
        self._formats = [kind(self) for kind in WIRES[wire]]
        self._scripts = []
        self._once = []
        self._limited_until = 0
        self._folder = None

    async def __aenter__(self):
        app = web.Application(client_max_size=32 * 2**20)
        app.router.add_route("*", "/{path:.*}", self._handle)
        self._runner = web.AppRunner(app, handler_cancellation=True, shutdown_timeout=0.05, access_log=None)
        await self._runner.setup()
        if self._tls:
            self.ca_file = self._file("ca.pem")
        self.url = await self._listen(serve_tls(self.ca_file) if self._tls else None) + self._formats[0].base
        if self.wire == "vertex":
            token_url = f"{await self._listen()}/token"
            self.account = ServiceAccount(self._file("account.json"), gemini.PROJECT, token_url)
        self.env = self._formats[0].environment()
        return self

    async def __aexit__(self, *_):
        await self._runner.cleanup()
        if self._folder:
            self._folder.cleanup()

    async def go_down(self):
        self._address = self._runner.addresses[0]
        for site in self._runner.sites:
            await site.stop()
        for connection in self._runner.server.connections:
            if connection.transport:
                connection.transport.abort()

    async def come_back(self):
        await web.TCPSite(self._runner, *self._address, reuse_address=True).start()

    def _file(self, name):
        self._folder = self._folder or tempfile.TemporaryDirectory(prefix="fake-model-")
        return Path(self._folder.name, name)

    async def _listen(self, tls=None):
        await web.TCPSite(self._runner, "127.0.0.1", 0, ssl_context=tls).start()
        return f"{'https' if tls else 'http'}://127.0.0.1:{self._runner.addresses[-1][1]}"

    def config(self, **keys):
        """The [model] table. The bot also needs the environment variables in `env`."""
        prefix = "openai" if self.wire == "gemini-compatible" else self.wire
        table = {"name": f"{prefix}:{self.model}", "base_url": self.url}
        if self.model == PLAIN_MODEL:  # No library knows its window.
            table["context_tokens"] = 128_000
        if self.wire == "vertex":
            table["credentials"] = str(self.account.file)
        return table | ({"api_key": self.api_key} if self.api_key else {}) | keys

    def on(self, text, *replies):
        """When the last user text holds `text`, give these step by step. One may be `request -> Reply`.

        A request for a summary may quote earlier messages, so only a `text` that holds the name
        "sayso-summary-request" answers it.
        """
        self._scripts.append((text, replies))

    def once(self, reply, times=1):
        """Give this to the next requests, whatever they say."""
        self._once += [reply] * times

    def limit_for(self, seconds):
        """Answer 429 for this long from now, each time with the wait that is left."""
        self._limited_until = time.monotonic() + seconds

    def _pick(self, request):
        if self._once:
            reply = self._once.pop(0)
        else:
            scripts, unscripted = self._scripts, [Reply(f"You said: {request.request}")]
            if request.wants_summary:
                scripts = [script for script in scripts if SUMMARY_REQUEST.strip("<>") in script[0]]
                unscripted = [Reply(SUMMARY)]
            replies = next((r for text, r in reversed(scripts) if text in request.request), unscripted)
            reply = replies[min(request.step, len(replies) - 1)]
        return reply(request) if callable(reply) else reply

    def _note_keys(self, http):
        authorization = http.headers.get("authorization", "")
        signed = re.search("Credential=([^/]+)/", authorization)
        shown = [signed[1] if signed else authorization.removeprefix("Bearer").strip(), http.query.get("key")]
        shown += map(http.headers.get, ("x-api-key", "api-key", "x-goog-api-key", "x-amz-security-token"))
        self.keys_seen += [key for key in dict.fromkeys(shown) if key and key not in self.keys_seen]

    async def _handle(self, http):
        self._note_keys(http)
        if self.wire == "vertex" and http.path == "/token":
            return await self.account.issue(http)
        for wire in self._formats:
            if http.method == "POST" and (found := re.fullmatch(wire.path, http.path)):
                break
        else:
            raise web.HTTPNotFound
        try:
            body = await http.read()
            request = wire.read(http, body, found.groupdict().get("model"))
            self.requests.append(request)
            wire.authenticate(http, body)
            wire.check(request)
            reply = await self._reply(request)
        except ConnectionError:
            return web.Response(status=400)  # the client went away mid-request
        except Refusal as refusal:
            if refusal.violation:
                self.violations.append(refusal.message)
            headers = wire.error_headers(refusal)
            return web.json_response(wire.error(refusal), status=refusal.status, headers=headers)
        self.losses += request.losses
        if self.caching:
            wire.use_cache(request)
        response = web.StreamResponse(headers={"Content-Type": wire.content_type})
        self.open_streams += 1
        try:
            await self._stream(http, response, wire.Stream(wire, request, reply), reply)
        except ConnectionError:
            pass
        finally:
            self.open_streams -= 1
        return response

    async def _reply(self, request):
        """The reply to a valid request, or a Refusal that is no violation."""
        if request.images and not self.vision:
            raise Refusal("This model takes only text.", violation=False)
        if self.tokens_per_minute and request.tokens > self.tokens_per_minute:
            message = (
                f"Request too large for {request.model} on tokens per min (TPM): "
                f"Limit {self.tokens_per_minute}, Requested {request.tokens}. "
                "The input or output tokens must be reduced in order to run successfully."
            )
            raise Refusal(message, 429, "rate_limit_exceeded", violation=False)
        if (left := self._limited_until - time.monotonic()) > 0:
            message = "Rate limit reached. Please try again later."
            raise Refusal(message, 429, "rate_limit_exceeded", violation=False, retry_after=math.ceil(left))
        if self.on_request:
            await self.on_request(request)
        reply = self._pick(request)
        if reply.status != 200:
            raise Refusal(reply.error, reply.status, violation=False, retry_after=reply.retry_after)
        return reply

    async def _stream(self, http, response, out, reply):
        if reply.hang and not (reply.text or reply.pings):
            await asyncio.sleep(math.inf)
        await response.prepare(http)

        async def send(events, endless=False):
            while True:
                for event in events:
                    await response.write(event)
                    await asyncio.sleep(reply.delay)
                if not endless:
                    return

        def pieces(text):
            return [text[at : at + reply.chunk] for at in range(0, len(text), reply.chunk)]

        if reply.raw is not None:
            return await send([reply.raw], reply.endless)
        await send(out.start())
        pings_end = time.monotonic() + reply.pings
        while time.monotonic() < pings_end:
            await send(out.ping())
            await asyncio.sleep(0.05)
        await send(out.thinking(pieces(reply.thinking)))
        if reply.text:
            await send(out.open_text())
            await send(out.text(pieces(reply.text)), reply.endless)
        if reply.hang:
            await asyncio.sleep(math.inf)
        if reply.hold:
            await reply.hold.wait()
        for index, (call_id, tool, args) in enumerate(out.calls):
            text = args if isinstance(args, str) else json.dumps(args)
            await send(out.call(index, call_id, tool, pieces(text)))
        if reply.after:
            await send(out.open_text() + out.text(pieces(reply.after)))
        if reply.cut == "reset" and http.transport:
            http.transport.close()
        if not reply.cut:
            await send(out.finish())
        return None
