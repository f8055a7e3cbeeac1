import pytest

from runtime.tools.contract import BadCall


@pytest.mark.parametrize("layout", ["apart", "in the folder", "in write", "is write", "another channel's"])
async def test_tools_can_read_skills_but_never_write_them(sandboxed, home, layout):
    top = home.parent / "work"
    skills = top / "docs/runbooks"
    (skills / "drafts").mkdir(parents=True)
    (skills / "disk.md").write_text("Run df.")
    listed = {"skills": [skills, later := top / "docs/later"]}
    channels = {
        "in the folder": {"slack:C1": listed | {"workspace": {"path": top}}},
        "another channel's": {"slack:C2": listed, "slack:C1": {"workspace": {"path": top}}},
    }
    write = {"in write": [top], "is write": [skills, skills / "drafts"]}
    bench = sandboxed(channels=channels.get(layout, {"slack:C1": listed}), write=write.get(layout, []))

    result = await bench.sh(
        f"cat {skills}/disk.md; echo x > {skills}/disk.md; echo x > {skills}/drafts/new.md;"
        f"rm {skills}/disk.md; mv {skills} {skills}2; mv {top}/docs {top}/old;"
        f"mkdir {later}; echo x > {later}/new.md"
    )
    assert (
        "Run df." in result.text and (await bench.run("read_file", path=skills / "disk.md")).text == "Run df."
    )
    for path in (skills / "disk.md", skills / "drafts/new.md", later / "new.md"):
        with pytest.raises(BadCall, match="read-only"):
            await bench.preview("write_file", path=path, content="x")
    assert list(top.rglob("*.md")) == [skills / "disk.md"] and (skills / "disk.md").read_text() == "Run df."
