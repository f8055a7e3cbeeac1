from runtime.access import Access
from runtime.approvals.roster import Rosters
from runtime.settings import Settings


def settings_with(channels, admins=1):
    people = {name: {"ids": [f"slack:U{name}"]} for name in ("ana", "ben", *(f"a{n}" for n in range(admins)))}
    access = {"admins": list(people)[2:], "members": ["ana", "ben"]}
    return Settings.model_validate({"people": people, "access": access, "channels": channels})


def test_channels_share_only_what_they_have_in_common():
    both = {"approvers": ["ana", "ben", "admins"]}
    channels = {"slack:C1": both, "slack:C2": both | {"members": ["ana"]}, "slack:C3": both, "slack:C4": {}}
    settings = settings_with(channels)
    refused = Access(settings_with(channels | {"slack:C3": both | {"members": ["ben"]}}))
    rosters = Rosters(settings, Access(settings, refused))
    assert [(rosters.of(each).usual.people, rosters.of(each).shut_out) for each in channels] == [
        (["a0", "ana", "ben"], []),
        (["a0", "ana"], ["ben"]),
        (["a0", "ben"], ["ana"]),
        (["a0"], []),
    ]


def test_the_admins_are_not_checked_again_for_each_channel(monkeypatch):
    checks, is_admin = [], Access.is_admin
    monkeypatch.setattr(Access, "is_admin", lambda *given: checks.append(1) or is_admin(*given))
    settings = settings_with({f"slack:C{n}": {"members": [f"a{n}"]} for n in range(20)}, admins=20)
    rosters = Rosters(settings, Access(settings))
    rosters.of("slack:C0")
    for_one = len(checks)
    assert all(len(rosters.of(channel).usual.people) == 20 for channel in settings.channels)
    assert len(checks) == for_one
