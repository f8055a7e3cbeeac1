"""Turns each `--model` into a model's table. A key goes only to the address that it was given for."""

import re
from pathlib import Path

from pydantic import SecretStr

from bot.config import Config, load_config
from bot.config.models import CLOUD_KEYS, all_endpoints, clean_model_name, key_variables
from runtime.model.catalog import split_name
from runtime.protocol import StartupError
from runtime.settings import Endpoint, ModelSettings

_WITH_ADDRESS = re.compile(r"(.*?)(?:@(https?://.*))?", re.DOTALL)
_FOR_ANY_ADDRESS = ("timeout", "retries", "max_tokens")  # `settings` may hold a key, in a header.
_FOR_SAME_ADDRESS = (*_FOR_ANY_ADDRESS, "base_url", "api_key", "settings", *CLOUD_KEYS)


def choose(config: Config, option: str) -> Endpoint:
    """`option` is NAME, NAME@URL, or a config file whose [model] is meant. Raises `StartupError`."""
    if option.lower().endswith(".toml"):
        return _from_file(config, Path(option))
    found = _WITH_ADDRESS.fullmatch(option.strip())
    assert found
    try:
        name, url = clean_model_name(found[1]), found[2]
    except ValueError as error:
        raise StartupError(f"--model: {error}.") from None
    if url and re.search("[@?]", url):
        raise StartupError(
            "--model: this address may hold a secret. Put it in a file's [model], and name that."
        )
    at_address = [
        endpoint
        for _, endpoint in all_endpoints(config.settings)
        if split_name(endpoint.name)[0] == split_name(name)[0]
        and (not url or (endpoint.base_url or "").rstrip("/") == url.rstrip("/"))
    ]
    if same := next((endpoint for endpoint in at_address if endpoint.name == name), None):
        return same
    if at_address:
        # A server of one's own usually has one window for all its models.
        keys = (*_FOR_SAME_ADDRESS, "context_tokens") if at_address[0].base_url else _FOR_SAME_ADDRESS
        return Endpoint(name=name).model_copy(update={key: getattr(at_address[0], key) for key in keys})
    return _at_new_address(config, name, url)


def as_table(endpoint: Endpoint, usual: ModelSettings | None) -> ModelSettings:
    """Leave out the fallbacks, whose answers would count as this model's. Keep the team's instructions."""
    instructions = endpoint.instructions or (usual.instructions if usual else "")
    return ModelSettings(name="").model_copy(
        update=dict(endpoint) | {"fallbacks": [], "instructions": instructions}
    )


def _at_new_address(config: Config, name: str, url: str | None) -> Endpoint:
    main = config.settings.model
    keys = {key: getattr(main, key) for key in _FOR_ANY_ADDRESS} if main else {}
    values = (config.environ.get(variable, "").strip() for variable in key_variables(name, url))
    if api_key := next(filter(None, values), None):
        config.secrets.learn(f"--model {name}", [api_key])
        keys["api_key"] = SecretStr(api_key)
    return Endpoint(name=name, base_url=url).model_copy(update=keys)


def _from_file(config: Config, file: Path) -> Endpoint:
    if not file.expanduser().exists():
        raise StartupError(f"--model: {file}: no such file.")
    other = load_config(file, config.environ)
    if not other.settings.model:
        raise StartupError(f"--model: {file} has no [model] table.")
    config.secrets.rotate(other.secrets)
    return other.settings.model
