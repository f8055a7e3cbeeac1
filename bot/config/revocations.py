"""Finds the rights that a refused config file takes away.

A file can be refused for any fault, but someone whom it removes must not stay in until that is corrected.
So the people and tokens are read from any file that is valid TOML, and a faulty entry counts as absent.
Nothing here gives anyone a new right.
"""

import os
from collections.abc import Iterator
from dataclasses import dataclass
from typing import TypeVar

from pydantic import SecretStr

from bot.config import BotSettings, Config
from bot.config.groups import SOURCES, clean_sources
from bot.config.ids import channel_ids, normalise_ids
from bot.config.raw_config import Draft, Key, children
from bot.config.sources import gather
from hosts.web.host import signed_in
from runtime.access import HOOK, Access
from runtime.protocol import Sender, StartupError
from runtime.settings import AccessSettings, ApprovalKeys, ChannelSettings, Person, PolicySettings, Settings
from runtime.util.text import ROLES

K = TypeVar("K", bound=ApprovalKeys)
P = TypeVar("P", bound=PolicySettings)


@dataclass(frozen=True)
class Revocation:
    settings: BotSettings  # These are the old settings, less the approvers, tokens and hooks that are gone.
    access: Access
    lost_rights: list[str]


def revocation(old: Config) -> Revocation | None:
    """Compare the file as it is now with the config in force. Returns None if it is not valid TOML."""
    try:
        try:
            draft = gather(old.file, os.environ)
        except StartupError:  # The fault may be in the .env, and then its old variables serve.
            draft = gather(old.file, old.environ, with_env_file=False)
    except StartupError:
        return None
    clean_sources(draft)
    normalise_ids(draft)
    file = _RefusedFile(draft, old.settings)
    settings = file.narrowed_settings()
    access = Access(settings, limit=file.access)
    return Revocation(settings, access, _who_lost(old.settings, settings, access))


class _RefusedFile:
    def __init__(self, draft: Draft, old: BotSettings) -> None:
        self._draft, self._old = draft, old
        self._channels = {channel: ("channels", name) for name, channel in channel_ids(draft).items()}
        # A chat that has a new id shares its old id's table, until the file names the new id.
        by_table = {
            id(table): self._channels[name] for name, table in old.channels.items() if name in self._channels
        }
        for name, table in old.channels.items():
            if id(table) in by_table:
                self._channels.setdefault(name, by_table[id(table)])
        people = {
            str(key[-1]): Person(
                ids=self._names(*key, "ids") or [],
                groups=self._names(*key, "groups") or [],
                email=next(iter(self._names(*key, "email") or ()), None),
            )
            for key, _ in draft.find("people.*")
        }
        # A group's list counts only while the file still names the source that it comes from.
        groups = {
            name: group
            for name, group in old.groups.items()
            if all(self._value("groups", name, source) == getattr(group, source) for source in SOURCES)
        }
        access = AccessSettings(
            admins=self._names("access", "admins") or [], members=self._names("access", "members") or []
        )
        channels = {
            channel: ChannelSettings(members=self._names(*key, "members"))
            for channel, key in self._channels.items()
        }
        self.access = Access(Settings(people=people, groups=groups, access=access, channels=channels))

    def narrowed_settings(self) -> BotSettings:
        old, shared = self._old, ("policy",)
        changes: dict[str, object] = {
            "policy": self._policy(old.policy, shared),
            "channels": {
                channel: self._policy(
                    self._with_approvers(table), self._channels.get(channel, ("channels", ""))
                )
                for channel, table in old.channels.items()
            },
            "hooks": {
                name: hook
                for name, hook in old.hooks.items()
                if self._has(hook.token, "hooks", name, "token")
                or self._has(hook.secret, "hooks", name, "secret")
            },
        }
        if old.http:
            kept = {
                who: each for who, each in old.http.tokens.items() if self._has(each, "http", "tokens", who)
            }
            changes["http"] = old.http.model_copy(update={"tokens": kept})
        return old.model_copy(update=changes)

    def _with_approvers(self, channel: ChannelSettings) -> ChannelSettings:
        """Write out the inherited approvers, because the file may now give the channel fewer of its own."""
        inherited = {"approvers": self._old.policy.approvers} if channel.approvers is None else {}
        return channel.model_copy(update=inherited)

    def _policy(self, table: P, key: Key) -> P:
        own = self._names(*key, "approvers")
        approvers = (self._names("policy", "approvers") if own is None else own) or []
        written = self._value(*key, "rules")
        rule_approvers = {
            (str(rule.get("tool")), str(rule.get("match"))): self._names(*key, "rules", number, "approvers")
            for number, rule in enumerate(written if isinstance(written, list) else ())
            if isinstance(rule, dict)
        }
        rules = []
        for rule in table.rules:
            names = rule_approvers.get((rule.tool, str(rule.match)), rule.approvers)
            rules.append(self._approvers(rule, approvers if names is None else names))
        return self._approvers(table, approvers).model_copy(update={"rules": rules})

    def _approvers(self, table: K, newer: list[str]) -> K:
        """Keep the approvers that both lists cover, even where one names a person and the other a group."""
        if table.approvers is None:
            return table
        kept = [name for name in table.approvers if name in newer or name in ROLES]
        before = Access(self._old)
        for name in self._old.people:
            person = signed_in(name, name)
            in_both = before.among(person, table.approvers) and self.access.among(person, newer)
            if in_both and not self.access.among(person, kept):
                kept.append(name)
        return table.model_copy(update={"approvers": kept})

    def _has(self, token: SecretStr | None, *key: str) -> bool:
        return token is not None and str(self._value(*key)).strip() == token.get_secret_value()

    def _names(self, *key: str | int) -> list[str] | None:
        """Return the valid names at this key, or None if it is not set."""
        if (value := self._value(*key)) is None:
            return None
        names = enumerate(value if isinstance(value, list) else [value])
        return [name for at, name in names if isinstance(name, str) and not self._draft.is_faulty((*key, at))]

    def _value(self, *key: str | int) -> object:
        value: object = self._draft.data
        for part in key:
            value = dict(children(value)).get(part)
        return value


def _who_lost(old: BotSettings, narrowed: BotSettings, access: Access) -> list[str]:
    before = Access(old)
    senders = [signed_in(name, name) for name in old.people]
    senders += [Sender(account, "") for account in before.named_accounts()]
    names = {
        before.person(sender)
        for sender in senders
        if set(_rights(old, before, sender)) - set(_rights(narrowed, access, sender))
    }
    return sorted(names | {HOOK + name for name in old.hooks.keys() - narrowed.hooks.keys()})


def _rights(settings: BotSettings, access: Access, sender: Sender) -> Iterator[tuple[object, ...]]:
    if access.is_admin(sender):
        yield ("admin",)
    if settings.http and sender.person in settings.http.tokens:
        yield ("token",)
    for channel, table in {"": settings.policy, **settings.channels}.items():
        if access.admits(sender, channel, present=False):
            yield "member", channel
        for number, keys in enumerate((table, *table.rules)):
            if access.among(sender, keys.approvers or ()):
                yield "approver", channel, number
