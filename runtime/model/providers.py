"""Checks an endpoint's settings and builds its warm client. Only the SDK in use is imported."""

import os
from dataclasses import dataclass
from typing import Any

import httpx2
from genai_prices import calc_price
from pydantic_ai.models import Model as SdkModel
from pydantic_ai.usage import RequestUsage

from runtime.model import stream
from runtime.protocol import StartupError
from runtime.settings import Endpoint

_HOMES = {"anthropic": "https://api.anthropic.com", "openai": "https://api.openai.com/v1"}


@dataclass(frozen=True)
class Provider:
    settings: Endpoint
    model: SdkModel
    url: str
    http: httpx2.AsyncClient

    def usd(self, usage: RequestUsage) -> float | None:
        if price := self.settings.price:
            return (usage.input_tokens * price.input + usage.output_tokens * price.output) / 1e6
        try:  # by address, so that a local model never gets a hosted namesake's price
            return float(calc_price(usage, self.model.model_name, provider_api_url=self.url).total_price)
        except (LookupError, ValueError):
            return None


def connect(settings: Endpoint, key: str, needs_price: bool) -> Provider:
    """`key` is the endpoint's place in the config. Nothing is sent."""
    # pydantic-ai's banner comes with a daily call to its vendor.
    os.environ.setdefault("PYDANTIC_AI_NO_BANNER", "1")
    os.environ.setdefault("PYDANTIC_AI_NO_VERSION_CHECK", "1")
    kind, _, name = (part.strip() for part in settings.name.partition(":"))
    if kind not in _HOMES or not name:
        raise StartupError(
            f'"{settings.name}" is not a provider and a model. Write "anthropic:MODEL" or "openai:MODEL"; '
            'for Ollama, llama.cpp, vLLM and the like, write "openai:MODEL" and set base_url.',
            f"{key}.name",
        )
    url = _checked_url(settings.base_url or _HOMES[kind], f"{key}.base_url")
    # The SDKs read the environment for whatever is left out, so the key and address are always given.
    options = {"api_key": _checked_key(settings, kind, f"{key}.api_key"), "base_url": url}
    http = httpx2.AsyncClient(
        timeout=None,  # the silence deadline is ours
        limits=httpx2.Limits(max_connections=None, max_keepalive_connections=32, keepalive_expiry=60),
        event_hooks={"response": [stream.shape]},
    )
    build = _anthropic if kind == "anthropic" else _openai
    provider = Provider(settings, build(name, http_client=http, max_retries=0, **options), url, http)
    if needs_price and provider.usd(RequestUsage(input_tokens=1)) is None:
        raise StartupError(
            f"limits.daily_usd needs the price of {settings.name}, which is not known. Set it in US dollars "
            "for a million tokens, such as price = { input = 3.0, output = 15.0 }.",
            f"{key}.price",
        )
    return provider


def _checked_url(url: str, key: str) -> str:
    try:
        parsed = httpx2.URL(url.strip())
        if parsed.scheme in ("http", "https") and parsed.host:
            return str(parsed)
    except httpx2.InvalidURL:
        pass
    raise StartupError('This is not a web address. Write it like "http://127.0.0.1:11434/v1".', key)


def _checked_key(settings: Endpoint, kind: str, key: str) -> str:
    api_key = settings.api_key.get_secret_value().strip() if settings.api_key else ""
    if not (api_key.isascii() and api_key.isprintable()):
        raise StartupError("The API key holds a line break or another stray character. Copy it again.", key)
    if not api_key and not (kind == "openai" and settings.base_url):
        how = "api_key" if settings.base_url else f"{kind.upper()}_API_KEY in the environment, or api_key"
        raise StartupError(f"{settings.name} needs an API key. Set {how}.", key)
    return api_key or "none"


def _anthropic(name: str, **options: Any) -> SdkModel:
    from anthropic import AsyncAnthropic
    from pydantic_ai.models.anthropic import AnthropicModel
    from pydantic_ai.providers.anthropic import AnthropicProvider

    return AnthropicModel(name, provider=AnthropicProvider(anthropic_client=AsyncAnthropic(**options)))


def _openai(name: str, **options: Any) -> SdkModel:
    from openai import AsyncOpenAI
    from pydantic_ai.models.openai import OpenAIChatModel, OpenAIResponsesModel, OpenAIResponsesModelSettings
    from pydantic_ai.profiles.openai import OpenAIModelProfile
    from pydantic_ai.providers.openai import OpenAIProvider

    provider = OpenAIProvider(openai_client=AsyncOpenAI(**options))
    known = provider.model_profile(name) or {}
    if known.get("openai_chat_function_tools_require_reasoning_off"):
        # OpenAI's newer models refuse tools over Chat Completions.
        alone = OpenAIResponsesModelSettings(openai_store=False, openai_send_reasoning_ids=False)
        return OpenAIResponsesModel(name, provider=provider, settings=alone)
    profile = OpenAIModelProfile(
        # Otherwise a stream that ends early passes for a whole answer.
        openai_chat_streaming_requires_finish_reason=True,
        # OpenAI's reasoning models take only the newer field, and some local servers only the older.
        openai_chat_supports_max_completion_tokens=bool(known.get("openai_supports_reasoning")),
    )
    return OpenAIChatModel(name, provider=provider, profile=profile)
