"""Checks an endpoint's settings and builds its client. Only the SDK in use is imported."""

import asyncio
import difflib
import logging
import os
import re
import ssl
import time
from collections.abc import Mapping
from importlib import import_module
from typing import Any, cast

import httpx2
from genai_prices import calc_price
from pydantic_ai.settings import ModelSettings as SdkSettings
from pydantic_ai.usage import RequestUsage

from runtime.model import stream
from runtime.model.catalog import PROVIDERS, split_name
from runtime.model.contract import Response
from runtime.model.providers import windows
from runtime.model.providers.base import Built, Target
from runtime.model.providers.tool_cache import remembering_tools
from runtime.model.providers.windows import Window
from runtime.protocol import StartupError
from runtime.secrets import Secrets
from runtime.settings import Endpoint

log = logging.getLogger(__name__)

_MODULES = {"anthropic": "anthropic", "google": "google", "vertex": "google", "bedrock": "bedrock"}
_ASK_SERVER_EVERY = 30.0  # Seconds. A local server may load its model, or restart with another window.
_REACH_WITHIN = 5.0  # seconds


class Provider:
    """One endpoint's open client, and what we know about its model."""

    def __init__(self, target: Target, built: Built) -> None:
        self._target, self._other_api = target, built.other_api
        self.settings, self.model = target.settings, remembering_tools(built.model)
        address = httpx2.URL(target.url or built.model.base_url or "")
        self.url = str(address.copy_with(query=None, userinfo=b""))
        self.secrets = Secrets({"api_key": target.api_key})
        self.most_tools = PROVIDERS[target.prefix].most_tools
        self.model_settings = _model_settings(target, built)
        self.max_tokens = self.model_settings.get("max_tokens")
        self.binds_thinking = _binds_thinking(target.name, built)
        self._drop_stale_thinking = built.drop_stale_thinking
        self.can_drop_stale_thinking = built.drop_stale_thinking is not None
        self.is_gemini_over_chat_completions = target.prefix == "openai" and "gemini" in target.name
        # DeepSeek wants its thinking back with every earlier answer. An empty text will do.
        self.wants_empty_thinking = target.prefix == "deepseek" or (
            target.prefix == "openai" and "deepseek" in target.name.lower()
        )
        self._known_window = windows.from_library(target, self.url, self.model.context_window)
        self._server_window: Window | None = None
        self._asked_at = 0.0

    def wrote(self, response: Response) -> bool:
        return response.model == self.settings.name and response.address in ("", self.url)

    def settings_for(self, has_stale_thinking: bool) -> SdkSettings:
        """Compatible servers refuse the setting for stale thinking, so it is sent only when it is needed."""
        if has_stale_thinking and self._drop_stale_thinking:
            return cast(SdkSettings, self._drop_stale_thinking(self.model_settings))
        return self.model_settings

    def use_other_api(self) -> bool:
        """Switch to the provider's other API, and return whether it has one."""
        if self._other_api:
            self.model, self._other_api = remembering_tools(self._other_api()), None
            return True
        return False

    async def window(self) -> Window:
        stated = self.settings.context_tokens
        return Window(stated, "config") if stated else await self.own_window()

    async def own_window(self) -> Window:
        """Return the window that the library or the server reports, whatever the config says."""
        if self._known_window:
            return self._known_window
        if not self._server_window or time.monotonic() - self._asked_at > _ASK_SERVER_EVERY:
            self._asked_at = time.monotonic()
            found = await windows.from_server(self._target)
            if found.source == "guess" and not (self._server_window or self.settings.context_tokens):
                text = "%s does not say how large its window is, so I assume %d tokens. Set context_tokens"
                log.warning(text, self.settings.name, found.tokens)
            # A busy server may miss the question, and Ollama forgets the answer when it unloads the model.
            if found.source == "server" or not self._server_window:
                self._server_window = found
        return self._server_window

    def usd(self, usage: RequestUsage) -> float | None:
        if price := self.settings.price:
            read, written = usage.cache_read_tokens, usage.cache_write_tokens
            for_an_hour = usage.cache_write_1h_tokens if price.cache_write is None else 0
            millionths = (
                (usage.input_tokens - read - written) * price.input
                + read * (0.1 * price.input if price.cache_read is None else price.cache_read)
                + written * (1.25 * price.input if price.cache_write is None else price.cache_write)
                + for_an_hour * 0.75 * price.input
                + usage.output_tokens * price.output
            )
            return millionths / 1e6
        try:  # It is looked up by address, so that a local model never gets a hosted namesake's price.
            return float(calc_price(usage, self.model.model_name, provider_api_url=self.url).total_price)
        except (LookupError, ValueError):
            return None

    async def is_reachable(self) -> bool:
        """Whether the server answers at all. The request holds no key, and asks nothing of the model."""
        try:
            async with asyncio.timeout(_REACH_WITHIN), self._target.http.stream("GET", self.url) as response:
                return response.status_code not in (502, 503, 504)
        except (httpx2.HTTPError, TimeoutError):
            return False

    async def close(self) -> None:
        await self._target.http.aclose()


def connect(settings: Endpoint, environ: Mapping[str, str], key: str, needs_price: bool) -> Provider:
    """`key` is the endpoint's place in the config. Raises `StartupError`, and sends nothing to the model."""
    # pydantic-ai's banner comes with a daily call to its vendor.
    os.environ.setdefault("PYDANTIC_AI_NO_BANNER", "1")
    os.environ.setdefault("PYDANTIC_AI_NO_VERSION_CHECK", "1")
    prefix, name = split_name(settings.name)
    if prefix not in PROVIDERS or not name:
        raise StartupError(
            f'"{settings.name}" is not a provider and a model. Begin it with one of {", ".join(PROVIDERS)}, '
            'and a colon. For llama.cpp, vLLM and the like, write "openai:MODEL" and set base_url.',
            f"{key}.name",
        )
    facts = PROVIDERS[prefix]
    try:
        module = import_module(f"{__name__}.{_MODULES.get(prefix, 'openai')}")
    except ImportError:
        if not facts.extra:
            raise
        raise StartupError(
            f"{settings.name} needs sayso's {facts.extra} extra. In a clone, start sayso with "
            f"`./uvw run --extra {facts.extra} sayso`, or install it with `pip install '.[{facts.extra}]'`.",
            f"{key}.name",
        ) from None
    url = _checked_url(settings.base_url, f"{key}.base_url") if settings.base_url else facts.default_url
    api_key = settings.api_key.get_secret_value().strip() if settings.api_key else ""
    if not (api_key.isascii() and api_key.isprintable()):
        problem = "The API key holds a line break or another stray character. Copy it again."
        raise StartupError(problem, f"{key}.api_key")
    target = Target(settings, key, prefix, name, url, api_key, environ, _http_client(environ))
    provider = Provider(target, module.build(target))
    if needs_price and provider.usd(RequestUsage(input_tokens=1)) is None:
        raise StartupError(
            f"limits.daily_usd needs the price of {settings.name}, which is not known. Set it in US dollars "
            "for a million tokens, such as price = { input = 3.0, output = 15.0 }.",
            f"{key}.price",
        )
    return provider


def _binds_thinking(name: str, built: Built) -> bool:
    """Whether thinking is valid only after the very same request. The SDK's list lags behind new models."""
    found = re.search(r"claude-[a-z]+-(\d+)(?:[-.](\d)\b)?", name)
    is_new = found and (int(found[1]), int(found[2] or 0)) >= (5, 5)
    return bool(is_new or built.model.profile.get("anthropic_binds_thinking_blocks"))


def _http_client(environ: Mapping[str, str]) -> httpx2.AsyncClient:
    trusted = httpx2.create_ssl_context()
    if file := environ.get("SSL_CERT_FILE", "").strip():
        try:
            ssl.create_default_context(cafile=file)  # The client's own context would read it only later.
            trusted.load_verify_locations(file)
        except OSError as error:
            problem = f"SSL_CERT_FILE is {file}, which is not a readable file of PEM certificates"
            raise StartupError(f"{problem} ({error.strerror}).") from None
    return httpx2.AsyncClient(
        verify=trusted,
        timeout=None,  # The deadline for silence is ours.
        headers={"Accept-Encoding": "identity"},  # `stream.shape` cannot read a compressed response.
        limits=httpx2.Limits(max_connections=None, max_keepalive_connections=32, keepalive_expiry=60),
        event_hooks={"response": [stream.shape]},
    )


def _checked_url(url: str, key: str) -> str:
    try:
        parsed = httpx2.URL(url.strip())
        if parsed.scheme in ("http", "https") and parsed.host:
            return str(parsed)
    except httpx2.InvalidURL:
        pass
    raise StartupError('This is not a web address. Write it like "http://127.0.0.1:11434/v1".', key)


def _model_settings(target: Target, built: Built) -> SdkSettings:
    """The SDK ignores a setting that it does not know, so a misspelt one is refused here."""
    own: dict[str, Any] = dict(target.settings.settings)
    known = built.settings_type.__annotations__
    for name in sorted(own.keys() - known.keys()):
        alike = difflib.get_close_matches(name, known, n=1)
        fix = f"Did you mean {alike[0]}?" if alike else "Put a field of the provider's own under extra_body."
        raise target.error(f"{target.settings.name} has no such setting. {fix}", f"settings.{name}")
    if target.settings.max_tokens:
        own["max_tokens"] = target.settings.max_tokens
    return cast(SdkSettings, {**built.defaults, **own})
