"""Skills, from the config to the model and the chat."""

import hashlib
import re

import pytest

from runtime.skills import library
from tests.fakes.model import Reply
from tests.stage import shell

pytestmark = pytest.mark.only_on("sqlite")

SKILL = "---\nname: disk-full\ndescription: Frees a full disk.\nallowed-tools: shell Bash(*)\n---\n"
LONG = "".join(f"Step {number}: look again.\n" for number in range(1500))


def reads(name, **more):
    return Reply(calls=[("read_skill", {"name": name, **more})])


@pytest.fixture
def s(telegram, monkeypatch):
    monkeypatch.setattr(library, "FRESH_SECONDS", 0)
    (telegram.folder / "runbooks/disk-full/scripts").mkdir(parents=True)
    (telegram.folder / "runbooks/disk-full/SKILL.md").write_text(SKILL + LONG)
    (telegram.folder / "runbooks/disk-full/scripts/free.sh").write_text("echo freed")
    telegram.config["skills"] = {"paths": ["runbooks"]}
    return telegram


async def test_a_skill_is_found_read_whole_and_audited_and_grants_nothing(s):
    def goes_on(request):
        return reads("disk-full", offset=int(re.search(r"offset=(\d+)", request.results[-1])[1]))

    script = reads("disk-full", file="scripts/free.sh")
    replies = reads("my disk"), reads("disk-full"), goes_on, goes_on, script, shell("touch ran")
    s.model.on("no space", *replies)
    await s.start()
    await s.ask("no space left")
    await s.prompt()
    found, *parts, file = s.model.requests[-1].results
    assert "- disk-full: Frees a full disk." in found and "scripts/free.sh" in parts[0]
    assert "".join(re.sub(r"(?m)\n?^\[.*\]$\n?", "", part) for part in parts) == SKILL + LONG
    assert file.endswith("echo freed") and not (s.work / "ran").exists()
    (system,) = {request.system for request in s.model.requests}
    assert "- disk-full: Frees a full disk." in system and "Step 1" not in system
    hashes = [hashlib.sha256(text.encode()).hexdigest() for text in [SKILL + LONG] * 3 + ["echo freed"]]
    assert [entry["sha256"] for entry in s.audit("skill.read")] == hashes
    await s.say("!skills")
    assert "- disk-full: Frees a full disk." in (await s.sees("This channel has 1 skill.")).text


async def test_a_long_page_can_be_read_whole_in_a_small_window(s):
    parts = []

    def goes_on(request):
        parts.append(request.results[-1])
        more = re.search(r"offset=(\d+)", parts[-1])
        return reads("disk-full", offset=int(more[1])) if more else Reply("I have read it.")

    page = SKILL + LONG[:9000]
    (s.folder / "runbooks/disk-full/SKILL.md").write_text(page)
    s.config["model"]["context_tokens"] = 8000
    s.model.on("no space", reads("disk-full"), *[goes_on] * 10)
    await s.start()
    await s.ask("no space left")
    await s.sees("I have read it.")
    assert (
        len(parts) > 1
        and "".join(re.sub(r"(?m)\A(\[.*\]\n)+|\n\[.*\]\Z", "", each) for each in parts) == page
    )


async def test_edits_reloads_and_a_channels_own_list_take_effect(s):
    async def told(place=None):
        await s.ask("hello", place=place)
        await s.idle()
        return s.model.requests[-1]

    other = s.chat.group(2)
    s.config["channels"][other.channel] = {"skills": []}
    await s.start()
    assert (await told()).system == (await told()).system
    without = await told(other)
    assert "disk-full" not in without.system and "read_skill" not in without.tools
    await s.ask("!skills", place=other)
    await s.sees("This channel has no skills", other)

    (s.folder / "runbooks/failover.md").write_text("# Failover\n\nPromote the replica.")
    (s.folder / "runbooks/disk-full/SKILL.md").write_text("")
    system = (await told()).system
    assert "- failover: Promote the replica." in system and "disk-full" not in system
    await s.say("!skills")
    await s.sees("SKILL.md is left out: It has no text")

    (s.folder / "db.md").write_text("Vacuum it.")
    s.config["channels"][other.channel] = {"skills": ["db.md"]}
    s.write_config()
    await s.app.reload()
    s.model.on("hello", reads("failover"), reads("db"), Reply("Done."))
    request = await told(other)
    assert "- db: Vacuum it." in request.system and "failover" not in request.system
    assert "No skill has that name" in request.results[0] and request.results[1].endswith("Vacuum it.")
