"""What a post to a hook says, and whether its signature holds."""

import copy
import hmac
import json
import random
import time
from datetime import UTC, datetime

import pytest

from hosts.web.alerts import proof
from hosts.web.alerts.parse import MOST_DEPTH, Hook, parse_alert
from tests.fakes import alert_samples as sample

EVENT_BRIDGE = {"detail-type": "CloudWatch Alarm State Change", "resources": ["arn:alarm"]}
# Each has the title, whether it is critical, and payloads of one problem, of which only the last resolves it.
STORIES = [
    ("Disk", False, [sample.alertmanager("Disk", status=status) for status in ("firing", "resolved")]),
    (
        "Queue depth",
        True,
        [sample.grafana_legacy(*at) for at in (("alerting", 9), ("no_data", 0), ("ok", 1))],
    ),
    (
        "Checkout is down",
        False,
        [sample.pagerduty(what) for what in ("triggered", "acknowledged", "annotated", "resolved")],
    ),
    (
        "KeyError: 'cart'",
        False,
        [*map(sample.sentry_event, "ab"), *map(sample.sentry_issue, ("assigned", "resolved"))],
    ),
    ("Slow", True, [sample.sentry_metric(action) for action in ("critical", "warning", "resolved")]),
    ("api-5xx", False, [sample.sns(sample.alarm(at), at) for at in ("ALARM", "INSUFFICIENT_DATA", "OK")]),
    ("db-critical", True, [sample.alarm(state, "db-critical") for state in ("ALARM", "OK")]),
    (
        "lag",
        False,
        [EVENT_BRIDGE | {"detail": {"alarmName": "lag", "state": {"value": at}}} for at in ("ALARM", "OK")],
    ),
    ("Disk is full", True, [sample.datadog(at) for at in ("Triggered", "Re-Triggered", "Recovered")]),
    ("Uptime", False, [sample.google_cloud(state) for state in ("open", "closed")]),
    ("CPU", False, [sample.azure(condition) for condition in ("Fired", "Resolved")]),
    (
        "acme/api: CI on main (failure)",
        False,
        [sample.github_run("failure", 1), sample.github_run("success", 2)],
    ),
    ("x", True, [{"title": "x", "severity": "Critical"}, {"title": "x", "severity": "low", "status": "OK"}]),
]


def parse(data, headers=None, **paths):
    return parse_alert(Hook("h", **paths), headers or {}, json.dumps(data).encode())


@pytest.mark.parametrize(("title", "critical", "payloads"), STORIES, ids=[story[0] for story in STORIES])
def test_one_problem_has_one_group_from_its_start_to_its_end(title, critical, payloads):
    first, *_ = alerts = [parse(payload) for payload in payloads]
    assert (first.title, first.critical, first.update) == (title, critical, "")
    assert len({alert.group for alert in alerts}) == 1 and len({alert.key for alert in alerts}) == len(alerts)
    assert [alert.resolved for alert in alerts] == [False] * (len(alerts) - 1) + [True]


def test_an_events_time_is_read_in_each_senders_form():
    when, earlier = "2020-01-01T10:00:00Z", "2020-01-01T09:00:00Z"
    cloud, azure, run = (
        sample.google_cloud("closed"),
        sample.azure("Resolved"),
        sample.github_run("failure", 1),
    )
    cloud["incident"] |= {"started_at": 1577869200, "ended_at": 1577872800}
    azure["data"]["essentials"] |= {
        "firedDateTime": earlier,
        "resolvedDateTime": "2020-01-01T10:00:00.0000001Z",
    }
    run["workflow_run"]["updated_at"] = when
    alarm = sample.alarm("OK") | {"StateChangeTime": "2020-01-01T10:00:00.000+0000"}
    payloads = [
        sample.pagerduty("resolved", at="2020-01-01T11:00:00+01:00"),
        sample.sns(alarm, "1", Timestamp="2020-01-01T10:00:09Z"),
        sample.sns("disk full", "2", Timestamp=when),
        EVENT_BRIDGE | {"detail": {"alarmName": "lag", "state": {"value": "OK", "timestamp": when}}},
        sample.datadog("Recovered") | {"date": "1577872800000"},
        *(cloud, azure, run),
    ]
    assert {parse(payload).happened_at for payload in payloads} == {datetime(2020, 1, 1, 10, tzinfo=UTC)}
    assert parse(payloads[0], key=("event.data.title",)).happened_at is None
    for unclear in ("soon", "2020-01-01T10:00:00", "0001-01-01T00:00:00+01:00", "nan", 1e99):
        assert parse(sample.pagerduty("resolved", at=unclear)).happened_at is None


def test_different_problems_have_different_groups():
    others = [sample.pagerduty("triggered", "Q2"), sample.sns(sample.alarm("ALARM", "b"), "1")]
    others += [sample.sns("disk full", "2"), sample.sns("disk gone", "3")]
    payloads = [story[2][0] for story in STORIES] + others
    assert len({parse(payload).group for payload in payloads}) == len(payloads)


def test_a_group_is_as_severe_as_its_worst_firing_alert():
    group = sample.alertmanager("Slow")
    worst = sample.alertmanager("Down", "CRITICAL", runbook_url="https://wiki.example/down")["alerts"][0]
    alert = parse(group | {"alerts": [*group["alerts"], worst]})
    assert (alert.title, alert.name, alert.severity) == ("Down (2 alerts)", "Down", "critical")
    assert alert.critical and alert.runbook_url == "https://wiki.example/down"
    assert not parse(group | {"alerts": [*group["alerts"], worst | {"status": "resolved"}]}).critical


def test_pagerduty_goes_by_priority_and_then_by_urgency():
    cases = [("P1", "low"), (None, "high"), ("P3", "high"), (None, "low")]
    found = [parse(sample.pagerduty("triggered", priority=p, urgency=u)).critical for p, u in cases]
    assert found == [True, True, False, False]


def test_on_aws_a_name_can_say_that_it_is_critical():
    names = {"DbCritical": True, "db-non-critical": False, "NonCritical": False, "db": False}
    assert {name: parse(sample.alarm("ALARM", name)).critical for name in names} == names
    assert parse(sample.sns(sample.alarm("ALARM"), "1", TopicArn=f"{sample.TOPIC}-critical")).critical


def test_only_a_senders_own_delivery_id_marks_a_repeat():
    def is_repeat(payload, header):
        return parse(payload, {header: "1"}).key == parse(payload, {header: "1"}).key

    assert is_repeat(sample.pagerduty("triggered"), "X-Webhook-Id")
    assert is_repeat(sample.sentry_event("a"), "Request-ID")
    assert is_repeat(sample.github_run("failure", 1), "X-GitHub-Delivery")
    assert is_repeat(sample.sns("x", "id"), "Any") and is_repeat({}, "Idempotency-Key")
    assert not is_repeat({"title": "x"}, "X-Webhook-Id")  # Elsewhere it may name the webhook itself.


def test_paths_name_the_fields_of_any_other_sender():
    paths = {"key": ("check.id", "hosts.0"), "title": ("check.name", "a.b"), "severity": "rank=5, 4"}

    def post(resolved="up", **changes):
        data = {"check": {"id": 0, "name": "Ping"}, "hosts": ["db1"], "a.b": "lost", "rank": 5, "up": False}
        return parse(data | changes, resolved=resolved, **paths)

    assert (post().title, post().critical, post().resolved) == ("Ping: lost", True, False)
    assert post(up=True, rank=1, at=2).group == post().group != post(hosts=["db2"]).group
    assert post(up=True).resolved and post(up="Closed").resolved and not post(rank=1).critical
    assert post("up=false").resolved and not post("up=false", up=True).resolved
    assert post(check=None, hosts=[], at=1).group != post(check=None, hosts=[], at=2).group


def test_an_sns_confirmation_becomes_a_command_only_if_it_is_safe_to_paste():
    def command(**fields):
        alert = parse(sample.sns("Visit it.", "1", "SubscriptionConfirmation", **fields), key=("TopicArn",))
        assert not alert.group
        return alert.next_step

    assert f"--region eu-west-1 --topic-arn {sample.TOPIC} " in command(Token="ab12")
    assert not command(Token="ab; id") and not command(Token="ab", TopicArn=sample.TOPIC + "$(id)")
    assert "Unsubscribe" not in parse(sample.sns(sample.alarm("ALARM"), "1")).body


def test_depth_is_limited_even_inside_an_sns_message():
    deepest = "[" * MOST_DEPTH + "]" * MOST_DEPTH
    assert parse(json.loads(deepest)).group
    for data in ([json.loads(deepest)], sample.sns('{"a":' * 100_000, "1")):
        with pytest.raises(ValueError, match="nested more than 100"):
            parse(data)


def test_a_field_of_the_wrong_type_never_stops_an_alert():
    def places(value):
        keys = value if isinstance(value, dict) else range(len(value)) if isinstance(value, list) else ()
        return [found for key in keys for found in [(value, key), *places(value[key])]]

    chance = random.Random(1)
    for _ in range(3000):
        data = copy.deepcopy(chance.choice(chance.choice(STORIES)[2]))
        holder, key = chance.choice(places(data))
        holder[key] = chance.choice([None, 0, True, "", "\ud800", [], [None], {}, {"id": []}])
        alert = parse(data)
        assert alert.title or alert.update


def test_signatures():
    def signed(body=b"{}", secret=b"s3"):
        return hmac.new(secret, body, "sha256").hexdigest()

    def holds(**headers):
        return proof.signature_matches("s3", {k.replace("_", "-"): v for k, v in headers.items()}, b"{}")

    assert holds(X_PagerDuty_Signature=f"v1={signed(secret=b'old')}, v1={signed()}")
    assert holds(Sentry_Hook_Signature=signed()) and holds(X_Hub_Signature_256=f"sha256={signed()}")
    assert holds(X_Grafana_Alerting_Signature=signed())
    for age, fresh in ((0, True), (400, False)):
        at = str(int(time.time()) - age)
        signature = signed(f"{at}:{{}}".encode())
        assert holds(X_Grafana_Alerting_Signature=signature, X_Grafana_Alerting_Timestamp=at) == fresh
    for wrong in ("", ",", "é\udcff", signed(b"[]"), signed(secret=b""), signed()[:-1]):
        assert not holds(Sentry_Hook_Signature=wrong) and not holds(X_PagerDuty_Signature=f"v1={wrong}")
