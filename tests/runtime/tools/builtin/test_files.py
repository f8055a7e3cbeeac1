import asyncio
import os
import re
import shutil
from pathlib import Path

import pytest

from runtime.tools.builtin import files
from runtime.tools.contract import BadCall

CALLS = {
    "read_file": {},
    "list_files": {},
    "write_file": {"content": "x"},
    "edit_file": {"old": "bot-private", "new": "x"},
}


async def test_write_edit_read_and_list(bench):
    assert (await bench.preview("list_files")).text == "."
    assert not bench.folder.exists()
    assert (await bench.run("write_file", path="a/b.txt", content="one\ntwo\n")).changed == ("a/b.txt",)
    assert (await bench.run("edit_file", path="a/b.txt", old="two", new="2")).ok
    assert (await bench.run("read_file", path=bench.folder / "a/b.txt")).text == "one\n2\n"
    assert (await bench.run("list_files")).text == "a/\n"
    assert os.listdir(bench.folder / "a") == ["b.txt"]


@pytest.mark.parametrize("tool", CALLS)
@pytest.mark.parametrize("layout", ["plain", "read", "write", "own path", "own path is the root"])
async def test_the_bots_files_and_other_channels_stay_out_of_reach(make, home, tool, layout):
    own = {"own path": home, "own path is the root": home / "workspace"}.get(layout)
    notes = make().neighbour()
    keys = {layout: [home]} if layout in ("read", "write") else {}
    bench = make(channels=own and {"slack:C1": {"workspace": {"path": own}}}, **keys)
    bench.put("a")
    for n, target in enumerate([home / "config.toml", home / ".env", notes, notes.parent]):
        (bench.folder / f"link{n}").symlink_to(target)
        for path in (target, os.path.relpath(target, bench.folder), f"link{n}"):
            with pytest.raises(BadCall, match="outside"):
                bench.subject(tool, path=path, **CALLS[tool])
            with pytest.raises(BadCall, match="outside"):
                await bench.preview(tool, path=path, **CALLS[tool])
            assert not (await bench.run(tool, path=path, **CALLS[tool])).ok
    assert not re.search(r"config\.toml\n|sayso\.db", (await bench.run("list_files", path=home)).text)
    assert notes.read_text() == "bot-private notes"
    assert not (home / ".env").exists()


async def test_read_paths_are_read_only_and_write_paths_are_not(make, home):
    (home / "docs/drafts").mkdir(parents=True)
    (home / "docs/a").write_text("hello")
    bench = make(read=[home / "docs"], write=[home / "docs/drafts"])
    assert (await bench.run("read_file", path=home / "docs/a")).text == "hello"
    assert "read-only" in (await bench.run("write_file", path=home / "docs/a", content="")).text
    assert (await bench.run("write_file", path=home / "docs/drafts/b", content="")).ok


def test_proc_is_out_of_reach_whatever_is_configured(make):
    with pytest.raises(BadCall, match="outside"):
        make(read=[Path("/")]).subject("read_file", path="/proc/self/status")


@pytest.mark.parametrize("tool", CALLS)
@pytest.mark.parametrize("swapped", ["folder", "file"])
async def test_a_link_swapped_in_after_the_check_is_refused(bench, home, monkeypatch, tool, swapped):
    path = bench.put("dir/config.toml", "mine")
    locate = files.locate

    def locate_then_swap(*args, **keys):
        found = locate(*args, **keys)
        if swapped == "folder":
            shutil.rmtree(path.parent)
            path.parent.symlink_to(home)
        else:
            path.unlink()
            path.symlink_to(home / "config.toml")
        return found

    monkeypatch.setattr(files, "locate", locate_then_swap)
    name = "dir" if (tool, swapped) == ("list_files", "folder") else "dir/config.toml"
    assert not (await bench.run(tool, path=name, **CALLS[tool])).ok
    assert (home / "config.toml").read_text() == "bot-private config"


@pytest.mark.parametrize("tool", CALLS)
@pytest.mark.parametrize("name", ["fifo", "loop", "hard", "~/x", "x" * 300])
async def test_odd_paths_fail_without_hanging(bench, home, tool, name):
    bench.put("a")
    os.mkfifo(bench.folder / "fifo")
    (bench.folder / "loop").symlink_to("loop")
    (bench.folder / "hard").hardlink_to(home / "config.toml")
    assert not (await bench.run(tool, path=name, **CALLS[tool])).ok
    with pytest.raises(BadCall):
        await bench.preview(tool, path=name, **CALLS[tool])


async def test_policy_and_the_prompt_see_where_a_link_leads(bench):
    real = bench.put("prod/app.yaml", "a\n")
    (bench.folder / "safe").symlink_to(real)
    subject = bench.tools["write_file"].subject({"path": "safe"}, bench.workspace)
    assert subject.paths == (str(real), "prod/app.yaml")
    assert subject.aliases == (str(bench.folder / "safe"), "safe")
    preview = await bench.preview("write_file", path="safe", content="a")
    assert preview.text.splitlines() == [
        *("safe -> prod/app.yaml", "--- prod/app.yaml", "+++ prod/app.yaml", "@@ -1 +1 @@"),
        *("-a", "+a", "\\ No newline at end of file"),
    ]


async def test_the_witness_follows_the_target(bench):
    async def witness():
        return str((await bench.preview("write_file", path="a", content="x")).witnesses)

    seen = [await witness()]
    for content in ("", "1"):
        path = bench.put("a", content)
        seen.append(await witness())
    path.rename(bench.folder / "b")
    path.symlink_to("b")
    seen.append(await witness())
    assert len(set(seen)) == 4
    assert await witness() == seen[-1]


async def test_mode_line_endings_and_byte_order_mark_are_kept(bench):
    path = bench.put("run.sh", b"\xef\xbb\xbfone\r\ntwo\r\nthree\r\n")
    path.chmod(0o750)
    await bench.run("edit_file", path="run.sh", old="one\ntwo", new="1\n2")
    await bench.run("edit_file", path="run.sh", old="three", new="3\n4")
    assert path.read_bytes() == b"\xef\xbb\xbf1\r\n2\r\n3\r\n4\r\n"
    await bench.run("write_file", path="run.sh", content="a\nb\n")
    assert (path.read_bytes(), path.stat().st_mode & 0o777) == (b"\xef\xbb\xbfa\r\nb\r\n", 0o750)


async def test_a_failed_write_leaves_the_old_file_and_no_draft(bench, monkeypatch):
    def full(_):
        raise OSError(28, "No space left on device")

    path = bench.put("a", "old")
    monkeypatch.setattr(os, "fsync", full)
    assert "No space" in (await bench.run("write_file", path="a", content="new")).text
    assert (path.read_text(), os.listdir(bench.folder)) == ("old", ["a"])


async def test_edits_at_the_same_time_all_land(bench):
    path = bench.put("a", "".join(f"<{n}>" for n in range(12)))
    await asyncio.gather(*(bench.run("edit_file", path="a", old=f"<{n}>", new="x") for n in range(12)))
    assert path.read_text() == "x" * 12


@pytest.mark.parametrize(
    ("content", "old", "said"),
    [
        (b"aaa", "aa", "more than once"),
        (b"abc", "x", "is not in"),
        (b"abc", "", "is empty"),
        (b"caf\xe9", "c", "not UTF-8"),
        ("abc".encode("utf-16-le"), "a", "not UTF-8"),
    ],
)
async def test_an_edit_that_could_only_fail_is_not_put_to_anyone(bench, content, old, said):
    bench.put("a", content)
    with pytest.raises(BadCall, match=said):
        await bench.preview("edit_file", path="a", old=old, new="z")


async def test_the_size_limit_is_named(make):
    bench = make(limits={"file_mb": 0.001})
    bench.put("big", "x" * 2000)
    assert "limits.file_mb" in (await bench.run("read_file", path="big")).text
    assert "limits.file_mb" in (await bench.run("write_file", path="new", content="x" * 2000)).text


async def test_a_secret_in_a_file_can_be_neither_read_nor_guessed_nor_lost(bench):
    path = bench.put("a", f"key={bench.secret}\nport=1\n")
    assert (await bench.run("read_file", path="a")).text == "key=[secret]\nport=1\n"
    right, wrong = [await bench.run("edit_file", path="a", old=old, new="") for old in ("key=m", "key=z")]
    assert right == wrong
    assert not (await bench.run("edit_file", path="a", old="[secret]", new="")).ok
    assert not (await bench.run("write_file", path="a", content="key=[secret]\nport=2\n")).ok
    assert bench.secret not in (await bench.preview("edit_file", path="a", old="port=1", new="port=2")).text
    await bench.run("edit_file", path="a", old="port=1", new="port=2")
    assert path.read_text() == f"key={bench.secret}\nport=2\n"


@pytest.mark.parametrize("tool", ["read_file", "list_files"])
async def test_following_the_offsets_gives_all_of_a_long_result(bench, tool):
    names = [f"{n:03}{'é' * 100}" for n in range(300)]
    whole = "".join(f"{name}\n" for name in names)
    for name in names:
        bench.put(f"dir/{name}")
    bench.put("file", whole)
    got, offset = "", 0
    while True:
        text = (await bench.run(tool, path="file" if tool == "read_file" else "dir", offset=offset)).text
        assert len(text) <= 16_000
        if not (cut := re.search(r"\n\[[\d,]+ characters cut.*offset=(\d+)", text)):
            break
        got, offset = got + text[: cut.start()], int(cut[1])
    assert offset and got + text == whole
