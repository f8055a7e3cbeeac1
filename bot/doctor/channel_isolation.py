"""Warns when a channel with a loose policy can reach what a strict channel is meant to guard.

The channel "" stands for all the channels that follow [policy].
"""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from fnmatch import fnmatchcase
from itertools import permutations

from bot.doctor.report import listed
from runtime.app_context import AppContext
from runtime.approvals.grants import file_policy
from runtime.approvals.requirements import requirements_for
from runtime.protocol import Finding
from runtime.settings import Settings, WorkspaceSettings
from runtime.tools.reach import readable

_MODES = ("auto", "ask", "read-only")
_FILE_TOOLS = ("shell", "read_file", "list_files", "write_file", "edit_file", "send_file")


def offers(settings: Settings, channel: str, tool: str, only: Sequence[str] | None = None) -> bool:
    globs = settings.channel(channel).tools
    return (only is None or channel in only) and (globs is None or any(_meet(tool, glob) for glob in globs))


def _meet(tool: str, glob: str) -> bool:
    """Return whether the two overlap. `tool` may be `server__*`, which means all of a server's tools."""
    return fnmatchcase(tool, glob) or fnmatchcase(glob, tool)


def findings(settings: Settings, app_context: AppContext) -> Iterator[Finding]:
    tools: dict[str, tuple[str, str, list[str] | None]] = {
        name: (f"The action {name}", f"actions.{name}", action.channels)
        for name, action in settings.actions.items()
        if action.risk == "write"
    }
    tools |= {f"{n}__*": (f"The MCP server {n}", f"mcp.{n}", own.channels) for n, own in settings.mcp.items()}
    tools |= {
        n: (f"The agent {n}", f"agents.{n}", own.channels) for n, own in settings.agents.items() if own.env
    }
    named = [channel for _, _, only in tools.values() for channel in only or ()]
    pairs = list(permutations(dict.fromkeys(["", *settings.channels, *named]), 2))

    for tool, (what, table, only) in tools.items():
        gaps = [
            (loose, strict)
            for loose, strict in pairs
            if offers(settings, loose, tool, only)
            and offers(settings, strict, tool, only)
            and _stricter(settings, strict, loose, tool)
        ]
        if gaps:
            strict = gaps[0][1]
            looser = _names([loose for loose, other in gaps if other == strict])
            where = "everywhere" if only is None else "in channels with different terms"
            text = (
                f"{what} is offered {where}, so {looser} can use it on looser terms than {_names([strict])}."
            )
            fix = f'channels = ["{strict}"]' if strict else "channels to the ones that should have it"
            yield Finding("warning", text, f"Under [{table}], set {fix}.")

    shared: dict[tuple[str, str], list[str]] = defaultdict(list)
    for loose, strict in pairs:
        if things := listed(list(_shared(settings, app_context, loose, strict))):
            shared[strict, things].append(loose)
    for (strict, things), channels in shared.items():
        text = f"{_names(channels)} can reach {things} on looser terms than {_names([strict])}."
        fix = f'Grant that under [channels."{strict}".workspace] alone, and give each channel its own folder.'
        if not strict:
            fix = f'Set a narrower path, read, write or env under [channels."{channels[0]}".workspace].'
        yield Finding("warning", text if channels[0] else text[0].upper() + text[1:], fix)


def _names(channels: Sequence[str]) -> str:
    return listed([channel or "direct chats (which follow [policy])" for channel in channels])


def _stricter(settings: Settings, strict: str, loose: str, tool: str) -> bool:
    """Return whether some call of this tool is harder to get approved in `strict`."""
    high, low = (_MODES.index(file_policy(settings, channel).mode) for channel in (strict, loose))
    if high > low or _MODES[low] == "read-only":
        return high > low
    ours, theirs = requirements_for(settings, strict), requirements_for(settings, loose)
    few, many = ours.quorums[0], theirs.quorums[0]
    fewer = set(few.approvers) < set(many.approvers) or (
        bool({"requester", "members"} & set(many.approvers))
        and not {"requester", "members"} & set(few.approvers)
    )
    return (
        few.needed > many.needed
        or (theirs.self_approval and not ours.self_approval)
        or (fewer and (ours.guarded or not theirs.guarded))
        or any(
            rule.effect != "allow" and _meet(tool, rule.tool) and rule not in settings.channel(loose).rules
            for rule in settings.channel(strict).rules
        )
    )


def _shared(settings: Settings, app_context: AppContext, loose: str, strict: str) -> Iterator[str]:
    gaps = [t for t in _FILE_TOOLS if offers(settings, loose, t) and _stricter(settings, strict, loose, t)]
    if not gaps:
        return
    theirs, ours = app_context.workspaces.of(loose), app_context.workspaces.of(strict)
    if readable(theirs, ours.folder):
        yield f"the folder {_table(settings, strict, 'path').path}"
    for path in dict.fromkeys((*ours.read, *ours.write)):
        inside = any(
            own.is_relative_to(path) and readable(ours, own) for own in (*theirs.read, *theirs.write)
        )
        if readable(theirs, path) or inside:
            yield str(path)
    if "shell" in gaps:
        both = set(_table(settings, strict, "env").env) & set(_table(settings, loose, "env").env)
        yield from (f"${name}" for name in sorted(both))


def _table(settings: Settings, channel: str, key: str) -> WorkspaceSettings:
    own = settings.channel(channel).workspace
    return own if key in own.model_fields_set else settings.workspace
