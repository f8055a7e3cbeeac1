"""Collects the secrets, and cleans tokens, URLs, model names and paths or says which form to use."""

import os
import re
import zoneinfo
from functools import partial
from pathlib import Path
from urllib.parse import unquote, urlsplit

from bot.config.models import (
    ENDPOINTS,
    KEY_VARIABLES,
    MODEL_HEADERS,
    clean_model_name,
    model_secrets,
)
from bot.config.postgres_url import SCHEME, clean_postgres_url
from bot.config.raw_config import Draft, Key, dotted, quoted, suggest
from bot.config.sources import TOKEN_VARIABLES
from bot.config.tables import PLATFORM_SECRETS, platform_keys
from runtime.mcp.sign_ins import KEY_VARIABLE
from runtime.settings import Storage, WorkspaceSettings
from runtime.store.location import SQLITE
from runtime.tools.actions.params import looks_secret

# Teams pass AWS and Google keys on to commands, so those are the bot's own only while a model uses them.
_MODEL_VARIABLES = tuple(name for name in KEY_VARIABLES if name != "GOOGLE_API_KEY")
SECRET_VARIABLES = (*TOKEN_VARIABLES.values(), *_MODEL_VARIABLES, "PGPASSWORD", KEY_VARIABLE)
_OWN_TOKENS = ("hooks.*.token", "http.tokens.*")  # The operator makes these up.
TOKENS = [*map(dotted, PLATFORM_SECRETS), *(f"{endpoint}.api_key" for endpoint in ENDPOINTS), *_OWN_TOKENS]
TOKENS += ["mcp.*.oauth.client_secret", "groups.*.token", "hooks.*.secret"]
OTLP_HEADERS = ("OTEL_EXPORTER_OTLP_TRACES_HEADERS", "OTEL_EXPORTER_OTLP_HEADERS")
OWN_ENV = ("actions.*.env.*", "mcp.*.env.*", "agents.*.env.*", "groups.*.env.*")

_ARGV = (
    "actions.*.command.#",
    "actions.*.preview.#",
    "actions.*.verify.#",
    "mcp.*.command.#",
    "agents.*.command.#",
    "groups.*.command.#",
)
# Masking these would mangle ordinary output.
_PUBLIC_VARIABLES = {"HOME", "PATH", "PWD", "USER", "LOGNAME", "LANG", "TZ", "TMPDIR"}
_PUBLIC_HEADERS = {"accept", "content-type", "user-agent"}
_WEB_URLS = [
    *platform_keys("web_url"),
    "mcp.*.url",
    "mcp.*.oauth.issuer",
    "groups.*.api_url",
    *(f"{endpoint}.base_url" for endpoint in ENDPOINTS),
]
_PATHS = [
    f"{table}.{key}"
    for table in ("workspace", "channels.*.workspace")
    for key in ("path", "read.#", "write.#")
]


def collect_secrets(draft: Draft) -> None:
    """Name each secret for its key or variable, so that a stored reference to it survives a restart."""
    tokens = {dotted(key): value for key, value in draft.find(*TOKENS) if not draft.is_faulty(key)}
    tokens = {name: draft.environ.get(name) for name in (*SECRET_VARIABLES, *OTLP_HEADERS)} | tokens
    draft.secrets |= {name: value.strip() for name, value in tokens.items() if isinstance(value, str)}
    draft.secrets |= model_secrets(draft)
    urls = {dotted(key): value for key, value in draft.find("storage.url", *_WEB_URLS, *OWN_ENV)}
    for name, url in {"DATABASE_URL": draft.environ.get("DATABASE_URL"), **urls}.items():
        if isinstance(url, str):
            draft.secrets |= _passwords(name, url.strip())
    _collect_tool_secrets(draft)
    # Undecodable bytes in a variable can neither be sent anywhere nor be encoded for masking.
    draft.secrets = {name: value.encode(errors="replace").decode() for name, value in draft.secrets.items()}


def _passwords(name: str, url: str) -> dict[str, str]:
    written = [*re.findall(r"://[^/:]*:(.+)@", url), *re.findall(r"[?&](?:ssl)?password=([^&]+)", url)]
    # A short password is not masked. Masking its whole URL still keeps that URL from commands.
    found = {f"{name}/whole": url} if written and name in ("DATABASE_URL", "storage.url") else {}
    for number, password in enumerate(written):
        end = number or ""
        found |= {f"{name}/password{end}": unquote(password), f"{name}/written{end}": password}
    return found


def _collect_tool_secrets(draft: Draft) -> None:
    def variables(key: Key) -> dict[str, str]:
        names = (name for name in draft.references.get(key, ()) if name not in _PUBLIC_VARIABLES)
        return {name: draft.environ[name].strip() for name in names}

    for key, value in draft.find(*OWN_ENV, "mcp.*.headers.*"):
        name, header = str(key[-1]), key[2] == "headers"
        secret = name.lower() not in _PUBLIC_HEADERS if header else looks_secret(name)
        if isinstance(value, str) and not draft.is_faulty(key) and (secret or variables(key)):
            draft.secrets |= variables(key) | {dotted(key): value.strip()}
            if found := re.fullmatch(r"(?i)(?:bearer|basic|token) +(\S+)", value.strip()):
                draft.secrets[f"{dotted(key)}/token"] = found[1]
    before = ""
    for key, word in draft.find(*_ARGV, "mcp.*.url"):
        for name, value in variables(key).items():
            # Find what introduces it: `--token X`, `--token=X`, `?key=X`, `Bearer X` or `user:X@host`.
            lead, _, rest = str(word).partition(value)
            label = re.split(r"[?&/]", lead)[-1] if lead else before
            if looks_secret(name) or looks_secret(label) or (lead.endswith(":") and rest.startswith("@")):
                draft.secrets[name] = value
            elif found := re.search(r"://[^/:]*:(.+)@", value):
                draft.secrets[f"{name}/password"] = found[1]
        before = word if isinstance(word, str) and word.startswith("-") else ""


def clean_values(draft: Draft, home: Path) -> None:
    # These two defaults are relative paths, so they are resolved like written ones.
    for table, key, default in (
        ("workspace", "path", WorkspaceSettings().path),
        ("storage", "url", Storage().url),
    ):
        if isinstance(draft.data.setdefault(table, {}), dict):
            draft.data[table].setdefault(key, str(default))
    for place, token in draft.find(*_OWN_TOKENS):
        if isinstance(token, str) and not token.strip():
            draft.fault(place, "it is empty; make one with `openssl rand -hex 24`, and give it to the sender")
    draft.rewrite(TOKENS, clean_token)
    draft.rewrite([*_ARGV, *OWN_ENV], _argument)
    draft.rewrite(["mcp.*.headers.*"], _header)
    draft.rewrite(["schedules.timezone"], _timezone)
    draft.rewrite(_WEB_URLS, clean_web_url)
    draft.rewrite([f"{endpoint}.name" for endpoint in ENDPOINTS], clean_model_name)
    draft.rewrite(MODEL_HEADERS, _header)
    draft.rewrite([f"{endpoint}.credentials" for endpoint in ENDPOINTS], partial(_path, home))
    draft.rewrite([*_PATHS, "skills.paths.#", "channels.*.skills.#"], partial(_path, home))
    draft.rewrite(["storage.url"], partial(_database_url, home, draft.environ.get("PGPASSWORD", "")))


def clean_token(text: str) -> str:
    text = text.strip()
    if not text:
        raise ValueError("it is empty; paste the token, or remove the key")
    if re.fullmatch(r"\$[A-Z_][A-Z0-9_]*", text):
        raise ValueError("write a variable with braces, as ${NAME}")
    if not re.fullmatch(r"[!-~]+", text) or text[0] in "\"'":
        raise ValueError("it holds a space, a quote or a character that no token has; copy it again")
    return text


def _argument(text: str) -> str:
    if "\0" in text:
        raise ValueError("it holds a NUL, which no program can be given; remove it")
    return text


def _header(text: str) -> str:
    if not re.fullmatch(r"[ -~]+", text.strip()):
        raise ValueError("write a header's value as one line of plain ASCII")
    return text.strip()


def _timezone(text: str) -> str:
    zones = {zone.lower(): zone for zone in zoneinfo.available_timezones() | {"UTC"}}
    if zone := zones.get(text.strip().lower()):
        return zone
    fix = suggest(text, zones.values(), 'write a name such as "Europe/Berlin" or "UTC"')
    raise ValueError(f"{quoted(text)} is not a time zone; {fix}")


def clean_web_url(text: str) -> str:
    text = text.strip()
    try:
        url = urlsplit(text)
        good = url.scheme in ("http", "https") and url.hostname and url.port != 0
    except ValueError:
        good = False
    if not good or " " in text or not text.isprintable():
        raise ValueError('write a whole URL, such as "https://example.com/api" or "http://127.0.0.1:8080/v1"')
    return text


def _path(home: Path, text: str) -> Path:
    if not text.strip() or not text.isprintable():
        raise ValueError('write a path, such as "workspace" or "/srv/docs"')
    expanded = os.path.expanduser(text.strip())
    if expanded.startswith("~"):
        raise ValueError(f"{quoted(text)} starts at a home folder that does not exist; write the full path")
    return Path(os.path.normpath(home / expanded))


def _database_url(home: Path, password: str, text: str) -> str:
    if SCHEME.match(text.strip()):
        # The password goes in the URL, because libpq would not see a PGPASSWORD in the .env.
        return clean_postgres_url(text, password)
    found = re.fullmatch(rf"{SQLITE}(?!:memory:|file:)([^?]*[^?/])", text.strip(), re.IGNORECASE)
    if not found:
        raise ValueError(
            'under [storage], set url = "sqlite:///sayso.db", "sqlite:////full/path/sayso.db" '
            'or "postgresql://user:password@host/database"'
        )
    return f"{SQLITE}{_path(home, found[1])}"
