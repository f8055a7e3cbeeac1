import os

import pytest

from runtime.secrets import Secrets
from runtime.settings import Settings
from runtime.skills import scanning
from runtime.skills.library import SkillLibrary
from runtime.skills.reading import read
from runtime.tools.contract import BadCall
from runtime.tools.workspace.workspaces import Workspaces

SECRET = "marker-token-0123456789"
SKILL = "---\nname: disk-full\ndescription: >\n  Frees a full disk,\n  café-style.\n---\n# Steps\n\nRun df.\n"


class Shelf:
    def __init__(self, home):
        self.home, self.root = home, home / "runbooks"
        self.root.mkdir()

    def put(self, name, content):
        (path := self.root / name).parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(content if isinstance(content, bytes) else content.encode())
        return path

    def load(self, paths=None, **keys):
        skills = {"paths": paths or [self.root], **keys}
        workspace = {"path": self.home / "workspace", "sandbox": "off"}
        settings = Settings.model_validate({"skills": skills, "workspace": workspace})
        self.workspaces = Workspaces(settings, [self.home / "private.md"], {})
        self.secrets = Secrets({"token": SECRET})
        self.library = SkillLibrary(settings, self.workspaces, self.secrets)
        self.catalog, self.warnings = self.library.of(""), "\n".join(self.library.warnings(""))
        return {skill.name: skill.description for skill in self.catalog.skills}

    def read(self, name, file="", offset=0):
        where = self.workspaces.of(""), self.workspaces.never_skills
        return read(self.catalog.named(name), file, offset, *where, self.secrets).text


@pytest.fixture
def shelf(tmp_path):
    return Shelf(tmp_path.resolve())


@pytest.mark.parametrize(
    "saved",
    [
        SKILL.encode(),
        SKILL.replace("\n", "\r\n").encode("utf-8-sig"),
        SKILL.replace("\n", "\r\n").encode("utf-16"),
        SKILL.replace("\n", "\r").encode(),
        ("\n" + SKILL.replace("---\n", "--- \n").replace(": ", ":\u00a0")).encode(),
    ],
    ids=["plain", "windows", "utf-16", "old mac", "spaces"],
)
def test_a_skill_reads_the_same_however_it_was_saved(shelf, saved):
    shelf.put("Disk/SKILL.md", saved)
    assert shelf.load() == {"disk-full": "Frees a full disk, café-style."} and not shelf.warnings
    assert shelf.read("Disk Full").endswith("# Steps\n\nRun df.\n")


def test_each_file_loads_or_gets_a_warning_with_the_cause(shelf):
    shelf.put(
        "k8s/PodDown.md", "---\ntitle: T\n---\n# PodDown\n<!-- x -->\n## Meaning\n\nIt is\ndown.\n\nMore."
    )
    shelf.put("node/PodDown.MD", "Another one.")
    shelf.put("failover/README.md", "+++\nweight = 1\n+++\nFailover\n========\nPromote it.")
    shelf.put(".agents/skills/colon/SKILL.md", "---\nname: colon\ndescription: Use when: late\n---\nBody.")
    shelf.put(".agents/skills/colon/references/notes.md", "This belongs to the skill.")
    shelf.put("404/skill.md", "---\nname: 404\n---\nNot found.")
    shelf.put("latin.md", "Größe prüfen.".encode("cp1252"))
    for name, content in {"empty.md": "", "binary.md": b"PK\0\0", "old.docx": "x", ".git/a.md": "x"}.items():
        shelf.put(name, content)
    os.mkfifo(shelf.root / "pipe.md")
    assert shelf.load([shelf.root, shelf.home / "missing"]) == {
        "PodDown": "It is down.",
        "node/PodDown": "Another one.",
        "failover": "Promote it.",
        "colon": "Body.",
        "404": "Not found.",
        "latin": "Gr\ufffd\ufffde pr\ufffdfen.",
    }
    causes = [
        "PodDown.MD is loaded as node/PodDown, because",
        "SKILL.md is loaded, but its YAML is not valid in line 3",
        "skill.md is loaded, but it has no description",
        "latin.md is loaded, but some of its characters cannot be read",
        "empty.md is left out: It has no text",
        "binary.md is left out: It is not UTF-8",
        "old.docx is left out: Only Markdown",
        "pipe.md is left out: It is not a regular file",
        "missing is left out: No such file",
    ]
    assert [cause for cause in causes if cause not in shelf.warnings] == []
    assert len(shelf.warnings.splitlines()) == len(causes)


def test_nothing_outside_the_path_is_read_and_secrets_are_masked(shelf):
    (shelf.home / "private.md").write_text("private")
    shelf.put("db/SKILL.md", f"---\ndescription: Log in with {SECRET}.\n---\nUse {SECRET}.")
    shelf.put("db/.env", "A=private")
    shelf.put("..data/mounted.md", "Kubernetes links to its files like this.")
    links = {"mounted.md": "..data/mounted.md", "out.md": "../private.md", "up": "..", "db/loop": "."}
    for name, target in links.items():
        (shelf.root / name).symlink_to(target)
    assert list(shelf.load()) == ["db", "mounted"]
    assert shelf.warnings.count("leads outside") == 2
    assert SECRET not in shelf.catalog.index + shelf.read("db")
    for file in ("../out.md", "../../private.md", str(shelf.home / "private.md"), "../up/private.md"):
        with pytest.raises(BadCall, match="leads outside"):
            shelf.read("db", file)
    with pytest.raises(BadCall, match="holds credentials"):
        shelf.read("db", ".env")


def test_what_tools_can_write_never_counts_as_a_skill(shelf):
    shelf.put("good.md", "Good.")
    (shelf.home / "private.md").write_text("private")
    shelf.load()
    (folder := shelf.workspaces.of("slack:C1").folder).mkdir()
    (folder / "planted.md").write_text("Planted.")
    (folder / "link").symlink_to(shelf.root)
    assert list(shelf.load([shelf.home])) == ["good"]
    with pytest.raises(BadCall, match="in a channel's folder"):
        shelf.read("good", str(folder / "planted.md"))
    assert shelf.load([folder, folder / "link"]) == {}
    assert "It is a workspace" in shelf.warnings and "Tools can replace the link" in shelf.warnings


@pytest.mark.parametrize(
    ("count", "described", "listed"), [(3, True, 3), (100, False, 100), (400, False, 150)]
)
def test_the_index_fits_its_budget_and_words_find_the_rest(shelf, count, described, listed):
    for number in range(count):
        shelf.put(f"book-{number:03}.md", f"About topic{number}. " + "Words. " * 200)
    shelf.load(index_chars=1800)
    index = shelf.catalog.index
    assert len(index) <= 1800 and ("topic0" in index) == described and ("keywords" in index) != described
    assert index.count("book-") == shelf.catalog.listed == pytest.approx(listed, rel=0.05)
    assert shelf.catalog.matching(f"the words on topic{count - 1}")[0].name == f"book-{count - 1:03}"


def test_a_path_with_too_many_files_says_so(shelf, monkeypatch):
    monkeypatch.setattr(scanning, "MOST_ENTRIES", 3)
    for name in "abc":
        shelf.put(f"{name}.md", "Text.")
    assert list(shelf.load()) == ["a", "b"] and "has over 3 files" in shelf.warnings


@pytest.mark.parametrize(
    ("name", "url", "expected"),
    [
        ("KubePodCrashLooping", "", "kube-pod-crash-looping"),
        ("Other", "https://runbooks.example/kubernetes/kubepodcrashlooping/", "kube-pod-crash-looping"),
        ("KubePodCrashLooping", "https://git.example/blob/main/Disk%20Full.md?plain=1#top", "Disk Full"),
        ("", "https://git.example/disk-full/README.md", "Disk Full"),
        ("", "https://wiki.example/all#disk-full", "Disk Full"),
        ("Other", "http://[bad/../../etc/passwd", None),
        ("", "", None),
    ],
)
def test_an_alert_names_a_runbook(shelf, name, url, expected):
    for file in ("kube-pod-crash-looping.md", "Disk Full.md"):
        shelf.put(file, "Text.")
    shelf.load()
    found = shelf.catalog.for_alert(name, url)
    assert (found and found.name) == expected
