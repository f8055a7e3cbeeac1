"""Checks the [http] table: people's tokens, and the address at which browsers reach the bot."""

from urllib.parse import urlsplit

from bot.config.raw_config import Draft, Key, dotted, quoted, suggest
from bot.config.transports import is_loopback
from bot.config.values import clean_web_url


def check_web(draft: Draft) -> None:
    draft.rewrite(["http.public_url"], _public_url)
    people = [str(key[-1]) for key, _ in draft.find("people.*")]
    owners: dict[str, Key] = {
        token: key for key, token in draft.find("hooks.*.token", "hooks.*.secret") if isinstance(token, str)
    }
    for key, token in draft.find("http.tokens.*"):
        if (name := str(key[-1])) not in people:
            fix = suggest(name, people, f"add [{dotted(('people', name))}], which needs no ids")
            draft.fault(key, f"{quoted(name)} is not under [people]; {fix}")
        elif isinstance(token, str) and not draft.is_faulty(key) and owners.setdefault(token, key) != key:
            fix = "make another with `openssl rand -hex 24`"
            draft.fault(key, f"it is the same token as {dotted(owners[token])}; {fix}")


def _public_url(text: str) -> str:
    url = urlsplit(clean_web_url(text))
    example = 'write it like "https://sayso.example.com"'
    if url.scheme != "https" and not is_loopback(url.hostname or ""):
        raise ValueError(f"sign-in links and cookies need https, except on loopback; {example}")
    if url.path.strip("/") or url.query or url.fragment or "@" in url.netloc:
        raise ValueError(f"it takes only a host and a port, with no path; {example}")
    return f"{url.scheme}://{url.netloc}"
