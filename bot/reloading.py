"""Taking access, policy and API tokens from the config file again, while the bot runs."""

import asyncio
import logging
import os
from dataclasses import replace
from typing import TYPE_CHECKING

from bot import wiring
from bot.config import BotSettings, Config, load_config
from bot.config.models import all_endpoints, credential_files
from runtime.protocol import StartupError, StoreUnavailable
from runtime.service.runtime import Runtime

if TYPE_CHECKING:
    from bot.api import Api
    from runtime.tools.agents.tool import Agents

log = logging.getLogger(__name__)

_RELOADED = {"people", "access", "policy", "channels"}
# A new policy over the old tools and sandbox could allow what neither file does.
_UNDER_POLICY = {"workspace", "actions", "mcp", "agents", "hooks"}


async def read_again(config: Config) -> Config | None:
    try:
        return await asyncio.to_thread(load_config, config.file, os.environ)
    except StartupError as error:
        log.error("Kept the old config, since the file has a fault: %s", error)
        return None


async def reload(
    old: Config, runtime: Runtime, admin: str | None, agents: "Agents | None", api: "Api | None"
) -> Config:
    """Returns the config that is now in force. Any fault leaves all as it was."""
    if not (fresh := await read_again(old)):
        return old
    changed = _changed_tables(old.settings, fresh.settings)
    if bound := sorted(changed & _UNDER_POLICY):
        log.error("Kept the old config: these tables changed and need a restart: %s", ", ".join(bound))
        return old
    settings = old.settings.model_copy(update={name: getattr(fresh.settings, name) for name in _RELOADED})
    config, running = replace(old, settings=settings), runtime.app
    try:
        wiring.check_channels(settings, running.hosts)
        _check_secrets_are_known(config, fresh)
        await asyncio.to_thread(runtime.models.open_all, settings)
        app_context = await asyncio.to_thread(
            wiring.app_context_of, config, running.hosts, admin, running.servers, agents
        )
        await runtime.adopt(app_context)
    except StartupError as error:
        log.error("Kept the old config, since the file has a fault: %s", fresh.explain(error))
        return old
    except StoreUnavailable as error:
        log.error("Kept the old config, since the change could not be recorded: %s", error)
        return old
    if api:
        _revoke_tokens(api, tokens_of(old.settings), tokens_of(fresh.settings))
    if agents:
        await agents.review(app_context.still_offers)
    if waiting := sorted(changed - _RELOADED):
        log.warning("These tables changed too, and wait for a restart: %s", ", ".join(waiting))
    log.info("Reloaded access and policy: version %s", app_context.version)
    return config


def tokens_of(settings: BotSettings) -> dict[str, str]:
    tokens = settings.http.tokens if settings.http else {}
    return {person: token.get_secret_value() for person, token in tokens.items()}


def _changed_tables(old: BotSettings, fresh: BotSettings) -> set[str]:
    """A change to `http.tokens` alone does not count."""
    changed = {name for name, value in fresh if value != getattr(old, name)}
    if old.http and fresh.http and fresh.http.model_copy(update={"tokens": old.http.tokens}) == old.http:
        changed.discard("http")
    return changed


def _check_secrets_are_known(config: Config, fresh: Config) -> None:
    """A channel's model may use only the secrets and key files that have been hidden since start-up."""
    for key, endpoint in all_endpoints(config.settings):
        if key.startswith("model"):  # [model] is not reloaded.
            continue
        api_key = endpoint.api_key.get_secret_value() if endpoint.api_key else ""
        sent = [api_key, endpoint.base_url or "", *endpoint.settings.get("extra_headers", {}).values()]
        has_new_secret = any(config.secrets.mask(text) != fresh.secrets.mask(text) for text in sent)
        if has_new_secret or not set(credential_files(endpoint, config.environ)) <= set(config.private):
            raise StartupError("This model has a new key or key file, which needs a restart.", key)


def _revoke_tokens(api: "Api", first: dict[str, str], now: dict[str, str]) -> None:
    """Only secrets that were known at start-up are masked, so no other may come into use."""
    kept = dict(first.items() & now.items())
    api.accept_only(kept)
    if waiting := sorted(now.keys() - kept.keys()):
        text = "New or changed http.tokens wait for a restart, and the old ones no longer work: %s"
        log.warning(text, ", ".join(waiting))
