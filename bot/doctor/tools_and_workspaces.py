"""Builds the tools and workspaces that the bot would have, without creating its folders."""

import os
from dataclasses import replace
from pathlib import Path

from bot import wiring
from bot.config import Config
from runtime.app_context import AppContext
from runtime.settings import ChannelSettings, PolicySettings, WorkspaceSettings


def read_only_context(config: Config, scratch: Path) -> AppContext:
    """The context has no policy and no sandbox. Either can refuse a start, so each has its own check."""

    def harmless(table: WorkspaceSettings, has_path: bool) -> WorkspaceSettings:
        changes: dict[str, object] = {"sandbox": "off"}
        if has_path and not os.path.isdir(table.path):  # A real start would create the folder.
            changes["path"] = scratch / os.path.realpath(table.path).lstrip("/")
        return table.model_copy(update=changes)

    channels = {
        name: ChannelSettings(
            instructions=own.instructions,
            tools=own.tools,
            skills=own.skills,
            workspace=harmless(own.workspace, "path" in own.workspace.model_fields_set),
        )
        for name, own in config.settings.channels.items()
    }
    workspace = harmless(config.settings.workspace, True)
    settings = config.settings.model_copy(
        update={"policy": PolicySettings(), "channels": channels, "workspace": workspace}
    )
    return wiring.app_context_of(replace(config, settings=settings), ["terminal"])
