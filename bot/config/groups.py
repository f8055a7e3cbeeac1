"""Checks the [groups.NAME] tables."""

import re
from datetime import timedelta
from pathlib import Path

from bot.config.actions import check_program, check_protected
from bot.config.raw_config import Draft, Key
from bot.config.tables import BotSettings
from runtime.settings import GroupSettings
from runtime.tools.actions.programs import spellings

SOURCES = ("slack", "pagerduty", "command")
_ONLY_WITH = {"token": "pagerduty", "api_url": "pagerduty", "env": "command"}
# The longest pause leaves time for several retries before a list is too old to use.
_SHORTEST, _LONGEST = timedelta(seconds=10), timedelta(minutes=10)
_SLACK_LOOKUPS_A_MINUTE = 20


def clean_sources(draft: Draft) -> None:
    draft.rewrite(["groups.*.slack"], _slack_group)
    draft.rewrite(["groups.*.pagerduty"], _schedule)


def _slack_group(text: str) -> str:
    group = text.strip().removeprefix("slack:").upper()
    # Without a digit, "sre" is a handle, although in capitals it would have an id's shape.
    if not re.fullmatch(r"S(?=.*[0-9])[A-Z0-9]+", group):
        raise ValueError('write the user group\'s id, such as "S0614TZR7", and not its name or handle')
    return group


def _schedule(text: str) -> str:
    if not re.fullmatch(r"[A-Z0-9]{7,}", text.strip()):
        raise ValueError('write the schedule\'s id, such as "PI7DH85", which ends the address of its page')
    return text.strip()


def check_groups(draft: Draft, settings: BotSettings, home: Path) -> None:
    for name, group in settings.groups.items():
        key = ("groups", name)
        _check_keys(draft, key, group)
        if group.slack and not settings.slack:
            draft.fault((*key, "slack"), "Slack is not set up; set it up, or use another source")
        if group.command and not any(place[:3] == (*key, "command") for place, _ in draft.faults):
            check_program(draft, (*key, "command"), group.command[0], home)
            # Whoever can write a file that the command reads, such as a list of names, picks approvers too.
            named = [home / word for word in spellings(group.command[1:])]
            check_protected(draft, (*key, "command"), group.command, group.env, settings, home, named)
    on_slack = {name: group for name, group in settings.groups.items() if group.slack}
    if sum(timedelta(minutes=1) / group.refresh for group in on_slack.values()) > _SLACK_LOOKUPS_A_MINUTE:
        busiest = min(on_slack, key=lambda name: on_slack[name].refresh)
        problem = f"the Slack groups together need more than the {_SLACK_LOOKUPS_A_MINUTE} lookups a minute"
        draft.fault(("groups", busiest, "refresh"), f"{problem} that Slack allows; make refresh longer")


def _check_keys(draft: Draft, key: Key, group: GroupSettings) -> None:
    written = group.model_fields_set
    if len(written.intersection(SOURCES)) != 1:
        fix = "give it exactly one of slack, pagerduty and command, or list the group under [people] instead"
        draft.fault(key, f"a group has one source; {fix}")
        return
    for name, source in _ONLY_WITH.items():
        if name in written and source not in written:
            draft.fault((*key, name), f"only a group with {source} takes this; remove it")
    if group.pagerduty and not group.token:
        draft.fault(
            (*key, "token"), 'it is missing; add a read-only API key, as token = "${PAGERDUTY_TOKEN}"'
        )
    if not _SHORTEST <= group.refresh <= _LONGEST:
        draft.fault((*key, "refresh"), 'write a time from "10s" to "10m"')
