"""Real commands change a real folder, and the undo tool puts it back."""

import asyncio
import json
import os
import random
import shutil
import stat
import subprocess
import time

import pytest

from runtime.policy.contract import Subject
from runtime.secrets import Secrets
from runtime.settings import Settings
from runtime.tools.contract import BadCall, Result
from runtime.tools.reach import readable
from runtime.tools.workspace import scanning
from runtime.tools.workspace.workspaces import Workspaces
from runtime.undo import restoring
from runtime.undo.snapshot_store import SnapshotStore
from runtime.undo.tool import UndoFiles
from runtime.undo.tracking import ChangeTracker, TrackedCall

OWN_SECRET = "marker-token-0123456789"
TOKEN = "ghp_" + "aB3dE5gH7jK9mN1pQ2sT4vW6yZ8cF0hJ2kL4"


class Folder:
    def __init__(self, home, **settings):
        settings["workspace"] = {"path": home / "workspace", "sandbox": "off"} | settings.get("workspace", {})
        self.settings, self.secrets = Settings.model_validate(settings), Secrets({"token": OWN_SECRET})
        self.all = Workspaces(self.settings, [home / "sayso.db"], {})
        self.workspace = self.all.of("slack:C1")
        self.path, self.tracker, self.snapshots = self.workspace.folder, ChangeTracker(), []
        self.path.mkdir()
        self.tool = UndoFiles(self.settings, self.secrets, self.all.snapshots)

    def store(self):
        return SnapshotStore(self.all.snapshots, self.settings.undo)

    def by_hand(self, command):
        subprocess.run(["bash", "-ec", command], cwd=self.path, check=True)

    async def call(self, command, meanwhile=None, snapshots=None):
        async def work():
            self.by_hand(command)
            await (meanwhile or asyncio.sleep(0))
            return Result(True, "")

        subject = Subject("shell", "write", command=command)
        tracked = TrackedCall(self.tracker, self.store(), self.secrets, self.workspace, subject)
        result = await tracked.run(work)
        if "snapshot" in tracked.evidence:
            (self.snapshots if snapshots is None else snapshots).append(tracked.evidence["snapshot"])
        return result.changed

    def args(self):
        args = {"channel": "slack:C1", "snapshots": self.snapshots, "not_undone": [], "in_plan": False}
        return self.tool.parse(json.dumps(args))

    async def prompt(self):
        return (await self.tool.preview(self.args(), self.workspace)).text

    async def undo(self):
        return await self.tool.run(self.args(), self.workspace, "call", None)

    def tree(self):
        def describe(path):
            mode = path.lstat().st_mode
            return mode, os.readlink(path) if stat.S_ISLNK(mode) else stat.S_ISREG(mode) and path.read_bytes()

        walked = [(top, name) for top, folders, files in os.walk(self.path) for name in folders + files]
        return {os.path.join(top, name): describe(self.path / top / name) for top, name in walked}


@pytest.fixture
def make(tmp_path):
    return lambda **settings: Folder(tmp_path.resolve(), **settings)


async def test_every_kind_of_change_is_shown_and_put_back(make):
    f = make()
    f.by_hand(
        r"""printf 'port = 80\r\n' > app.conf; echo x > run.sh; chmod 750 run.sh; printf '\0\1' > data.bin
        mkdir -p old/deep empty was_folder; echo kept > old/deep/note; chmod 700 old; ln -s app.conf current
        echo a > was_file; echo b > was_folder/b; echo odd > $'two\nlines\xff'
        mkdir locked; echo l > locked/l"""
    )
    before = f.tree()
    await f.call(r"sed -i s/80/81/ app.conf; chmod 600 run.sh; printf '\0\2\3' > data.bin; rm -r old empty")
    await f.call(
        r"""ln -sfn /etc current; rm was_file $'two\nlines\xff'; mkdir was_file; echo c > was_file/c
        rm -r was_folder; ln -s old was_folder; mkdir -p new/sub; echo n > new/sub/n; mkfifo pipe
        sed -i s/81/82/ app.conf; echo m > locked/l; chmod 500 locked"""
    )
    changed = f.tree()
    prompt = await f.prompt()
    assert f.tree() == changed
    for part in (
        "Restore app.conf\n@@ -1 +1 @@\n-port = 82\r\n+port = 80\r\n",
        "Restore the link current -> 'app.conf'",
        "Restore data.bin\n  It is not text. It goes from 3 to 2 bytes.",
        "Bring back the folder empty",
        "Restore run.sh (mode 600 back to 750)",
        "Bring back two\\nlines\\xff",
        "Replace the folder was_file with the file was_file",
        "Remove new/sub/n\n@@ -1 +0,0 @@\n-n",
    ):
        assert part in prompt
    assert (await f.undo()).ok and f.tree() == before


@pytest.mark.parametrize("seed", range(8))
async def test_any_series_of_calls_is_put_back(make, seed):
    f, rng = make(), random.Random(seed)

    def commands():
        def name():
            return "/".join(rng.choices("abc", k=rng.randint(1, 2)))

        forms = (
            "echo $((++n)){2} > {0}",
            "rm -r {0}",
            "mkdir -p {0}",
            "mv {0} {1}",
            "ln -s {1} {0}",
            "chmod 7{2}0 {0}",
        )
        return "".join(
            f"{rng.choice(forms).format(name(), name(), rng.randrange(8))} || :\n" for _ in range(12)
        )

    f.by_hand(commands())
    before = f.tree()
    for _ in range(3):
        await f.call(commands())
    assert f.tree() != before
    await f.prompt()
    assert (await f.undo()).ok and f.tree() == before


async def test_a_later_edit_is_never_overwritten(make, monkeypatch):
    f = make()
    f.by_hand("for name in later between last_moment plain deleted; do echo 1 > $name; done")
    await f.call("for name in later between last_moment plain; do echo 2 > $name; done; rm deleted")
    f.by_hand("echo theirs >> between")
    await f.call("echo 3 >> between; mkdir new; touch new/ours")
    f.by_hand("echo theirs > later; echo theirs > deleted; touch new/theirs")
    left = (await f.prompt()).partition("Left alone:\n")[2]
    assert [line.split(":")[0].strip() for line in left.splitlines()] == [
        "between",
        "deleted",
        "later",
        "new",
    ]

    write_draft = restoring._write_draft

    def edited_meanwhile(*args):
        write_draft(*args)
        f.by_hand("echo theirs > last_moment")

    monkeypatch.setattr(restoring, "_write_draft", edited_meanwhile)
    result = await f.undo()
    assert (
        "last_moment: it has changed since" in result.text and result.note == "restored 2 files, left 5 alone"
    )
    assert all(
        "theirs" in (f.path / name).read_text() for name in ("later", "between", "last_moment", "deleted")
    )
    assert (f.path / "plain").read_text() == "1\n" and os.listdir(f.path / "new") == ["theirs"]
    assert not list(f.path.glob(".sayso-*"))


async def test_nothing_is_written_through_a_link_that_replaced_a_folder(make, tmp_path):
    f = make()
    f.by_hand(f"mkdir conf {tmp_path}/elsewhere; echo 1 > conf/a")
    await f.call("rm conf/a")
    f.by_hand(f"rmdir conf; ln -s {tmp_path}/elsewhere conf")
    result = await f.undo()
    assert not result.ok and "conf/a: it could not be changed" in result.text
    assert os.listdir(tmp_path / "elsewhere") == []


async def test_another_conversations_change_during_a_call_is_left_alone(make):
    f, theirs = make(), []
    await f.call("echo ours > ours", meanwhile=f.call("echo theirs > theirs", snapshots=theirs))
    prompt = await f.prompt()
    assert "theirs: something else changed it too" in prompt and "Another call ran in this folder" in prompt
    await f.undo()
    assert os.listdir(f.path) == ["theirs"]


async def test_a_git_repository_is_neither_copied_nor_written(make):
    f = make()
    git = "git -c user.name=a -c user.email=a@example.com"
    f.by_hand(
        f"git init -q; echo ignored > .gitignore; echo 1 > ignored; echo 1 > a; git add .; {git} commit -qm 1"
    )
    changed = await f.call(f"echo 2 | tee a ignored; {git} commit -qam 2; git clone -q --bare . copy.git")
    assert changed[:2] == ("a", "ignored") and ".git/index" in changed
    repositories = {name: state for name, state in f.tree().items() if ".git/" in name}
    await f.undo()
    assert (f.path / "a").read_text() == (f.path / "ignored").read_text() == "1\n"
    assert {name: state for name, state in f.tree().items() if ".git/" in name} == repositories
    assert (
        len(list(f.all.snapshots.glob("[0-9a-f]*"))) == 3
    )  # These are two contents and the list of changes.


async def test_a_prompt_hides_secrets_and_the_real_bytes_come_back(make):
    f = make(policy={"rules": [{"effect": "deny", "tool": "read_file", "match": "private/**"}]})
    f.by_hand(f"printf 'a {OWN_SECRET}\\nb {TOKEN}\\n' > notes; mkdir private; echo salaries > private/a")
    f.by_hand(r"echo A=plainword > .env; printf 'clusters:\n- cluster: plainword\n' > prod")
    before = f.tree()
    await f.call("echo > notes; rm private/a .env prod")
    prompt = await f.prompt()
    assert (
        "+a [secret]\n+b [secret:" in prompt and "Bring back private/a\n  Its content is not shown" in prompt
    )
    assert not any(text in prompt for text in (OWN_SECRET, TOKEN, "salaries", "plainword"))
    await f.undo()
    assert f.tree() == before


async def test_a_large_change_makes_a_short_prompt(make):
    f = make()
    f.by_hand("echo 1 > z.conf")
    await f.call("mkdir lib; for n in {1..400}; do seq 200 > lib/$n; done; echo 2 > z.conf")
    prompt = await f.prompt()
    assert len(prompt) < 30_000 and "-2\n+1" in prompt and prompt.endswith("And 301 more files under lib/")
    await f.undo()
    assert os.listdir(f.path) == ["z.conf"]


async def test_files_too_large_to_copy_are_named_and_new_ones_are_still_removed(make):
    f = make(limits={"file_mb": 0.001})
    f.by_hand("seq 1000 | tee edited untouched > deleted; echo 1 > grew")
    await f.call("echo >> edited; rm deleted; seq 1000 | tee new > grew")
    result = await f.undo()
    assert "deleted: no copy of it was kept\n  edited: no copy of it was kept" in result.text
    assert (
        sorted(os.listdir(f.path)) == ["edited", "grew", "untouched"]
        and (f.path / "grew").read_text() == "1\n"
    )


async def test_the_store_is_bounded_in_size_and_age(make):
    f = make(undo={"store_mb": 1, "keep": "1d"})
    f.by_hand("echo kept > steady")
    for _ in range(12):
        await f.call("head -c 200000 /dev/urandom > noise")
        assert sum(path.stat().st_size for path in f.all.snapshots.iterdir()) <= 2**20
    f.snapshots.clear()
    await f.call("rm steady")
    assert "Bring back steady" in await f.prompt()

    for path in f.all.snapshots.iterdir():
        os.utime(path, (time.time() - 90_000,) * 2)
    f.store().prune()
    with pytest.raises(BadCall, match="copies are no longer kept"):
        await f.prompt()
    f.snapshots.clear()
    before = f.tree()
    await f.call("rm noise")  # A file whose copy was pruned gets a new one.
    await f.undo()
    assert f.tree() == before


async def test_a_damaged_copy_is_not_restored_and_a_broken_store_stops_no_call(make):
    f = make()
    f.by_hand("echo 1 > a")
    await f.call("echo 2 > a")
    (copy,) = (path for path in f.all.snapshots.glob("[0-9a-f]*") if path.name not in f.snapshots)
    copy.write_bytes(b"damaged")
    assert "a: no copy of it was kept" in (await f.undo()).text and (f.path / "a").read_text() == "2\n"
    shutil.rmtree(f.all.snapshots)
    f.all.snapshots.touch()
    assert await f.call("echo 3 > a") == ("a",)


async def test_changes_under_a_writable_path_are_audited_and_not_restored(make, tmp_path):
    (tmp_path / "etc").mkdir()
    f = make(workspace={"write": [tmp_path / "etc", tmp_path / "single", tmp_path]})
    f.by_hand(f"cd {tmp_path}; echo 1 | tee etc/app.conf etc/same single sayso.db")
    changed = await f.call(f"echo 1 > here; cd {tmp_path}; sed -i s/1/2/ etc/app.conf single sayso.db")
    assert changed == (f"{tmp_path}/etc/app.conf", f"{tmp_path}/single", "here")
    await f.undo()
    assert (tmp_path / "etc/app.conf").read_text() == "2\n"
    assert not readable(f.workspace, f.all.snapshots / f.snapshots[0])


async def test_a_scan_past_its_limit_says_so_and_invents_nothing(make, monkeypatch):
    monkeypatch.setattr(scanning, "MOST_ENTRIES", 6)
    f = make()
    f.by_hand("mkdir big z; touch big/{1..3} z/a")
    *names, remark = await f.call("touch big/{4..9}; echo 1 > z/a")
    assert names == ["z/a"] and remark.startswith("(incomplete")
    await f.undo()
    assert len(os.listdir(f.path / "big")) == 9 and (f.path / "z/a").read_text() == ""
