"""Checks the model tables, and finds each model's key and other secrets."""

import re
from collections.abc import Iterator, Mapping
from pathlib import Path

from bot.config.raw_config import Draft, dotted, quoted, suggest
from runtime.model.catalog import PROVIDERS, is_own_address, split_name
from runtime.settings import Endpoint, Settings
from runtime.tools.actions.params import looks_secret

_TABLES = ("model", "channels.*.model")
_FALLBACKS = tuple(f"{table}.fallbacks.#" for table in _TABLES)
ENDPOINTS = (*_TABLES, *_FALLBACKS)
MODEL_HEADERS = tuple(f"{endpoint}.settings.extra_headers.*" for endpoint in ENDPOINTS)

KEY_VARIABLES = tuple(name for facts in PROVIDERS.values() for name in facts.key_variables)
AWS_SECRETS = ("AWS_SECRET_ACCESS_KEY", "AWS_SESSION_TOKEN")
# Only some providers take these keys. Each is listed with the prefixes of those providers.
CLOUD_KEYS = {"region": ("bedrock", "vertex"), "project": ("vertex",), "credentials": ("vertex",)}


def clean_model_name(text: str) -> str:
    prefix, model = split_name(text)
    if prefix in PROVIDERS and model:
        return f"{prefix}:{model}"
    if prefix in PROVIDERS:
        fix = f'write the model too, such as "{prefix}:{PROVIDERS[prefix].example}"'
    else:
        fix = f"write PROVIDER:MODEL, where PROVIDER is one of {', '.join(PROVIDERS)}. "
        fix += 'For llama.cpp, vLLM and the like, use "openai:MODEL" with a base_url'
        if model and (alike := suggest(prefix, PROVIDERS, "")):
            fix = f"{alike} The providers are {', '.join(PROVIDERS)}"
    raise ValueError(f"{quoted(text)} is not a provider and a model; {fix}")


def key_variables(name: object, base_url: object) -> tuple[str, ...]:
    """Return the variables that may hold this endpoint's key. Only the provider's own address gets any."""
    prefix, _ = split_name(str(name))
    if prefix in PROVIDERS and isinstance(base_url, str | None) and is_own_address(prefix, base_url):
        return PROVIDERS[prefix].key_variables
    return ()


def model_secrets(draft: Draft) -> dict[str, str]:
    """Return the models' credentials other than `api_key`, by the name of their key or variable."""
    found: dict[str, str] = {}
    for key, value in draft.find(*MODEL_HEADERS):
        variables = {name: draft.environ[name].strip() for name in draft.references.get(key, ())}
        is_secret = variables or looks_secret(str(key[-1]))
        if isinstance(value, str) and is_secret and not draft.is_faulty(key):
            found |= variables | {dotted(key): value.strip()}
            if token := re.fullmatch(r"(?i)(?:bearer|basic|token) +(\S+)", value.strip()):
                found[f"{dotted(key)}/token"] = token[1]
    names = draft.find(*(f"{endpoint}.name" for endpoint in ENDPOINTS))
    if any(split_name(str(name))[0] == "bedrock" for _, name in names):
        found |= {name: draft.environ[name].strip() for name in AWS_SECRETS if name in draft.environ}
    return found


def check_models(draft: Draft) -> None:
    """This runs after validation has passed, so each endpoint is a table with a name."""
    for key, _ in draft.find(*(f"{fallback}.instructions" for fallback in _FALLBACKS)):
        draft.fault(key, f"a fallback uses the instructions under [{dotted(key[:-3])}]; move them there")
    for key, endpoint in draft.find(*ENDPOINTS):
        prefix, _ = split_name(endpoint["name"])
        for name, prefixes in CLOUD_KEYS.items():
            if name in endpoint and prefix in PROVIDERS and prefix not in prefixes:
                draft.fault((*key, name), f"only a {' or '.join(prefixes)} model takes this; remove it")
        if prefix == "azure" and "base_url" not in endpoint:
            fix = 'add the address of your resource, such as "https://RESOURCE.openai.azure.com/openai/v1"'
            draft.fault((*key, "base_url"), f"an Azure model needs it; {fix}")
        headers = endpoint.get("settings", {}).get("extra_headers", {})
        if not (isinstance(headers, dict) and all(isinstance(value, str) for value in headers.values())):
            fix = 'write a table of texts, such as { "X-Team" = "sre" }'
            draft.fault((*key, "settings", "extra_headers"), fix)


def all_endpoints(settings: Settings) -> Iterator[tuple[str, Endpoint]]:
    """Yield every main model and fallback, each with its place in the config."""
    for key, table in settings.model_tables().items():
        yield from table.endpoints(key).items()


def credential_files(endpoint: Endpoint, environ: Mapping[str, str]) -> list[Path]:
    """Return the key file that this endpoint signs in with, if it has one."""
    file = endpoint.credentials or environ.get("GOOGLE_APPLICATION_CREDENTIALS")
    return [Path(file).absolute()] if file and split_name(endpoint.name)[0] == "vertex" else []
