"""Makes names that every provider accepts. Each depends only on the original name, so it is stable."""

import hashlib
import re

_LONGEST = 64
_LONGEST_SERVER = 48


def _fit(name: str, room: int) -> str:
    plain = re.sub(r"[^A-Za-z0-9_-]", "_", name)
    return name if name == plain and 0 < len(name) <= room else _marked(plain, name, room)


def _marked(plain: str, name: str, room: int) -> str:
    return f"{plain[: room - 9]}_{hashlib.sha256(name.encode(errors='surrogatepass')).hexdigest()[:8]}"


def prefix(server: str) -> str:
    """Return the start of a server's tool names. Its only `__` is at the end, so no two servers share one."""
    plain = re.sub(r"[^A-Za-z0-9-]+", "_", server).rstrip("_")
    if server == plain and 0 < len(server) <= _LONGEST_SERVER:
        return f"{server}__"
    return f"{_marked(plain[:24].rstrip('_'), server, _LONGEST_SERVER)}__"


def tool_name(server: str, tool: str) -> str:
    start = prefix(server)
    return start + _fit(tool, _LONGEST - len(start))


def argument_name(name: str) -> str:
    """Return a safe name for an argument. Anthropic refuses a whole request for a key such as `$filter`."""
    return name if re.fullmatch(r"[A-Za-z0-9_.-]{1,64}", name) else _fit(name, _LONGEST)
