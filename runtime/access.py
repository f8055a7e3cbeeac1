"""Maps accounts to people, and decides who is a member or an admin."""

from collections.abc import Collection

from runtime.protocol import Sender
from runtime.settings import Settings

HOOK = "hook:"  # Alerts run as accounts with this prefix. No host reports one, so none can vote.


def host_of(name: str) -> str:
    return name.partition(":")[0]


def is_account(name: str) -> bool:
    return ":" in name and host_of(name) != "group" and not name.endswith("*")


class Access:
    def __init__(self, settings: Settings, limit: "Access | None" = None) -> None:
        """`limit` comes from a newer file that was refused. Nobody has a right that it does not also give."""
        self._settings, self._limit = settings, limit
        self._people = {account: name for name, person in settings.people.items() for account in person.ids}

    def person(self, sender: Sender) -> str:
        """Return the sender's name in [people], or else their account."""
        account = sender.person or sender.account
        return self._people.get(account, account)

    def is_linked(self, sender: Sender) -> bool:
        return self.person(sender) in self._settings.people

    def groups(self, sender: Sender) -> list[str]:
        return self._settings.people[self.person(sender)].groups if self.is_linked(sender) else []

    def among(self, sender: Sender, names: Collection[str]) -> bool:
        return self._named(sender, names) and (not self._limit or self._limit.among(sender, names))

    def _named(self, sender: Sender, names: Collection[str]) -> bool:
        own = {sender.account, self.person(sender), *(f"group:{group}" for group in self.groups(sender))}
        if self.is_linked(sender):
            own.update(self._settings.people[self.person(sender)].ids)
        if sender.insider:
            own.add(f"{host_of(sender.person or sender.account)}:*")
        return not own.isdisjoint(names)

    def is_admin(self, sender: Sender) -> bool:
        named = self._named(sender, self._settings.access.admins)
        return named and (not self._limit or self._limit.is_admin(sender))

    def knows(self, sender: Sender) -> bool:
        """Return whether the config names the sender as a member anywhere."""
        return any(self.admits(sender, channel, present=False) for channel in ("", *self._settings.channels))

    def named_accounts(self) -> list[str]:
        """Return every account that [people], [access] or a channel's members name."""
        settings = self._settings
        names = [*self._people, *settings.access.admins, *settings.access.members]
        names += [name for channel in settings.channels.values() for name in channel.members or ()]
        return list(dict.fromkeys(filter(is_account, names)))

    def accounts(self, entries: Collection[str]) -> list[str]:
        """Return the account ids that these entries name now, each once, with every account of a person.

        An entry is an account, a person, `group:NAME` or `admins`. Entries that stand for no fixed list,
        such as `requester`, `members` and `slack:*`, give nothing.
        """
        names = [*entries, *(self._settings.access.admins if "admins" in entries else ())]
        known = dict.fromkeys([*filter(is_account, names), *self._people])
        return [account for account in known if self.among(Sender(account, ""), names)]

    def members(self, channel: str) -> list[str]:
        own = self._settings.channel(channel).members
        return self._settings.access.members if own is None else own

    def admits(self, sender: Sender, channel: str, *, present: bool = True) -> bool:
        """`present` means that the sender spoke in that channel, which is what a `*` member requires."""
        if sender.account.startswith(HOOK):
            return sender.account.removeprefix(HOOK) in self._settings.hooks
        if self._limit and not self._limit.admits(sender, channel, present=present):
            return False
        members = self.members(channel)
        return self.is_admin(sender) or self._named(sender, members) or (present and "*" in members)
