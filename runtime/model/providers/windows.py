"""Finds out how many tokens a model's window holds."""

import asyncio
import re
from contextlib import suppress
from dataclasses import dataclass
from typing import Any, Literal

from genai_prices import Usage, calc_price

from runtime.model.providers.base import Target

_ASKING_SECONDS = 3.0
_HOSTED = 128_000  # Every current hosted model has at least this.
_LOCAL = 8192
_OLLAMA = 4096  # This is its default below 24 GiB of video memory, and it drops the excess with no error.
# Nobody runs these on their own machine, so behind any address they have their maker's window.
_CLOSED_WEIGHTS = re.compile(r"(claude-|gemini-|gpt-\d|o\d)")


@dataclass(frozen=True)
class Window:
    tokens: int
    source: Literal["config", "library", "server", "guess"]


def from_library(target: Target, url: str, by_name: int | None) -> Window | None:
    """Return None if the model may be local, because a local server sets its own window."""
    with suppress(LookupError, ValueError):
        if tokens := calc_price(Usage(), target.name, provider_api_url=url).model.context_window:
            return Window(by_name or tokens, "library")
    may_be_local = target.prefix in ("openai", "anthropic", "deepseek") and not target.at_own_address
    if target.prefix == "ollama" or (may_be_local and not _CLOSED_WEIGHTS.match(target.name)):
        return None
    return Window(by_name, "library") if by_name else Window(_HOSTED, "guess")


async def from_server(target: Target) -> Window:
    """Ask in the ways that llama.cpp, vLLM and Ollama answer. Ollama knows only once the model is loaded."""
    root = target.url.partition("?")[0].rstrip("/").removesuffix("/v1")
    headers = {"Authorization": f"Bearer {target.api_key}"} if target.api_key else {}

    async def get(path: str) -> Any:
        async with asyncio.timeout(_ASKING_SECONDS):
            return (await target.http.get(root + path, headers=headers)).raise_for_status().json()

    async def llama_cpp() -> object:
        return (await get("/props"))["default_generation_settings"]["n_ctx"]

    async def vllm() -> object:
        return {m["id"]: m for m in (await get("/v1/models"))["data"]}[target.name]["max_model_len"]

    async def ollama() -> object:
        loaded = {m["name"].removesuffix(":latest"): m for m in (await get("/api/ps"))["models"]}
        return loaded.get(target.name.removesuffix(":latest"), {}).get("context_length")

    # A server has one of these at most, and may answer the others with anything.
    answers = await asyncio.gather(llama_cpp(), vllm(), ollama(), return_exceptions=True)
    if tokens := next((n for n in answers if type(n) is int and n > 0), None):
        return Window(tokens, "server")
    return Window(_OLLAMA if target.prefix == "ollama" or answers[2] is None else _LOCAL, "guess")
