import re
from dataclasses import dataclass

import pytest

from bot.doctor.report import Report
from bot.doctor.run_checks import run_checks


@dataclass
class Seen:
    text: str

    def of(self, level):
        """Each finding of this level, with its fix."""
        return re.findall(rf"^  {level} +(.*(?:\n +Fix: .*)?)", self.text, re.MULTILINE)

    def one(self, level, *words):
        found = [entry for entry in self.of(level) if all(word in entry for word in words)]
        assert len(found) == 1, self.text
        return found[0]

    def only(self, level, *words):
        """It is the one fault or warning in the report."""
        assert self.of("fault") + self.of("warning") == [self.one(level, *words)], self.text

    def calm(self):
        assert not self.of("fault") + self.of("warning"), self.text


@pytest.fixture
def home(tmp_path):
    (tmp_path / "bot").mkdir()
    return tmp_path / "bot"


@pytest.fixture
def probe(monkeypatch):
    """What the sandbox's probe says. The real one runs in the test of the whole command."""
    said = [""]
    monkeypatch.setattr("runtime.tools.workspace.sandbox.probe", lambda workspace: said[0])
    monkeypatch.setattr("bot.doctor.sandbox._attempts", lambda workspace: (["everything"], []))
    return said


@pytest.fixture
def examine(home, capsys, probe):
    async def run(toml="", *, bare=False, **environ):
        """Unless `bare`, the warnings that a config has no platform or model are left out."""
        access = "" if bare or "[access]" in toml else '\n[access]\nadmins = ["slack:U01", "slack:U02"]\n'
        (home / "config.toml").write_text(toml + access)
        await run_checks(home / "config.toml", {"PATH": "/usr/bin:/bin", **environ}, Report())
        text = capsys.readouterr().out
        assert "Could not check" not in text or "on purpose" in text, text
        assert all("Fix: " in entry for entry in Seen(text).of("(?:warning|fault)")), text
        return Seen(text if bare else re.sub(r"  warning  No (platform|model) is set up.*\n.*\n", "", text))

    return run
