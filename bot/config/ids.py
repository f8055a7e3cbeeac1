"""Turns ids and names, as people type them, into the one form that hosts report."""

import re
from functools import partial

from bot.config.raw_config import Draft, quoted, suggest
from bot.config.tables import PLATFORMS
from runtime.util.text import ROLES

_ACCOUNTS = {name: table.account_shape for name, table in PLATFORMS.items()}
_ACCOUNTS |= {"terminal": r"[\w.-]+", "ide": r"[\w.-]+"}
_CHANNELS = {name: table.channel_shape for name, table in PLATFORMS.items()}
_CHANNELS |= {"terminal": "local", "ide": "local", "web": ".+"}
_ACCOUNT_FORM = 'write "slack:U0123ABC" or "telegram:123456", as !whoami shows it'
_CHANNEL_FORM = 'write "slack:C0123ABC", "telegram:-100123" or "terminal:local", with the id and not the name'
_NAME = re.compile(r"(?![0-9-]+$)\w[\w.-]*( [\w.-]+)*")

_POLICIES = ("policy", "policy.rules.#", "channels.*", "channels.*.rules.#")
_APPROVERS = [f"{table}.approvers.#" for table in _POLICIES]
_ROUTES = [*(f"{table}.route" for table in _POLICIES), "audit.head_channel", "hooks.*.channel"]
_ESCALATIONS = [f"{table}.escalate.#.to" for table in _POLICIES]
_OFFERS = ["actions.*.channels.#", "mcp.*.channels.#", "agents.*.channels.#"]
# These are the lists of people, each with what it accepts besides people, groups and accounts.
_LISTS = [
    (["access.admins.#"], ()),
    (["access.members.#"], ("slack:*",)),
    (["channels.*.members.#"], ("slack:*", "*")),
    (_APPROVERS, ("slack:*", *ROLES)),
    ([f"{table}.notify.#" for table in _POLICIES], ("admins",)),
]
_MISPLACED = {
    "*": "works only in a channel's members; list people, groups or ids here",
    **{f"{name}:*": table.no_wildcard for name, table in PLATFORMS.items() if table.no_wildcard},
    **dict.fromkeys(ROLES, "works only in approvers; list people, groups or ids here"),
}


def normalise_ids(draft: Draft) -> None:
    for key, value in draft.find(*(f"{table}.escalate" for table in _POLICIES)):
        if isinstance(value, dict):  # A single step needs no list around it.
            draft.put(key, [value])
    lists = (each for patterns, _ in _LISTS for each in patterns)
    for key, value in draft.find("people.*.ids.#", *_ROUTES, *_ESCALATIONS, *_OFFERS, *lists):
        if type(value) is int:  # A bare number then gets the same advice with or without quotes.
            draft.put(key, str(value))
    _check_people(draft)
    _check_emails(draft)
    for key, _ in draft.find("groups.*"):
        if not _NAME.fullmatch(str(key[-1])):
            draft.fault(key, "give this group a plain name, such as [groups.oncall]")
    people = _people(draft)
    groups = [f"group:{group}" for _, group in draft.find("people.*.groups.#")]
    groups += [f"group:{key[-1]}" for key, _ in draft.find("groups.*")]
    for patterns, extras in _LISTS:
        draft.rewrite(patterns, partial(_who, names=people + groups, extras=extras))
    draft.rewrite(_ROUTES, _route)
    draft.rewrite(_ESCALATIONS, partial(_escalation, names=people + groups))
    draft.rewrite(_OFFERS, partial(_channel, people=people))


def _people(draft: Draft) -> list[str]:
    return [str(key[-1]) for key, _ in draft.find("people.*")]


def _channel(text: str, people: list[str]) -> str:
    host, _, name = (channel := channel_id(text)).partition(":")
    if host == "web" and name not in people:
        fix = suggest(name, people, 'write "web:" and a name from there')
        raise ValueError(f"{quoted(name)} is not under [people]; {fix}")
    return channel


def _route(text: str) -> str:
    if (channel := channel_id(text)).startswith("web:"):
        fix = "name a chat platform's channel: approvers see their approvals in the console anyway"
        raise ValueError(f"the bot cannot start a conversation in {quoted(channel)}; {fix}")
    if channel.startswith("ide:"):
        raise ValueError(f"the bot cannot start a conversation in {quoted(channel)}; name a chat channel")
    return channel


def _escalation(text: str, names: list[str]) -> str:
    to = _tidy(text)
    is_person = ":" not in to or to.startswith("group:") or re.match(r"(?i)slack:[UW]\w*\d|slack:\*", to)
    is_bare_channel = ":" not in to and to not in names and re.fullmatch(r"-\d+|[CDG][A-Z0-9]+|#.*", to)
    return _who(text, names, ("admins",)) if is_person and not is_bare_channel else _route(text)


def _listed_account(text: str) -> str:
    if _tidy(text).startswith("web:"):
        raise ValueError("each person has their web account without listing it; remove it")
    return account_id(text)


def channel_ids(draft: Draft) -> dict[str, str]:
    """Map each channel table's name, as written, to its id."""
    written: dict[str, str] = {}
    for key, _ in draft.find("channels.*"):
        name = str(key[-1])
        try:
            first = written.setdefault(_channel(name, _people(draft)), name)
        except ValueError as error:
            draft.fault(key, str(error))
            continue
        if first != name:
            draft.fault(key, f"this is the same channel as {quoted(first)}; merge the two tables")
    return {name: channel for channel, name in written.items()}


def _check_people(draft: Draft) -> None:
    for key, _ in draft.find("people.*"):
        name = str(key[-1])
        if name.lower() in ROLES:
            draft.fault(
                key, f"{quoted(name)} has its own meaning in approvers; give this person another name"
            )
        elif not _NAME.fullmatch(name):
            draft.fault(
                key, "give this person a plain name, such as [people.ana], and list the accounts in ids"
            )
    draft.rewrite(["people.*.groups.#"], _group)
    draft.rewrite(["people.*.ids.#"], _listed_account)
    owners: dict[str, str | int] = {}
    for key, account in draft.find("people.*.ids.#"):
        if isinstance(account, str) and owners.setdefault(account, key[1]) != key[1]:
            draft.fault(key, f"{account} also belongs to {owners[account]}; an account is one person's only")


def _check_emails(draft: Draft) -> None:
    draft.rewrite(["people.*.email"], _email)
    owners: dict[str, str | int] = {}
    for key, email in draft.find("people.*.email"):
        if isinstance(email, str) and (owner := owners.setdefault(email.casefold(), key[1])) != key[1]:
            draft.fault(key, f"{email} also belongs to {owner}; an email is one person's only")


def _email(text: str) -> str:
    if not re.fullmatch(r"[^\s@<>:,;]+@[^\s@<>:,;]+", text.strip()):
        raise ValueError('write one address and nothing else, such as "ana@example.com"')
    return text.strip()


def _group(text: str) -> str:
    if not _NAME.fullmatch(text.strip()):
        raise ValueError(f'{quoted(text)} is not a group\'s name; write a plain one, such as "sre"')
    return text.strip()


def _tidy(text: str) -> str:
    kind, colon, rest = text.partition(":")
    return f"{kind.strip().lower()}:{rest.strip()}" if colon else text.strip()


def _who(text: str, names: list[str], extras: tuple[str, ...]) -> str:
    who = _tidy(text)
    # A web account stands for its person, as any linked account does.
    if who.startswith("web:") and _NAME.fullmatch(who[4:]):
        who, extras = who[4:], ()
    if who in extras or who in names:
        return who
    if who in _MISPLACED:
        raise ValueError(f"{quoted(who)} {_MISPLACED[who]}")
    if who.startswith("group:"):
        fix = suggest(who, names, f"add it to someone's groups under [people], or add [groups.{who[6:]}]")
        raise ValueError(f"nobody is in {quoted(who)}; {fix}")
    if not _NAME.fullmatch(who):
        return account_id(text)
    meant = f"group:{who}" if f"group:{who}" in names else who
    fix = suggest(meant, [*names, *extras], f"add them there, or {_ACCOUNT_FORM}")
    raise ValueError(f"{quoted(who)} is not under [people]; {fix}")


def account_id(text: str) -> str:
    return _id(text, _ACCOUNTS, "an account id", _ACCOUNT_FORM)


def channel_id(text: str) -> str:
    return _id(text, _CHANNELS, "a channel id", _CHANNEL_FORM)


def _id(text: str, shapes: dict[str, str], what: str, form: str) -> str:
    host, colon, rest = _tidy(text).partition(":")
    # Without a digit, "slack:general" is a name, although in capitals it would have an id's shape.
    if host == "slack" and re.search("[0-9]", rest) and rest.isascii():
        rest = rest.upper()
    if host in shapes and re.fullmatch(shapes[host], rest):
        return f"{host}:{rest}"
    if not colon:
        guesses = [name for name in ("slack", "telegram") if re.fullmatch(shapes[name], host)]
        form = f'write "{guesses[0]}:{host}"' if guesses else form
    elif host not in shapes:
        form = suggest(host, shapes, form)
    raise ValueError(f"{quoted(text)} is not {what}; {form}")
