"""Recognises credential files, by their name or by how they begin."""

import os
import re
from collections.abc import Iterator, Mapping
from contextlib import suppress
from pathlib import Path

from runtime.tools import disk
from runtime.tools.contract import Workspace

_NAME = re.compile(
    r"""(?: \.env (?:[._-][^/]*)? | [^/]+\.env | \.envrc | \.secrets
    | \.?credentials (?:\.(?:json|ya?ml|toml|ini|csv|xml|db|txt|tfrc\.json))?
    | [^/]+[._-]credentials\.(?:json|ya?ml|csv) | (?:client_secret|service[_-]?account)[^/]*\.json
    | secrets?\.(?:json|toml|ini|properties) | secrets\.ya?ml
    | \.?(?:(?:access|admin|api|auth|db|root)[_-])?(?:token|password)(?:\.txt)? | [\w-]+\.token
    | kubeconfig (?:[._-][\w-]+)?? (?:\.ya?ml)? | [^/]+\.kubeconfig | k3s\.yaml | \.dockercfg | rclone\.conf
    | \.(?:netrc|pgpass|npmrc|pypirc|git-credentials|vault-token|my\.cnf|terraformrc|s3cfg|boto|htpasswd)
    | id_(?:rsa|dsa|ecdsa|ed25519)(?:_sk)? | ssh_host_\w+_key | [^/]*key\.pem
    | [^/]+\.(?:key|p12|pfx|jks|keystore|keytab|ppk|tfvars|tfvars\.json|tfstate)
    ) (?:\.(?:bak|backup|old|orig)|~)? \Z""",
    re.VERBOSE | re.IGNORECASE,
)
_IN_FOLDER = re.compile(
    r"""/(?: \.kube/config | kubernetes/[\w-]+\.conf | \.docker/config\.json | gh/hosts\.yml | etc/g?shadow-?
    | (?:run/secrets|\.gnupg|\.aws/(?:sso|cli)/cache)/.+ | proc/[^/]+/environ ) \Z""",
    re.VERBOSE,
)
_NOT_ONE = re.compile(r"[._-](?:example|sample|template|tpl|dist|md|py|go|rs|js|ts)\Z", re.IGNORECASE)
_CONTENT = re.compile(
    rb"\A\s*-----BEGIN [A-Z ]*PRIVATE KEY|^clusters:\r?\n- cluster:|\A\{\s*\"type\": ?\"service_account\"",
    re.MULTILINE,
)
_PATH_ARGUMENT = re.compile(r"path|file|uri|source|src|target|dest", re.IGNORECASE)


def has_credential_name(path: str | Path) -> bool:
    name = str(path).rpartition("/")[2][-255:]
    return bool(_NAME.match(name) or _IN_FOLDER.search(f"/{path}")) and not _NOT_ONE.search(name)


def is_credential_file(workspace: Workspace, path: Path) -> bool:
    """`path` may be a link. Both its own name and the name that it leads to count."""
    real = Path(os.path.realpath(path))
    if os.path.isdir(real):  # A virtual environment is often called .env.
        return False
    if has_credential_name(path) or has_credential_name(real) or real in workspace.hidden:
        return True
    return begins_like_credentials(read_start(workspace, real, 2048))


def begins_like_credentials(content: bytes) -> bool:
    return bool(_CONTENT.search(content[:2048]))


def read_start(workspace: Workspace, path: Path, count: int) -> bytes:
    """Return nothing if the file cannot be read. Opening the bot's database would drop SQLite's locks."""
    if (real := Path(os.path.realpath(path))) not in workspace.hidden:
        with suppress(OSError), disk.reading(workspace, real) as file:
            return file.read(count)
    return b""


def named_in(args: Mapping[str, object]) -> tuple[str, ...]:
    """Return the credential files in the arguments of a tool that may run anywhere, such as an MCP tool."""
    return tuple(dict.fromkeys(filter(has_credential_name, _paths_in(args, False))))


def _paths_in(value: object, is_path: bool) -> Iterator[str]:
    if isinstance(value, Mapping):
        for key, item in value.items():
            yield from _paths_in(item, bool(_PATH_ARGUMENT.search(str(key))))
    elif isinstance(value, list):
        for item in value:
            yield from _paths_in(item, is_path)
    elif isinstance(value, str) and len(value) < 4096 and (is_path or re.fullmatch(r"[.~/]\S+", value)):
        yield value
