from dataclasses import replace

import pytest

from bot.doctor.sandbox import _attempts
from runtime.settings import Settings
from runtime.tools.workspace.workspaces import Workspaces


@pytest.mark.parametrize("kind", ["bubblewrap", "landlock", ""])
def test_each_sandbox_blocks_every_attempt_and_with_none_all_get_through(kind, tmp_path, request):
    request.getfixturevalue(kind or "landlock")
    settings = Settings(workspace={"path": tmp_path, "sandbox": "off"})
    blocked, got_through = _attempts(replace(Workspaces(settings, [], {}).of(""), sandbox=kind))
    assert (len(blocked), len(got_through)) == ((3, 0) if kind else (0, 3))
