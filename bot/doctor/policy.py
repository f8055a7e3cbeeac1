"""Warns of settings that are valid, but let more run unasked than their author may think."""

import shlex
from collections.abc import Iterator
from contextlib import suppress
from fnmatch import fnmatchcase

from bot.doctor.tools import EXPOSED, tables
from runtime.approvals.grants import file_policy
from runtime.approvals.requirements import requirements_for
from runtime.policy import commands, wrappers
from runtime.protocol import Finding
from runtime.settings import PolicySettings, RuleSettings, Settings

_ANYTHING = "any-program"


def findings(settings: Settings) -> Iterator[Finding]:
    policies: dict[str, PolicySettings] = {"policy": settings.policy}
    policies |= {f'channels."{name}"': own for name, own in settings.channels.items()}
    for key, table in policies.items():
        if table.mode == "auto":
            text = f'{key}.mode is "auto", so whatever no rule stops runs without asking.'
            yield Finding("warning", text, 'Set "ask", and allow routine calls with presets or rules.')
        for rule in table.rules:
            if rule.effect == "allow" and (why := _too_wide(rule)):
                words = f'{rule.tool} "{rule.match}"' if rule.match else rule.tool
                fix = "Allow only the calls that you mean, or make the job an action."
                yield Finding("warning", f"The rule `allow {words}` in [{key}] {why}.", fix)
    yield from _self_approval(settings)
    for key, workspace in tables(settings, "sandbox"):
        if workspace.sandbox == "off":
            yield Finding("warning", f'{key} is "off", so {EXPOSED}.', 'Set "auto" or "required".')


def _too_wide(rule: RuleSettings) -> str:
    shell = fnmatchcase("shell", rule.tool)
    if rule.match is None or rule.match.strip() == "*":
        if shell:
            return "lets any command run without asking"
        return "lets all of a server's tools run without asking" if rule.tool.endswith("__*") else ""
    with suppress(ValueError):  # The pattern may be in another tool's form.
        words = commands.parse(rule.match, allow=True)
        if shell and any("*" in word.bare for word in words):
            seen = wrappers.see(shlex.join(_ANYTHING if word.bare == "*" else word.text for word in words))
            runs_it = any(command[0].text == _ANYTHING for command in seen.commands)
            if runs_it or any(cause.endswith("can run other commands") for cause in seen.hidden):
                return f"can let any code run without asking, because {words[0].text} runs what it is given"
    return ""


def _self_approval(settings: Settings) -> Iterator[Finding]:
    def open_wildcard(channel: str) -> str:
        own = settings.channel(channel).members
        members = [*(settings.access.members if own is None else own), *settings.access.admins]
        wide = next((name for name in members if name.endswith("*")), "")
        needs = requirements_for(settings, channel)
        alone = not needs.guarded and {"requester", "members", wide} & set(needs.quorums[0].approvers)
        return wide if alone and file_policy(settings, channel).mode != "read-only" else ""

    for channel in ("", *settings.channels):
        if (wide := open_wildcard(channel)) and not (channel and wide == open_wildcard("")):
            who = f"Everyone in {channel}" if wide == "*" else "Everyone in the workspace"
            where = f" in {channel}" if channel and wide != "*" else ""
            table = f'channels."{channel}"' if channel else "policy"
            fix = f'Set approvers = ["admins"] or self_approval = false under [{table}], or name the members.'
            yield Finding("warning", f'{who} ("{wide}") can ask for a call{where} and approve it alone.', fix)
