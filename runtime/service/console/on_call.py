"""Who is in each looked-up group now, and who can approve in each channel."""

from collections.abc import Collection

from pydantic import BaseModel, Field

from runtime.approvals import freezes
from runtime.approvals.requirements import requirements_for
from runtime.approvals.roster import Pool, Roster, Rosters
from runtime.rotas.lookup import sort_out
from runtime.service.base import reading
from runtime.service.console.base import ConsoleService
from runtime.service.console.names import Named
from runtime.service.console.open_channels import open_channels
from runtime.store.transactions import Tx
from runtime.util.text import describe_approvers

_MOST_CHANNELS, _MOST_PEOPLE = 100, 30


class People(BaseModel):
    people: list[str]
    more: int = Field(description=f"This many are left out, after the first {_MOST_PEOPLE}")


class Group(People):
    name: str
    known: bool = Field(description="If false, it cannot be looked up, and gives nobody any rights")
    unmatched: int = Field(description="It also lists this many whom nobody in the config matches")


class ApproverPool(People):
    rule: str = Field(description="Calls that match this need these approvals too. Empty for every call")
    needed: int
    others: list[str] = Field(description="Approvers who are no fixed list, such as whoever asked")
    self_approval: bool = Field(description="False during a freeze too")


class ChannelRoster(BaseModel):
    channel: str
    pools: list[ApproverPool]
    notified: People
    shut_out: People = Field(description="They are listed as approvers, but not admitted here")
    freeze: str = Field(description="The freeze that covers the channel for longest, if any")


class OnCall(Named):
    groups: list[Group]
    rosters: list[ChannelRoster] = Field(description=f"At most {_MOST_CHANNELS}, with the config's first")


class OnCallService(ConsoleService):
    @reading
    def on_call(self, tx: Tx) -> OnCall:
        channels = list(open_channels(tx, self._sender))[:_MOST_CHANNELS]
        groups = tx.app.settings.groups if self._is_admin(tx) else self._groups_that_matter(tx, channels)
        rosters = Rosters(tx.app.settings, tx.app.access)
        return OnCall(
            groups=[_group(tx, name) for name in groups],
            rosters=[_roster(tx, channel, rosters.of(channel)) for channel in channels],
        )

    def _groups_that_matter(self, tx: Tx, channels: Collection[str]) -> list[str]:
        """Return the person's own groups, and those that approve or are notified in these channels."""
        settings, entries = tx.app.settings, {f"group:{name}" for name in tx.app.access.groups(self._sender)}
        for channel in channels:
            every = requirements_for(
                settings, channel, [*settings.policy.rules, *settings.channel(channel).rules]
            )
            entries.update(every.entries, every.notify, (to for _, to in every.escalations))
        return [name for name in settings.groups if f"group:{name}" in entries]


def _group(tx: Tx, name: str) -> Group:
    entries = tx.app.access.looked_up.groups.get(name)
    people, unmatched = sort_out(tx.app.access, entries or (), tx.app.hosts)
    return Group(name=name, known=entries is not None, unmatched=len(unmatched), **dict(_some(people)))


def _some(people: list[str]) -> People:
    return People(people=people[:_MOST_PEOPLE], more=len(people[_MOST_PEOPLE:]))


def _roster(tx: Tx, channel: str, now: Roster) -> ChannelRoster:
    freeze = freezes.sentence_for(tx, channel)
    by_rule = [(" ".join(filter(None, [rule.tool, rule.match])), pool) for rule, pool in now.by_rule]
    return ChannelRoster(
        channel=channel,
        pools=[_pool(rule, pool, bool(freeze)) for rule, pool in [("", now.usual), *by_rule]],
        notified=_some(now.notified),
        shut_out=_some(now.shut_out),
        freeze=freeze,
    )


def _pool(rule: str, pool: Pool, is_frozen: bool) -> ApproverPool:
    self_approval = pool.self_approval and not is_frozen
    names = [name for name in pool.open_ended if self_approval or name != "requester"]
    return ApproverPool(
        rule=rule,
        needed=pool.needed,
        others=[describe_approvers([name], "whoever asked") for name in names],
        self_approval=self_approval,
        **dict(_some(pool.people)),
    )
