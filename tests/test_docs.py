import re
from pathlib import Path

import pytest

from bot.config import load_config
from runtime.approvals.requirements import requirements_for
from runtime.approvals.satisfiable import check_satisfiable

ROOT = Path(__file__).parent.parent
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
RECIPES = re.findall(r"```toml\n(.*?)```", (ROOT / "docs/policy.md").read_text(), re.DOTALL)
ENVIRON = {
    "KUBECONFIG": "/etc/sayso/prod.kubeconfig",
    "PAGERDUTY_TOKEN": "pagerduty-marker-0123456789",
    "ALERT_TOKEN": "hook-marker-token-0123456789",
}


@pytest.mark.parametrize("number", range(len(RECIPES)))
def test_each_policy_recipe_is_a_working_config(tmp_path, number):
    (tmp_path / "config.toml").write_text(RECIPES[number])
    settings = load_config(tmp_path / "config.toml", ENVIRON).settings
    check_satisfiable(settings, frozenset(["slack", "telegram"]))
    assert settings.model_fields_set & {"policy", "channels"}


def test_the_on_call_recipe_notifies_the_rota_of_its_hooks_prompts_and_then_escalates(tmp_path):
    (recipe,) = [each for each in RECIPES if "[groups.oncall]" in each]
    (tmp_path / "config.toml").write_text(recipe)
    settings = load_config(tmp_path / "config.toml", ENVIRON).settings
    channel = settings.hooks["alertmanager"].channel
    requirements = requirements_for(settings, channel)
    assert settings.labelled("prod") == [channel] and requirements.notify == ("group:oncall",)
    assert [to for _, to in requirements.escalations] == ["group:sre", "slack:C0456ENG"]


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    for path, anchor in re.findall(r"\]\((?!https?:)([\w./-]*)#?([\w-]*)\)", page.read_text()):
        target = page.parent / path if path else page
        assert target.exists()
        text = target.read_text() if anchor else ""
        headings = [re.sub(r"[^\w -]", "", line).strip() for line in re.findall(r"(?m)^#+ (.*)", text)]
        assert not anchor or anchor in [heading.lower().replace(" ", "-") for heading in headings]


def test_the_tests_behind_the_guarantees_exist():
    names = re.findall(r"`([\w/]*test_\w+)`", (ROOT / "docs/guarantees.md").read_text())
    files = [ROOT / (name if "/" in name else f"tests/e2e/{name}") for name in names]
    assert files and not [file for file in files if not file.with_suffix(".py").exists()]
