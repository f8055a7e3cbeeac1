import pytest

from bot.config import load_config
from runtime.approvals.satisfiable import check_satisfiable
from runtime.protocol import StartupError

SLACK = 'slack = { bot_token = "xoxb-1", app_token = "xapp-1" }\n'
PAGERDUTY = 'groups.g = { pagerduty = "PI7DH85", token = "a-pagerduty-key" }\n'
WRITABLE = 'workspace.write = ["shared"]\n'


def load(tmp_path, text):
    (tmp_path / "config.toml").write_text(text)
    settings = load_config(tmp_path / "config.toml", {}).settings
    check_satisfiable(settings, frozenset(["slack"]))
    return settings


@pytest.mark.parametrize(
    ("text", "fault"),
    [
        ("groups.g = {}", "one source"),
        (SLACK + 'groups.g = { slack = "S01", command = ["true"] }', "one source"),
        (SLACK + 'groups.g.slack = "sre"', "not its name or handle"),
        ('groups.g.slack = "S01"', "Slack is not set up"),
        (
            SLACK + "\n".join(f'groups.g{n} = {{ slack = "S0{n}", refresh = "10s" }}' for n in range(4)),
            "20 lookups",
        ),
        ('groups.g.pagerduty = "PI7DH85"', "token: it is missing"),
        ('groups.g = { command = ["true"], token = "abc" }', "only a group with pagerduty"),
        ('groups.g = { command = ["true"], refresh = "15m" }', 'to "10m"'),
        ('groups.g.command = "./oncall.sh"', "in a list"),
        ('groups."a:b".command = ["true"]', "plain name"),
        (WRITABLE + 'groups.g.command = ["shared/oncall.sh"]', "it runs .* which tools could rewrite"),
        (WRITABLE + 'groups.g.command = ["cat", "shared/rota"]', "it reads .* which tools could rewrite"),
        (WRITABLE + 'groups.g.command = ["sh", "-c", "cat <shared/rota"]', "tools could rewrite"),
        (WRITABLE + 'groups.g = { command = ["rota"], env.PATH = "shared" }', "tools could rewrite"),
        ('people.a.email = "Ana <a@b.c>"', "one address"),
        ('people.a.email = "a@b.c"\npeople.b.email = "A@b.c"', "also belongs to a"),
        ('access.members = ["group:g"]', r"add \[groups.g\]"),
        (PAGERDUTY + 'access.members = ["slack:*"]\npolicy.approvers = ["group:g"]', "have an `email`"),
        (
            SLACK + 'groups.g.slack = "S01"\naccess.members = ["slack:U01"]\n'
            'policy = { approvers = ["group:g"], quorum = 2 }',
            "nobody could approve",
        ),
    ],
)
def test_a_fault_in_a_group_is_named(tmp_path, text, fault):
    with pytest.raises(StartupError, match=fault):
        load(tmp_path, text)


def test_a_group_that_is_not_known_yet_could_meet_any_quorum(tmp_path):
    text = 'groups.g.slack = " s01 "\naccess.members = ["group:g"]\n'
    text += 'policy = { approvers = ["group:g"], quorum = 3, self_approval = false }'
    assert load(tmp_path, SLACK + text).groups["g"].slack == "S01"
