import tomli_w

from tests.fakes.pagerduty import FakePagerDuty
from tests.fakes.slack import FakeSlack


async def test_each_group_is_looked_up_and_each_fault_has_its_fix(examine):
    async with FakeSlack() as slack, FakePagerDuty() as pagerduty:
        slack.user_groups["S01"] = ["ana"]
        config = {
            "slack": slack.config(),
            "people": {"ana": {"ids": [slack.account("ana")]}, "ben": {"ids": [slack.account("ben")]}},
            "access": {"admins": ["group:sre"]},
            "policy": {"approvers": ["admins", "group:script"]},
            "groups": {
                "sre": {"slack": "S01"},
                "pager": pagerduty.config(),
                "script": {"command": ["printf", r"ben\nnew@example.com"]},
                "broken": {"command": ["false"]},
            },
        }
        seen = await examine(tomli_w.dumps(config))
        seen.one("ok", "The group sre has ana.")
        seen.one("warning", "pager is empty now", "an escalation policy uses it")
        seen.one("warning", "script lists new@example.com", "[people] entry")
        seen.one("fault", "groups.broken", "exited with code 1", "Run the command")
        seen.one("warning", "Every admin comes from a group")
        seen.one("warning", "not admitted", "ben.")

        slack.scopes.remove("usergroups:read")
        (await examine(tomli_w.dumps(config))).one("fault", "groups.sre", "add the scope usergroups:read")
