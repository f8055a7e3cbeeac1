"""Recognises each monitoring system's payload by its shape. A reader returns None for any other shape."""

import json
import re
from contextlib import suppress
from dataclasses import replace
from typing import Any

from hosts.web.alerts.fields import (
    Reading,
    at,
    digest,
    is_critical,
    is_resolved,
    joined,
    latest_time,
    table,
    text,
)
from runtime.protocol import CRITICAL_MEMBER

_TITLES = ("title", "summary", "alertname", "name", "message", "text")
_STATES = ("status", "state")
_SEVERITIES = ("severity", "level", "priority")
_TOPIC = re.compile(r"arn:aws[a-z-]{0,20}:sns:([a-z0-9-]{1,40}):[0-9]{12}:[A-Za-z0-9_.-]{1,256}")
_GITHUB_FAILURES = ("failure", "error", "timed_out", "startup_failure")


def read(data: Any) -> Reading:
    for reader in _READERS:
        if reading := reader(data):
            return reading
    return _unknown(data)


def unwrapped(data: Any) -> Any:
    """Parse the JSON inside an SNS envelope, and leave out the signature and the link that unsubscribes."""
    if not _is_sns(data):
        return data
    data = {key: value for key, value in data.items() if not key.startswith(("Sign", "Unsubscribe"))}
    with suppress(ValueError):
        if isinstance(message := json.loads(text(data, "Message")), dict):
            data["Message"] = message
    return data


def _unknown(data: Any) -> Reading:
    """Group by content, apart from the state and the severity, which change while the problem lasts."""
    fields = data if isinstance(data, dict) else {}
    changing = [name for name in (*_STATES, *_SEVERITIES) if text(fields, name)]
    rest = {name: value for name, value in fields.items() if name not in changing}
    return Reading(
        key=fields.get("groupKey") or rest or data or "empty",
        title=text(fields, *_TITLES),
        resolved=any(is_resolved(text(fields, name)) for name in _STATES),
        severity=text(fields, *_SEVERITIES, "labels.severity"),
        name=text(fields, "alertname", "name", "labels.alertname"),
        runbook_url=text(fields, "runbook_url", "annotations.runbook_url"),
    )


def _alertmanager(data: Any) -> Reading | None:
    """Grafana's unified alerting has this shape too. A group is as severe as its worst firing alert.

    `startsAt` cannot order the posts: an alert whose silence ends fires again with its old start.
    """
    if not (isinstance(alerts := at(data, "alerts"), list) and alerts):
        return None

    def label(alert: Any, *names: str) -> str:
        return text(table(alert, "labels") | table(data, "commonLabels"), *names)

    firing = [alert for alert in alerts if text(alert, "status") != "resolved"]
    critical = [alert for alert in firing if any(is_critical(label(alert, name)) for name in _SEVERITIES)]
    worst, count = (critical or firing or alerts)[0], len(firing or alerts)
    notes, name = table(worst, "annotations") | table(data, "commonAnnotations"), label(worst, "alertname")
    members = {CRITICAL_MEMBER + digest(label(alert, "alertname"))[:16] for alert in critical}
    members |= {digest(at(alert, "fingerprint") or at(alert, "labels"))[:16] for alert in firing}
    group = _unknown(data)
    return replace(
        group,
        title=(joined(name, text(notes, "summary")) or group.title) + f" ({count} alerts)" * (count > 1),
        severity=label(worst, *_SEVERITIES),
        critical=bool(critical),
        name=name,
        runbook_url=text(notes, "runbook_url", "runbook"),
        members=tuple(members),
    )


def _grafana_legacy(data: Any) -> Reading | None:
    if not ((name := text(data, "ruleName")) and (state := text(data, "state"))):
        return None
    return Reading(
        key=[text(data, "orgId"), text(data, "ruleId"), name],
        title=joined(name, text(data, "message")),
        resolved=state == "ok",
        update=state.capitalize() if state in ("paused", "pending") else "",
        severity=text(data, "tags.severity", "tags.priority"),
        name=name,
        runbook_url=text(data, "tags.runbook_url"),
    )


def _pagerduty(data: Any) -> Reading | None:
    """An incident's priority is its severity. Without one, high urgency counts as critical."""
    event = table(data, "event")
    if not (text(event, "event_type") and table(event, "data")):
        return None
    resource, _, what = text(event, "event_type").partition(".")
    if resource != text(event, "resource_type") and resource != "incident":
        return None
    delivery = Reading(None, "", delivery_header="X-Webhook-Id", delivery_id=text(event, "id"))
    if resource != "incident":
        return replace(delivery, title=joined(f"{resource}.{what}", text(event, "data.summary")))
    details = event["data"]
    # A note or a responder has an id of its own, and refers to its incident.
    incident = table(details, "incident") or table(details, "incident_role_assignments.0.incident") or details
    priority, urgency = text(incident, "priority.summary", "priority.name"), text(incident, "urgency")
    is_over = text(incident, "status") == "resolved"
    return replace(
        delivery,
        key=text(incident, "id") or None,
        title=joined(text(incident, "title", "summary"), text(details, "content", "message")),
        resolved=what == "resolved",
        update="" if what in ("triggered", "reopened", "resolved") else _in_words(what),
        severity="" if is_over else priority or urgency,
        critical=not is_over and (is_critical(priority) if priority else urgency == "high"),
        happened_at=latest_time(event, "occurred_at"),
    )


def _sentry(data: Any) -> Reading | None:
    action, details = text(data, "action"), table(data, "data")
    delivery = Reading(None, "", resolved=action == "resolved", delivery_header="Request-ID")
    if action and (rule := table(details, "metric_alert.alert_rule")):
        name, severity = text(rule, "name"), "" if delivery.resolved else action
        title = joined(name, text(details, "description_text"))
        return replace(delivery, key=["rule", text(rule, "id")], title=title, severity=severity, name=name)
    if action and (event := table(details, "event") or table(details, "error")):
        in_url = re.search(r"/issues/(\d+)", text(event, "issue_url", "web_url"))
        issue = text(event, "issue_id") or (in_url[1] if in_url else "")
    elif action and (event := table(details, "issue")):
        issue = text(event, "id")
    elif action and text(details, "comment_id"):
        event, issue, action = {"title": text(details, "comment")}, text(details, "issue_id"), "commented"
    elif action and table(details, "installation"):
        return replace(delivery, title=f"Sentry's integration was {action}")
    elif text(data, "project") and (event := table(data, "event")):  # This is the older WebHooks plugin.
        issue, action = text(data, "id") if text(event, "event_id") else "", "triggered"
    else:
        return None
    if not issue:
        return None
    return replace(
        delivery,
        key=["issue", issue],
        title=text(event, "title", "message") or text(data, "message"),
        update="" if action in ("triggered", "created", "unresolved", "resolved") else _in_words(action),
        severity=text(event, "level"),
        name=text(details, "triggered_rule"),
    )


def _is_sns(data: Any) -> bool:
    return bool(text(data, "Type") and text(data, "TopicArn"))


def _sns(data: Any) -> Reading | None:
    if not _is_sns(data):
        return None
    topic, kind, message = text(data, "TopicArn"), text(data, "Type"), at(data, "Message")
    if kind == "SubscriptionConfirmation":
        title = f"SNS asks to send {topic} here. If that topic is yours, confirm the subscription"
        reading = Reading(None, title, next_step=_confirmation(topic, text(data, "Token")))
    elif kind == "UnsubscribeConfirmation":
        reading = Reading(None, f"The subscription to {topic} was removed, so its alerts no longer arrive")
    else:
        subject = text(data, "Subject")
        reading = read(message if isinstance(message, dict) else {"title": subject, "message": message})
        severity = reading.severity or _severity_in(topic.rpartition(":")[2])
        when = reading.happened_at or latest_time(data, "Timestamp")
        reading = replace(reading, title=reading.title or subject, severity=severity, happened_at=when)
    return replace(reading, delivery_header="", delivery_id=text(data, "MessageId"))


def _confirmation(topic: str, token: str) -> str:
    """Write the command that confirms a subscription. People paste it into a shell, so both are checked."""
    if not ((arn := _TOPIC.fullmatch(topic)) and re.fullmatch(r"[A-Za-z0-9]{1,1000}", token)):
        return ""
    flags = f"--region {arn[1]} --topic-arn {topic} --authenticate-on-unsubscribe true --token {token}"
    return f"aws sns confirm-subscription {flags}"


def _severity_in(name: str) -> str:
    """AWS has no severities, so teams put the word in the name of an alarm or a topic."""
    return "critical" if re.search(r"(?i)(?<!non)(?<!non[ _-])critical", name) else ""


def _cloudwatch(data: Any) -> Reading | None:
    """Read an alarm, directly or from EventBridge."""
    name = text(data, "AlarmName", "detail.alarmName")
    if not (name and (state := text(data, "NewStateValue", "detail.state.value"))):
        return None
    description = text(data, "AlarmDescription", "detail.configuration.description")
    runbook = re.search(r"(?i)runbook\W{1,4}(https?://[^\s)]+)", description)
    return Reading(
        key=text(data, "AlarmArn", "resources.0") or [text(data, "AWSAccountId"), text(data, "Region"), name],
        title=name,
        resolved=state == "OK",
        update="Insufficient data" if state == "INSUFFICIENT_DATA" else "",
        severity=_severity_in(name),
        name=name,
        runbook_url=runbook[1] if runbook else "",
        happened_at=latest_time(data, "StateChangeTime", "detail.state.timestamp"),
    )


def _datadog(data: Any) -> Reading | None:
    """Its payload is a template that the user writes. Fields are known by their variables' names."""
    fields = {name.lower(): value for name, value in data.items()} if isinstance(data, dict) else {}
    transition = text(fields, "alert_transition", "transition")
    key = text(fields, "alert_cycle_key", "cycle_key", "aggreg_key", "alert_id", "monitor_id")
    if not (transition and key):
        return None
    title = re.sub(r"\A(?:\[[^\]]*\] *)+", "", text(fields, "alert_title", "title", "event_title"))
    return Reading(
        key=[
            key,
            "" if text(fields, "alert_cycle_key", "cycle_key") else text(fields, "alert_scope", "scopes"),
        ],
        title=title,
        resolved=is_resolved(transition),
        severity=text(fields, "alert_priority", "priority", "severity"),
        happened_at=latest_time(fields, "date"),
    )


def _google_cloud(data: Any) -> Reading | None:
    incident = table(data, "incident")
    if not ((key := text(incident, "incident_id")) and (name := text(incident, "policy_name"))):
        return None
    title, resolved = joined(name, text(incident, "summary")), is_resolved(text(incident, "state"))
    when = latest_time(incident, "started_at", "ended_at")
    return Reading(key, title, resolved, severity=text(incident, "severity"), name=name, happened_at=when)


def _azure(data: Any) -> Reading | None:
    alert = table(data, "data.essentials")
    if not ((key := text(alert, "alertId")) and (name := text(alert, "alertRule"))):
        return None
    title, resolved = joined(name, text(alert, "description")), is_resolved(text(alert, "monitorCondition"))
    when = latest_time(alert, "firedDateTime", "resolvedDateTime")
    return Reading(key, title, resolved, severity=text(alert, "severity"), name=name, happened_at=when)


def _github(data: Any) -> Reading | None:
    if not (text(data, "sender.login") or text(data, "zen")):
        return None
    repository, reading = text(data, "repository.full_name"), _github_event(data)
    key = None if reading.key is None else [repository, reading.key]
    title = joined(repository, reading.title)
    return replace(reading, key=key, title=title, delivery_header="X-GitHub-Delivery")


def _github_event(data: dict[str, Any]) -> Reading:
    action = text(data, "action")
    if text(data, "zen"):
        return Reading(None, "GitHub's ping arrived")
    for kind in ("deployment_status", "workflow_job", "workflow_run", "check_run"):
        if run := table(data, kind):
            name, outcome = text(run, "name", "environment"), text(run, "conclusion", "state")
            branch = text(run, "head_branch", "check_suite.head_branch")
            title = f"{name or kind}{branch and f' on {branch}'} ({outcome or action})"
            # Most runs pass, so only a failure may open a thread.
            update = "" if outcome in _GITHUB_FAILURES else _in_words(outcome or action or "updated")
            key, when = [kind, name, branch], latest_time(run, "completed_at", "updated_at")
            return Reading(key, title, outcome == "success", update, name=name, happened_at=when)
    for kind in ("alert", "issue"):
        if item := table(data, kind):
            title = text(item, "title", "security_advisory.summary", "rule.description", "secret_type")
            opened = action in ("created", "create", "opened", "reopened", "reopened_by_user", "reintroduced")
            state = text(item, "state")
            severity = text(item, "security_advisory.severity", "rule.security_severity_level", "severity")
            is_over = state not in ("", "open") or action in ("resolved", "resolve", "fixed")
            return Reading(
                key=[kind, text(item, "html_url", "id", "number")],
                title=title or f"{kind} {text(item, 'number', 'id')}",
                resolved=is_over,
                update="" if opened and "comment" not in data else _github_update(data, action),
                severity="" if is_over else severity,
                happened_at=latest_time(item, "updated_at"),
            )
    subjects = (name for name in data if table(data, name) and name not in ("repository", "sender"))
    subject = "push" if "commits" in data else next(subjects, "event")
    return Reading(data, joined(_in_words(f"{subject} {action}".strip()), text(data.get(subject), "title")))


def _github_update(data: dict[str, Any], action: str) -> str:
    return _in_words(f"comment {action}" if "comment" in data else action or "updated")


def _in_words(event: str) -> str:
    return re.sub(r"[._]", " ", event).capitalize()


_READERS = (
    _sns,
    _alertmanager,
    _grafana_legacy,
    _pagerduty,
    _sentry,
    _cloudwatch,
    _datadog,
    _google_cloud,
    _azure,
    _github,
)
