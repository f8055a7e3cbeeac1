async def test_the_skills_are_counted_and_each_fault_is_named(examine, home):
    (home / "runbooks").mkdir()
    for number in range(60):
        (home / f"runbooks/runbook-{number}.md").write_text("Text.")
    (home / "runbooks/empty.md").touch()
    seen = await examine(
        '[skills]\npaths = ["runbooks"]\nindex_chars = 500\n[channels."terminal:local"]\nskills = ["gone"]\n'
    )
    seen.one("ok", "skills.paths has 60 skills")
    seen.one("warning", "the index has no room", "skills.index_chars")
    seen.one("warning", "empty.md is left out: It has no text")
    seen.one("warning", f"{home}/gone is left out: No such file")
