import re
from pathlib import Path

import pytest

from bot.config import load_config
from runtime.approvals.satisfiable import check_satisfiable

ROOT = Path(__file__).parent.parent
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
RECIPES = re.findall(r"```toml\n(.*?)```", (ROOT / "docs/policy.md").read_text(), re.DOTALL)


@pytest.mark.parametrize("number", range(len(RECIPES)))
def test_each_policy_recipe_is_a_working_config(tmp_path, number):
    (tmp_path / "config.toml").write_text(RECIPES[number])
    settings = load_config(tmp_path / "config.toml", {"KUBECONFIG": "/etc/sayso/prod.kubeconfig"}).settings
    check_satisfiable(settings, frozenset(["slack", "telegram"]))
    assert settings.model_fields_set & {"policy", "channels"}


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    for path, anchor in re.findall(r"\]\((?!https?:)([\w./-]*)#?([\w-]*)\)", page.read_text()):
        target = page.parent / path if path else page
        assert target.exists()
        text = target.read_text() if anchor else ""
        headings = [re.sub(r"[^\w -]", "", line).strip() for line in re.findall(r"(?m)^#+ (.*)", text)]
        assert not anchor or anchor in [heading.lower().replace(" ", "-") for heading in headings]
