"""Maps accounts to people and groups, and decides who is a member or an admin."""

import re
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field

from runtime.protocol import Sender
from runtime.settings import Settings
from runtime.util.text import describe_account

HOOK = "hook:"  # Alerts run as accounts with this prefix. No host reports one, so none can vote.
_LISTABLE_ACCOUNT = re.compile(r"(?!hook:|web:|group:)[a-z]+:[\w@.=-]{1,100}")


def host_of(name: str) -> str:
    return name.partition(":")[0]


def is_account(name: str) -> bool:
    return ":" in name and host_of(name) != "group" and not name.endswith("*")


def names_people(to: str) -> bool:
    """Whether an escalation goes to people. Except on Slack, an account's id is also a channel's."""
    return ":" not in to or to.startswith(("group:", "slack:U", "slack:W"))


@dataclass(frozen=True)
class LookedUp:
    """What other services have said about people."""

    # These are the account ids, names and emails of each [groups] table whose list is recent enough.
    groups: Mapping[str, Sequence[str]] = field(default_factory=dict)
    deactivated: frozenset[str] = frozenset()  # The platforms have deactivated these accounts.


class Access:
    def __init__(
        self, settings: Settings, limit: "Access | None" = None, looked_up: LookedUp | None = None
    ) -> None:
        """`limit` comes from a newer file that was refused. Nobody has a right that it does not also give."""
        self._settings, self._limit, self.looked_up = settings, limit, looked_up or LookedUp()
        people, self._admins = settings.people, frozenset(settings.access.admins)
        self._people = {account: name for name, person in people.items() for account in person.ids}
        self._by_name_or_email = {name.casefold(): name for name in people}
        self._by_name_or_email |= {one.email.casefold(): name for name, one in people.items() if one.email}
        self._listed = {
            group: {person for entry in entries if (person := self.match(entry))}
            for group, entries in self.looked_up.groups.items()
            if group in settings.groups
        }

    def using(self, looked_up: LookedUp) -> "Access":
        return Access(self._settings, self._limit and self._limit.using(looked_up), looked_up)

    def match(self, entry: str) -> str | None:
        """Return the person whom one entry of a looked-up list means, in the form that `person` gives."""
        if _LISTABLE_ACCOUNT.fullmatch(entry):
            return self._people.get(entry, entry)
        return entry if entry in self._settings.people else self._by_name_or_email.get(entry.casefold())

    def person(self, sender: Sender) -> str:
        """Return the sender's name in [people], or else their account."""
        account = sender.person or sender.account
        return self._people.get(account, account)

    def accounts_of(self, person: str) -> list[str]:
        return self._settings.people[person].ids if person in self._settings.people else [person]

    def name(self, sender: Sender) -> str:
        """Return what to call the sender. Anyone can choose a display name, so [people] comes first."""
        chosen = sender.name.strip().casefold()
        if self.is_linked(sender):
            return sender.name if chosen == self.person(sender).casefold() else self.person(sender)
        if any(chosen == name.casefold() for name in self._settings.people):
            return f"{sender.name} ({sender.account})"
        return sender.name or describe_account(sender.account)

    def is_linked(self, sender: Sender) -> bool:
        return self.person(sender) in self._settings.people

    def is_deactivated(self, sender: Sender) -> bool:
        """Someone whom a platform has deactivated has left, so their accounts elsewhere count as gone too.

        The exception is someone who has another account on that same platform.
        """
        if not self.looked_up.deactivated:
            return False
        own, gone = set(self.accounts_of(self.person(sender))), self.looked_up.deactivated
        left = {host_of(account) for account in own & gone} - {host_of(account) for account in own - gone}
        return bool(left) or sender.account in gone

    def groups(self, sender: Sender) -> list[str]:
        person = self.person(sender)
        written = self._settings.people[person].groups if self.is_linked(sender) else []
        return list(dict.fromkeys([*written, *(name for name, its in self._listed.items() if person in its)]))

    def unknown_groups(self, entries: Collection[str]) -> list[str]:
        """Return the groups that these entries depend on, and that are empty because their lookups fail."""
        names = self._with_admins(entries)
        return [
            name for name in self._settings.groups if name not in self._listed and f"group:{name}" in names
        ]

    def among(self, sender: Sender, names: Collection[str]) -> bool:
        return self._named(sender, names) and (not self._limit or self._limit.among(sender, names))

    def _named(self, sender: Sender, names: Collection[str]) -> bool:
        own = {sender.account, self.person(sender), *(f"group:{group}" for group in self.groups(sender))}
        own.update(self.accounts_of(self.person(sender)))
        if sender.insider:
            own.add(f"{host_of(sender.person or sender.account)}:*")
        return not own.isdisjoint(names) and not self.is_deactivated(sender)

    def is_admin(self, sender: Sender) -> bool:
        named = self._named(sender, self._admins)
        return named and (not self._limit or self._limit.is_admin(sender))

    def knows(self, sender: Sender) -> bool:
        """Return whether the config names the sender as a member anywhere."""
        return any(self.admits(sender, channel, present=False) for channel in ("", *self._settings.channels))

    def named_accounts(self) -> list[str]:
        """Return every account that [people], [access], a channel's members or a looked-up group names."""
        settings = self._settings
        names = [*self._people, *settings.access.admins, *settings.access.members]
        names += [name for channel in settings.channels.values() for name in channel.members or ()]
        names += [person for listed in self._listed.values() for person in sorted(listed)]
        return list(dict.fromkeys(filter(is_account, names)))

    def accounts(self, entries: Collection[str]) -> list[str]:
        """Return the account ids that these entries name now, each once, with every account of a person.

        An entry is an account, a person, `group:NAME` or `admins`. Entries that stand for no fixed list,
        such as `requester`, `members` and `slack:*`, give nothing.
        """
        names = self._with_admins(entries)
        known = dict.fromkeys([*filter(is_account, names), *self.named_accounts()])
        return [account for account in known if self.among(Sender(account, ""), names)]

    def people(self, entries: Collection[str]) -> list[str]:
        """Return the people whom `accounts` finds, each once, in the form that `person` gives."""
        return list(dict.fromkeys(self._people.get(account, account) for account in self.accounts(entries)))

    def _with_admins(self, entries: Collection[str]) -> list[str]:
        return [*entries, *(self._settings.access.admins if "admins" in entries else ())]

    def members(self, channel: str) -> list[str]:
        own = self._settings.channel(channel).members
        return self._settings.access.members if own is None else own

    def member_lists(self, channel: str) -> tuple[tuple[str, ...], ...]:
        """Channels for which this is equal admit the same people."""
        return tuple(self.members(channel)), *(self._limit.member_lists(channel) if self._limit else ())

    def admits(self, sender: Sender, channel: str, *, present: bool = True) -> bool:
        """`present` means that the sender spoke in that channel, which is what a `*` member requires."""
        if sender.account.startswith(HOOK):
            return sender.account.removeprefix(HOOK) in self._settings.hooks
        if self._limit and not self._limit.admits(sender, channel, present=present):
            return False
        members = self.members(channel)
        as_anyone = present and "*" in members and not self.is_deactivated(sender)
        return as_anyone or self.is_admin(sender) or self._named(sender, members)
