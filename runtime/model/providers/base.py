"""What each provider's module is given, and what it gives back."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Any

import httpx2
from pydantic_ai.models import Model as SdkModel

from runtime.model.catalog import PROVIDERS, is_own_address
from runtime.protocol import StartupError
from runtime.settings import Endpoint

DROP_STALE_THINKING = {"type": "adaptive", "block_binding": {"prefix_mismatch_behavior": "drop_block"}}


@dataclass(frozen=True)
class Target:
    """A checked endpoint. The SDKs read the environment for whatever is left out, so pass them all of it."""

    settings: Endpoint
    key: str  # The endpoint's place in the config.
    prefix: str
    name: str
    url: str  # Empty if the SDK works it out from the region.
    api_key: str
    environ: Mapping[str, str]
    http: httpx2.AsyncClient

    @property
    def at_own_address(self) -> bool:
        return is_own_address(self.prefix, self.settings.base_url)

    def required_key(self) -> str:
        if self.api_key:
            return self.api_key
        variables = " or ".join(PROVIDERS[self.prefix].key_variables)
        if self.at_own_address:
            fix = f"Set {variables} in the environment, or api_key."
        else:
            fix = f"Set api_key, since {variables} goes only to the provider's own address."
        raise self.error(f"{self.settings.name} needs an API key. {fix}", "api_key")

    def error(self, problem: str, setting: str) -> StartupError:
        return StartupError(problem, f"{self.key}.{setting}")


@dataclass(frozen=True)
class Built:
    model: SdkModel
    settings_type: Any  # The TypedDict that names what `settings` may hold.
    defaults: Mapping[str, Any] = field(default_factory=lambda: {"cache": True})
    other_api: Callable[[], SdkModel] | None = None  # Used if the provider says that the first is wrong.
    # Changes the settings so that the provider drops stale thinking, where it would refuse the request.
    drop_stale_thinking: Callable[[Mapping[str, Any]], dict[str, Any]] | None = None
