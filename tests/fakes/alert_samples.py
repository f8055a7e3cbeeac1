"""Small payloads in the shapes that the senders document. They are model-written."""

import json


def alertmanager(name, severity="warning", status="firing", group=None, **notes):
    labels = {"alertname": name, "severity": severity}
    alert = {"status": status, "labels": labels, "annotations": notes, "fingerprint": name}
    return {"version": "4", "groupKey": group or name, "status": status, "alerts": [alert]}


def grafana_legacy(state, value):
    rule = {"ruleId": 7, "ruleName": "Queue depth", "orgId": 1, "tags": {"severity": "critical"}}
    return rule | {"title": f"[{state}] Queue depth", "state": state, "evalMatches": [{"value": value}]}


def pagerduty(what, incident="Q1", title="Checkout is down", priority=None, urgency="low", at=None):
    status = what if what in ("acknowledged", "resolved") else "triggered"
    data = {"id": incident, "type": "incident", "title": title, "status": status, "urgency": urgency}
    data["priority"] = priority and {"id": "PSO1", "summary": priority, "type": "priority_reference"}
    if what == "annotated":
        data = {"incident": {"id": incident, "summary": title}, "id": "N1", "content": "Looking now"}
    event = {"id": f"{what}-{incident}", "event_type": f"incident.{what}", "resource_type": "incident"}
    event |= {"id": f"{what}-{incident}-{at}", "occurred_at": at} if at else {}
    return {"event": event | {"data": data}}


def sentry_event(event, level="error"):
    details = {"event_id": event, "title": "KeyError: 'cart'", "level": level}
    details["issue_url"] = "https://sentry.example/api/0/issues/41/"
    return {"action": "triggered", "data": {"event": details, "triggered_rule": "New errors"}}


def sentry_issue(action):
    return {"action": action, "data": {"issue": {"id": "41", "title": "KeyError: 'cart'", "level": "error"}}}


def sentry_metric(action):
    return {
        "action": action,
        "data": {"metric_alert": {"id": "4", "alert_rule": {"id": "9", "name": "Slow"}}},
    }


TOPIC = "arn:aws:sns:eu-west-1:123456789012:alarms"


def alarm(state, name="api-5xx"):
    arn = f"arn:aws:cloudwatch:eu-west-1:123456789012:alarm:{name}"
    return {"AlarmName": name, "AlarmArn": arn, "NewStateValue": state, "NewStateReason": f"It is {state}."}


def sns(message, id, kind="Notification", **more):
    envelope = {"Type": kind, "MessageId": id, "TopicArn": TOPIC, "Signature": "c2lnbmVk"}
    envelope["UnsubscribeURL"] = "https://sns.example/?Action=Unsubscribe"
    return envelope | {"Message": message if isinstance(message, str) else json.dumps(message)} | more


def datadog(transition):
    title = f"[P1] [{transition}] Disk is full"
    return {"alert_cycle_key": "c1", "alert_transition": transition, "title": title, "alert_priority": "P1"}


def google_cloud(state):
    return {
        "incident": {"incident_id": "0.ab", "policy_name": "Uptime", "state": state, "severity": "Warning"}
    }


def azure(condition):
    essentials = {"alertId": "/a/1", "alertRule": "CPU", "severity": "Sev3", "monitorCondition": condition}
    return {"schemaId": "azureMonitorCommonAlertSchema", "data": {"essentials": essentials}}


def github_run(conclusion, number):
    run = {"id": number, "name": "CI", "head_branch": "main", "conclusion": conclusion}
    source = {"repository": {"full_name": "acme/api"}, "sender": {"login": "ana"}}
    return {"action": "completed", "workflow_run": run} | source
