"""OpenAI's two APIs, and the providers that copy them: Azure, DeepSeek, OpenRouter and Ollama."""

from collections.abc import Awaitable, Callable
from functools import partial
from typing import Any, cast

import httpx2
from openai import AsyncOpenAI
from pydantic_ai.models import Model as SdkModel
from pydantic_ai.models.openai import OpenAIChatModel, OpenAIResponsesModel, OpenAIResponsesModelSettings
from pydantic_ai.profiles.openai import OpenAIModelProfile
from pydantic_ai.providers import Provider as SdkProvider
from pydantic_ai.providers.openai import OpenAIProvider

from runtime.model.providers.base import Built, Target

# Without this, a stream that ends early passes for a whole answer.
_WHOLE = OpenAIModelProfile(openai_chat_streaming_requires_finish_reason=True)
_DEEPSEEK_THINKING = OpenAIModelProfile(
    openai_chat_thinking_field="reasoning_content",
    openai_chat_send_back_thinking_parts="field",
    openai_chat_thinking_requires_field_on_tool_calls=True,
)


def build(target: Target) -> Built:
    builders = {"azure": _azure, "deepseek": _deepseek, "openrouter": _openrouter, "ollama": _ollama}
    return builders.get(target.prefix, _openai)(target)


def _client(target: Target, *, url: str = "", needs_key: bool = True, **more: Any) -> AsyncOpenAI:
    # The SDK appends each path to the address, so a query in the address would swallow the path.
    address = httpx2.URL(url or target.url)
    client = AsyncOpenAI(
        api_key=target.required_key() if needs_key else target.api_key or "none",
        base_url=str(address.copy_with(query=None)),
        default_query=dict(address.params),
        http_client=target.http,
        max_retries=0,
        **more,
    )
    completions = client.chat.completions
    completions.create = partial(_create, completions.create)  # type: ignore[method-assign, assignment]
    return client


async def _create(
    create: Callable[..., Awaitable[object]], *, messages: object, tools: object, extra_body: Any, **rest: Any
) -> object:
    """Send the messages and tools as they are, through `extra_body`.

    Otherwise the SDK walks through their types for fields to rename, of which they have none. In a long
    conversation that takes most of a request's CPU time.
    """
    as_they_are = {"messages": messages, "tools": tools} if tools else {"messages": messages}
    return await create(messages=[], extra_body=as_they_are | (extra_body or {}), **rest)


def _openai(target: Target) -> Built:
    provider = OpenAIProvider(openai_client=_client(target, needs_key=target.at_own_address))
    reasons = bool((provider.model_profile(target.name) or {}).get("openai_supports_reasoning"))
    # OpenAI's reasoning models take only the newer field, and some local servers only the older.
    profile = OpenAIModelProfile(openai_chat_supports_max_completion_tokens=reasons or target.at_own_address)
    if "deepseek" in target.name.lower():
        profile |= _DEEPSEEK_THINKING
    return _either_api(target, provider, profile)


def _azure(target: Target) -> Built:
    from pydantic_ai.providers.azure import AzureProvider

    if not target.url:
        example = "https://RESOURCE.openai.azure.com/openai/v1"
        raise target.error(f'An Azure model needs its resource\'s address, such as "{example}".', "base_url")
    url = httpx2.URL(target.url)
    if "/openai/deployments/" in url.path and "api-version" not in url.params:
        raise target.error("End this address in /openai/v1, or add ?api-version=VERSION to it.", "base_url")
    path = url.path.rstrip("/").removesuffix("/chat/completions").removesuffix("/responses")
    url = url.copy_with(path="/openai/v1" if path in ("", "/openai") else path)
    if url.path.endswith("/openai/v1"):
        url = url.copy_remove_param("api-version")
    client = _client(target, url=str(url), default_headers={"api-key": target.required_key()})
    provider = AzureProvider(openai_client=cast(Any, client))
    if "/openai/deployments/" in url.path:  # The Responses API is not served there.
        return Built(OpenAIChatModel(target.name, provider=provider, profile=_WHOLE), _SETTINGS)
    return _either_api(target, provider, OpenAIModelProfile())


_SETTINGS = OpenAIResponsesModelSettings  # It includes the settings of Chat Completions.


def _either_api(target: Target, provider: SdkProvider[AsyncOpenAI], profile: OpenAIModelProfile) -> Built:
    """Newer models refuse tools over Chat Completions. A name that we do not know may be one of them."""

    def responses() -> SdkModel:
        reasons = OpenAIModelProfile(
            openai_supports_reasoning=True,
            openai_supports_encrypted_reasoning_content=True,
            openai_supports_phase=True,
        )
        unstored = OpenAIResponsesModelSettings(openai_store=False)
        return OpenAIResponsesModel(target.name, provider=provider, profile=reasons, settings=unstored)

    if (OpenAIProvider.model_profile(target.name) or {}).get(
        "openai_chat_function_tools_require_reasoning_off"
    ):
        return Built(responses(), _SETTINGS)
    chat = OpenAIChatModel(target.name, provider=provider, profile=_WHOLE | profile)
    return Built(chat, _SETTINGS, other_api=responses)


def _deepseek(target: Target) -> Built:
    from pydantic_ai.models.deepseek import DeepSeekChatModel
    from pydantic_ai.providers.deepseek import DeepSeekProvider

    provider = DeepSeekProvider(openai_client=_client(target, needs_key=target.at_own_address))
    return Built(DeepSeekChatModel(target.name, provider=provider, profile=_WHOLE), _SETTINGS)


def _openrouter(target: Target) -> Built:
    from pydantic_ai.models.openrouter import OpenRouterModel, OpenRouterModelSettings
    from pydantic_ai.providers.openrouter import OpenRouterProvider

    if "/" not in target.name:
        raise target.error('OpenRouter names a model with its vendor: "openrouter:VENDOR/MODEL".', "name")
    provider = OpenRouterProvider(openai_client=_client(target, needs_key=target.at_own_address))
    return Built(OpenRouterModel(target.name, provider=provider, profile=_WHOLE), OpenRouterModelSettings)


def _ollama(target: Target) -> Built:
    from pydantic_ai.models.ollama import OllamaModel
    from pydantic_ai.providers.ollama import OllamaProvider

    url = httpx2.URL(target.url)
    url = url.copy_with(path="/v1") if url.path == "/" else url
    provider = OllamaProvider(openai_client=_client(target, url=str(url), needs_key=False))
    profile = _WHOLE | OpenAIModelProfile(openai_chat_supports_max_completion_tokens=False)
    return Built(OllamaModel(target.name, provider=provider, profile=profile), _SETTINGS)
