"""Anthropic's Messages API."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

from anthropic import AsyncAnthropic
from pydantic_ai.models.anthropic import AnthropicModel, AnthropicModelSettings
from pydantic_ai.providers.anthropic import AnthropicProvider

from runtime.model.providers.base import DROP_STALE_THINKING, Built, Target

# Many gateways refuse the newer form of caching, which is one mark for the whole request.
_CACHE_MARKS = {"anthropic_cache_instructions": True, "anthropic_cache_messages": True}


def build(target: Target) -> Built:
    api_key = target.required_key() if target.at_own_address else target.api_key or "none"
    client = AsyncAnthropic(api_key=api_key, base_url=target.url, http_client=target.http, max_retries=0)
    model = AnthropicModel(target.name, provider=AnthropicProvider(anthropic_client=client))
    built = Built(model, AnthropicModelSettings, drop_stale_thinking=_drop_stale_thinking)
    if target.at_own_address or "cache" in target.settings.settings:
        return built
    return replace(built, defaults=_CACHE_MARKS)


def _drop_stale_thinking(settings: Mapping[str, Any]) -> dict[str, Any]:
    return {**settings, "anthropic_thinking": settings.get("anthropic_thinking", {}) | DROP_STALE_THINKING}
