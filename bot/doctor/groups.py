"""Looks each group up as the bot would, and checks that its members can use their rights."""

from collections.abc import Sequence
from contextlib import AsyncExitStack

from bot.config import BotSettings, Config
from bot.doctor import platforms
from runtime.access import Access, LookedUp
from runtime.app_context import AppContext
from runtime.approvals.roster import Rosters
from runtime.protocol import Finding
from runtime.rotas import lookup
from runtime.settings import GroupSettings
from runtime.util.text import list_in_words

_MOST_SHOWN = 10


async def findings(config: Config, app: AppContext) -> list[Finding]:
    settings, found, lists = config.settings, [], {}
    async with AsyncExitStack() as stack:
        slack = platforms.host_named(config, "slack") if settings.slack else None
        if slack:
            stack.push_async_callback(slack.close)

        async def members(group: str) -> Sequence[str]:
            assert slack, "the config refuses a Slack group without Slack"
            return await slack.group_members(group)

        for name, group in settings.groups.items():
            answer = await lookup.look_up(app, name, members, lookup.SECONDS)
            if answer.problem:
                found.append(Finding("fault", f"groups.{name}: {answer.problem}.", _fix(group)))
            else:
                lists[name] = answer.entries
                found += _members(name, group, *lookup.sort_out(app.access, answer.entries, settings.hosts))
    return found + _rights(settings, Access(settings, looked_up=LookedUp(lists)))


def _fix(group: GroupSettings) -> str:
    if group.slack:
        return (
            "Check the group's id, that the workspace has a paid plan, and that the app has usergroups:read."
        )
    if group.pagerduty:
        return "Check pagerduty, token and api_url. A read-only API key is enough."
    return (
        "Run the command in the config file's folder, as the bot's user. It must print one name a line and "
        "exit with 0. It gets only PATH, HOME and the group's env."
    )


def _members(name: str, group: GroupSettings, people: list[str], unmatched: list[str]) -> list[Finding]:
    found = [Finding("ok", f"The group {name} has {_some(people)}.")] if people else []
    if unmatched:
        fix = "Give each a [people] entry with that email."
        if group.command:
            fix = "Give each a [people] entry with that name or email, or have the command print account ids."
        found.append(
            Finding("warning", f"The group {name} lists {_some(unmatched)}, whom nobody matches.", fix)
        )
    if not found:
        fix = "Put someone in it, or name a second group or person wherever it is used."
        if group.pagerduty:
            fix = "Check the schedule's id, that an escalation policy uses it, and that it has no gap now."
        found.append(Finding("warning", f"The group {name} is empty now.", fix))
    return found


def _rights(settings: BotSettings, access: Access) -> list[Finding]:
    found = []
    if settings.access.admins and not Access(settings).accounts(["admins"]) and access.accounts(["admins"]):
        text = "Every admin comes from a group that is looked up, so nobody is an admin while that fails."
        found.append(Finding("warning", text, "Also name one admin directly under [access]."))
    rosters = Rosters(settings, access)
    for channel in settings.channels or [f"{host}:" for host in settings.hosts[:1]]:
        if shut_out := rosters.of(channel).shut_out:
            where = f" in {channel}" if settings.channels else ""
            text = (
                f"These approvers are not admitted{where}, so their votes would not count: {_some(shut_out)}."
            )
            found.append(Finding("warning", text, "Add their group to members too."))
    return found


def _some(names: list[str]) -> str:
    return list_in_words(names, "and", _MOST_SHOWN)
