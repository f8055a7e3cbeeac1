import os
import time
from datetime import timedelta

import pytest

from runtime.protocol import StartupError
from runtime.settings import Settings
from runtime.tools.contract import BadCall
from runtime.tools.workspace.workspaces import Workspaces


def test_distinct_ids_get_distinct_folders_and_nothing_is_created(bench, home):
    ids = ["a:b", "a-b", "A:B", "a/b", "..", "", "web:é", "web:è", "x" * 300, "x" * 301]
    folders = [bench.all.of(channel).folder for channel in ids]
    assert len({folder.name.casefold() for folder in folders}) == len(ids)
    assert {folder.parent for folder in folders} == {home / "workspace"}
    assert os.listdir(home / "workspace") == [".snapshots"]


def test_a_channel_replaces_only_the_keys_that_it_sets(make, home):
    own = {"workspace": {"path": home / "prod", "timeout": "1s"}}
    bench = make(network=False, timeout="9s", channels={"slack:C1": own})
    workspace = bench.workspace
    assert (workspace.folder, workspace.timeout.seconds, workspace.network) == (home / "prod", 1, False)
    other = bench.all.of("slack:C2")
    assert other.timeout.seconds == 9
    assert home / "prod" in other.hidden


def test_a_required_sandbox_that_is_missing_stops_start_up(make, home, monkeypatch):
    monkeypatch.setattr("runtime.tools.supervisor.landlock.abi", lambda: 0)
    with pytest.raises(StartupError, match="install bubblewrap") as caught:
        make(channels={"slack:C1": {"workspace": {"sandbox": "required"}}}, environ={"PATH": str(home)})
    assert caught.value.key == 'channels."slack:C1".workspace.sandbox'


async def test_auto_without_a_sandbox_refuses_commands_and_names_the_fix(make, home, monkeypatch):
    monkeypatch.setattr("runtime.tools.supervisor.landlock.abi", lambda: 0)
    (home / "bwrap").write_text("#!/bin/sh\necho 'no user namespaces' >&2; exit 1")
    (home / "bwrap").chmod(0o755)
    bench = make(sandbox="auto", environ={"PATH": str(home)})
    assert (bench.workspace.sandboxed, bench.workspace.sandbox_missing) == (False, True)
    [warning] = bench.all.warnings
    assert "no user namespaces" in warning and 'workspace.sandbox = "off"' in warning
    with pytest.raises(BadCall, match="install bubblewrap"):
        await bench.preview("shell", command="touch ran")
    assert not (await bench.sh("touch ran")).ok and not (bench.folder / "ran").exists()

    at_a_terminal = Workspaces(Settings(workspace={"path": home}), [], {"PATH": str(home)}, own_user=True)
    assert at_a_terminal.of("a").sandbox_missing and not at_a_terminal.of("a").refusal
    assert "Every shell call will ask" in at_a_terminal.warnings[0]


def test_auto_falls_back_on_landlock(make, home, landlock):
    (home / "bwrap").write_text("#!/bin/sh\nexit 1")
    (home / "bwrap").chmod(0o755)
    bench = make(sandbox="auto", environ={"PATH": f"{home}:/usr/bin:/bin"})
    assert (bench.workspace.sandbox, bench.all.warnings) == ("landlock", [])


def test_off_warns_but_leaves_it_to_policy(bench):
    assert not bench.workspace.sandbox_missing
    assert "bot's own files" in bench.all.warnings[0]


def test_a_working_sandbox_needs_no_warning(make, bubblewrap):
    bench = make(sandbox="auto")
    assert (bench.workspace.sandboxed, bench.all.warnings) == (True, [])


def test_a_folder_that_cannot_be_made_stops_start_up(make, home):
    with pytest.raises(StartupError, match="Cannot make") as caught:
        make(path=home / "config.toml" / "work")
    assert caught.value.key == "workspace.path"


def test_a_read_path_cannot_name_the_bots_files_or_another_channels_folder(make, home):
    notes, shared = make().neighbour(), home / "workspace" / "shared"
    shared.mkdir()
    bench = make(read=[notes, home / "config.toml", shared])
    assert bench.workspace.read == (shared,)
    assert sum("left out" in warning for warning in bench.all.warnings) == 2


def test_path_loses_relative_and_writable_folders(make, home):
    bench = make(write=[home / "tools"], environ={"PATH": f".:{home}/tools/bin::/usr/bin"})
    assert bench.workspace.env["PATH"] == "/usr/bin"


@pytest.mark.parametrize("already_used", [False, True])
def test_a_moved_chat_keeps_its_files(bench, already_used):
    bench.put("a", "old")
    target = bench.all.of("slack:C9").folder
    if already_used:
        target.mkdir()
        (target / "b").touch()
    for _ in range(2):
        bench.all.moved("slack:C1", "slack:C9")
    assert (target / "a").read_text() == "old"
    assert (target / "b").exists() == already_used
    assert not bench.folder.exists()


def test_pruning_removes_only_old_saved_output_and_follows_no_link(bench, home):
    old, new, kept = (bench.put(name) for name in (".sayso/output/a.txt", ".sayso/output/b.txt", "mine"))
    linked = bench.neighbour().parent / ".sayso"
    linked.mkdir()
    (linked / "output").symlink_to(home)
    for path in (old, kept, home / "config.toml"):
        os.utime(path, (0, time.time() - 7200))
    bench.all.prune(timedelta(hours=1))
    assert [path.exists() for path in (old, new, kept, home / "config.toml")] == [False, True, True, True]
