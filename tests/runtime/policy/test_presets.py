from collections import Counter
from pathlib import Path

import botocore.session
import pytest

from runtime.policy import presets
from runtime.policy.contract import Policy, Subject
from runtime.policy.judge import judge


def effect(line, names, mode="ask"):
    return judge(Subject("shell", "write", line), Policy(mode, presets=names)).effect


def test_the_docs_describe_every_shipped_preset():
    text = (Path(__file__).parents[3] / "docs/rules.md").read_text()
    assert "unix" in presets.names()
    assert [name for name in presets.names() if f"\n| `{name}` |" not in text] == []


@pytest.mark.parametrize("name", presets.names())
def test_a_preset_agrees_with_its_examples(name):
    data = dict(presets.shipped(name))
    assert list(presets.failed_examples(presets.shipped(name))) == []
    assert [line for line in data["allow"] if effect(line, (name,), "read-only") != "allow"] == []
    assert [line for line in data["refuse"] if effect(line, presets.names()) != "ask"] == []
    others = tuple(other for other in presets.names() if other != name)
    assert {effect(line, others) for line in data["allow"]} == {"ask"}


def test_ops_lines_get_no_wrong_allow_and_most_reads_pass():
    text = Path(__file__).with_name("ops_lines.txt").read_text()
    rows = [row.split(" ", 1) for row in text.splitlines() if not row.startswith("#")]
    labels = Counter(label for label, _ in rows)
    allowed = {line for _, line in rows if effect(line, presets.names()) == "allow"}
    wrong = [line for label, line in rows if label != "read" and line in allowed]
    missed = [line for label, line in rows if label == "read" and line not in allowed]
    assert len(rows) >= 150
    assert set(labels) == {"read", "write", "runs", "secret", "remote"}
    assert wrong == []
    assert len(missed) <= labels["read"] / 10


def test_each_aws_operation_exists_and_botocore_marks_no_secret_in_its_output():
    # These are ids and addresses, and a pending password that RDS shows only as asterisks.
    reviewed = {
        "SSEKMSKeyId",
        "KMSMasterKeyID",
        "IPAddress",
        "IpAddressV4",
        "IpAddressV6",
        "PrivateIpAddress",
    }
    reviewed |= {"MasterAccountEmail", "Email", "Name", "MasterUserPassword"}

    def sensitive(name, shape, seen):
        if shape.metadata.get("sensitive"):
            yield name
        elif shape.name not in seen:
            seen.add(shape.name)
            items = [(name, getattr(shape, key)) for key in ("member", "value") if hasattr(shape, key)]
            for inner, member in (*getattr(shape, "members", {}).items(), *items):
                yield from sensitive(inner, member, seen)

    session, found = botocore.session.get_session(), set()
    for line in presets.shipped("aws").command[0].name.splitlines():
        _, service, names = line.split()
        model = session.get_service_model(service.removesuffix("api"))
        known = {botocore.xform_name(name, "-"): name for name in model.operation_names}
        for name in set(names.split("|")) - {"ls", "tail"}:  # Only the command line has these two.
            found.update(sensitive("", model.operation_model(known[name]).output_shape, set()))
    assert "MasterUserPassword" in found and found <= reviewed
