"""What a config file that is refused still takes away."""

import pytest

from bot.config import load_config
from bot.config.revocations import revocation
from hosts.web.host import signed_in
from runtime.approvals.requirements import Approvers, requirements_for
from runtime.protocol import Sender

FILE = """
people.ana = { ids = ["slack:U1", "telegram:1"], groups = ["sre"] }
people.ben = { ids = ["slack:U2"], groups = ["sre"] }
access = { admins = ["ana", "slack:U3"], members = ["ben"] }
policy.approvers = ["ana", "ben"]
policy.rules = [{ effect = "ask", tool = "shell", match = "rm *", approvers = ["group:sre"] }]
channels."slack:C1".members = ["ben", "slack:U4"]
http.tokens.ben = "${TOKEN}"
hooks.pager = { token = "token-of-the-hook", channel = "slack:C1" }
"""
BEN = Sender("slack:U2", "Ben")


@pytest.fixture
def refused(tmp_path):
    file, env = tmp_path / "config.toml", tmp_path / ".env"

    def refuse(old, new, variables="TOKEN=token-of-ben"):
        assert old in FILE
        file.write_text(FILE)
        env.write_text("TOKEN=token-of-ben")
        config = load_config(file, {})
        file.write_text(FILE.replace(old, new) + "limits.stpes = 3")
        env.write_text(variables)
        return revocation(config)

    return refuse


def may_vote(found, sender, with_rule=False):
    requirements = requirements_for(found.settings, "slack:C1", found.settings.policy.rules[:with_rule])
    return not Approvers(found.access, requirements, BEN, "slack:C1").objection(sender, "slack:C1")


@pytest.mark.parametrize(
    ("old", "new", "lost"),
    [
        ("", "", []),
        ('"slack:U3"', '" Slack: u3"', []),
        ('members = ["ben"]', 'members = ["group:sre"]', []),
        ('members = ["ben"]', 'members = "ben"', []),
        ('approvers = ["ana", "ben"]', 'approvers = ["group:sre"]', []),
        ('approvers = ["group:sre"]', 'approvers = ["ben", "ana"]', []),
        ('"ana", "slack:U3"', '"ana"', ["slack:U3"]),
        ('"ben", "slack:U4"', '"ben"', ["slack:U4"]),
        (', "telegram:1"', "", ["ana"]),
        ('["slack:U2"], groups = ["sre"]', '["slack:U2"]', ["ben"]),
        ('approvers = ["ana", "ben"]', 'approvers = ["ana"]', ["ben"]),
        ('approvers = ["group:sre"]', 'approvers = ["ana"]', ["ben"]),
        ('"${TOKEN}"', '"another-token"', ["ben"]),
        ("hooks.pager", "# hooks.pager", ["hook:pager"]),
    ],
)
def test_only_those_whom_the_file_drops_lose_rights(refused, old, new, lost):
    assert refused(old, new).lost_rights == lost


def test_a_name_that_is_left_behind_in_the_lists_keeps_nothing(refused):
    found = refused("people.ben", "# people.ben", variables="a broken line")
    for sender in (BEN, signed_in("ben", "ben"), signed_in("ben", "Ben", via=BEN.account)):
        assert not (found.access.knows(sender) or may_vote(found, sender) or may_vote(found, sender, True))
    assert found.lost_rights == ["ben"] and may_vote(found, Sender("slack:U1", "Ana"))


def test_a_member_who_is_no_longer_an_approver_may_ask_but_not_vote(refused):
    found = refused('approvers = ["ana", "ben"]', 'approvers = ["ana"]')
    assert found.access.admits(BEN, "slack:C1") and not may_vote(found, BEN)


def test_a_refused_file_gives_no_new_right(refused):
    found = refused('admins = ["ana",', 'admins = ["ben", "slack:U9", "ana",')
    assert not found.access.is_admin(BEN) and not found.access.knows(Sender("slack:U9", ""))


def test_a_file_that_is_not_toml_takes_nothing(refused):
    assert refused("people.ben =", "people.ben") is None
