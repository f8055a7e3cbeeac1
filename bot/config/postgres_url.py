"""Rewrites a PostgreSQL URL, as people paste it, so that libpq can read it in only one way.

libpq quotes what it cannot parse, and takes the tail of a password with a raw `@` for the host. Either would
show the password, so no message here quotes any of the URL.
"""

import re
from urllib.parse import quote, unquote

SCHEME = re.compile(r"postgres(?:ql)?(?:\+\w+)?://", re.IGNORECASE)

_HOST = r"(?:\[[0-9A-Fa-f:.]+(?:%25[\w.-]+)?\]|[\w.%-]*)(?::[0-9]{0,5})?"
_PLACE = re.compile(rf"(?P<hosts>{_HOST}(?:,{_HOST})*)(?:/(?P<name>[^?]*))?(?:\?(?P<query>.*))?")
_USUAL_KEY = re.compile(r"host|port|user|dbname|options|ssl[a-z]*|[a-z]+(_[a-z]+)+")
_ESCAPES = "write @ as %40, / as %2F, ? as %3F, & as %26 and % as %25"


def clean_postgres_url(text: str, password: str = "") -> str:
    """`password` is used if the URL has none. Raises `ValueError`."""
    text = text.strip()
    if not (scheme := SCHEME.match(text)):
        raise ValueError('write a URL such as "postgresql://user:password@host/database"')
    if not text.isprintable():
        raise ValueError("it holds a line break or an invisible character; copy it again")
    login, _, rest = text[scheme.end() :].rpartition("@")
    user, _, written = login.partition(":")
    if re.search("[/?]", user) or _could_end_early(login):
        raise ValueError(f"it is unclear which @ comes before the host; in a password or name, {_ESCAPES}")
    if not (place := _PLACE.fullmatch(rest)):
        form = "write user:password@host:5432/database, with an IPv6 address in [brackets]"
        raise ValueError(f"its host or port cannot be read; {form}")
    options = _options(place["query"] or "")
    _check_hosts(f"{_decoded(place['hosts'])},{options.get('host', '')}")
    password = options.pop("password", "") or _decoded(written) or password
    login = _encoded(_decoded(user)) + (f":{_encoded(password)}" if password else "")
    query = "&".join(f"{key}={_encoded(value)}" for key, value in options.items())
    name = _encoded(_decoded(place["name"] or ""))
    return f"postgresql://{login and f'{login}@'}{place['hosts']}/{name}{query and f'?{query}'}"


def _could_end_early(login: str) -> bool:
    """Return whether the last @ could just as well be in the database's name or in an option."""
    places = map(_PLACE.fullmatch, login.split("@"))
    return any(place and (place["name"] or "=" in (place["query"] or "")) for place in places)


def _options(query: str) -> dict[str, str]:
    found: dict[str, str] = {}
    for pair in filter(None, query.split("&")):
        key, equals, value = pair.partition("=")
        # After a password, an odd name is more likely the rest of it.
        odd = any(name.endswith("password") for name in found) and not _USUAL_KEY.fullmatch(key)
        if odd or not equals or not re.fullmatch(r"\w+", key, re.ASCII):
            raise ValueError(f"what follows its ? is not name=value&name=value; in a value, {_ESCAPES}")
        found[key] = _decoded(value)
    return found


def _check_hosts(hosts: str) -> None:
    try:
        for host in hosts.split(","):
            if not host.startswith(("/", "@")):  # The others are sockets.
                host.encode("idna")
    except UnicodeError:
        raise ValueError("a part of its host's name is empty or too long; check the dots") from None


def _decoded(part: str) -> str:
    escapes = len(re.findall("%[0-9A-Fa-f]{2}", part))
    text = unquote(part)
    if 0 < escapes < part.count("%") or "\0" in text or "\ufffd" in text:
        raise ValueError("it is unclear whether a % in it starts an escape; write a plain % as %25")
    return text


def _encoded(part: str) -> str:
    return quote(part, safe="", errors="surrogateescape")
