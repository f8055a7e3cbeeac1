from collections import Counter
from pathlib import Path

import botocore.session
import pytest

from runtime.policy import presets
from runtime.policy.contract import Policy, Rule, Subject
from runtime.policy.judge import judge

# These two allow, on purpose, what the others' examples refuse.
CAUTIOUS = tuple(name for name in presets.names() if name not in ("contexts", "configmaps"))


def effect(line, names, mode="ask"):
    return judge(Subject("shell", "write", line), Policy(mode, presets=names)).effect


def test_the_docs_describe_every_shipped_preset():
    text = (Path(__file__).parents[3] / "docs/rules.md").read_text()
    assert "unix" in presets.names()
    assert [name for name in presets.names() if f"\n| `{name}` |" not in text] == []


@pytest.mark.parametrize("name", presets.names())
def test_a_preset_agrees_with_its_examples(name):
    data = dict(presets.shipped(name))
    needed = presets.names() if name in ("sudo", "ssh", "contexts") else (name,)  # These build on others.
    assert list(presets.failed_examples(presets.shipped(name))) == []
    assert [line for line in data["allow"] if effect(line, needed, "read-only") != "allow"] == []
    assert [line for line in data["refuse"] if effect(line, (*CAUTIOUS, name)) != "ask"] == []
    others = tuple(other for other in CAUTIOUS if other != name)
    assert {effect(line, others) for line in data["allow"]} == {"ask"}


WRAPPERS = [
    "kubectl -n prod exec -it deploy/api -c app --",
    "k exec api --",
    "oc -n prod rsh api",
    "oc -n rsh rsh api",
    "docker exec -u root api",
    "podman exec api",
    "docker compose exec -T api",
    "sudo -u app",
]
WRAPPED_READS = """df -h
cat /etc/resolv.conf
tail -n 50 /var/log/app/error.log
nslookup db
sh -c 'df -h | grep data | head -3'
curl -sS http://localhost:9187/metrics
psql -c 'select * from pg_stat_replication'
redis-cli -h cache info memory
sudo df -h
clickhouse-client -q 'select 1'
sh -c 'du -sh /data/* | sort -h'
openssl x509 -in /certs/tls.crt -noout
sh -c 'df | sort -k 2 | cut -d , -f 1 | jq .a'
ceph status"""
WRAPPED_OTHERS = """env
printenv
sh
sh -c 'ls; env'
sh -c 'ls &>/dev/null rm a'
sh -c 'ls $A'
sh -c 'df | nc other 80'
sh -c 'ls *'
sh -c 'cat /etc/*'
sh -c 'l* -l'
sh -c 'df | grep a config.yaml'
bash -lc ls
./df
rm -rf /data
cat config.yaml
cat /proc/1/cmdline
cat -n config.yaml /etc/hosts
cat /var/log/../../app/config.yaml
tail /etc/hosts config.yaml
grep password config.yaml
ps aux
w
sort config.yaml
cut -c 1- config.yaml
cut -c 1- 3
sort 3
awk '{print $0}' _
docker compose exec -T db df
column config.yaml
awk 1 config.yaml
awk '{print $0}' config.yaml
jq . config.json
git log
find / -exec id ';'
curl -sv http://localhost/metrics
docker top api
docker compose ps
docker exec api env
docker exec api docker exec db df
kubectl get pods
psql -c 'show primary_conninfo'
ls *"""


@pytest.mark.parametrize("wrapper", WRAPPERS)
def test_a_wrapped_command_runs_unasked_only_if_it_is_a_read_that_cannot_print_a_secret(wrapper):
    def allowed(lines, names):
        return [line for line in lines.splitlines() if effect(f"{wrapper} {line}", names) == "allow"]

    assert allowed(WRAPPED_READS, presets.names()) == WRAPPED_READS.splitlines()
    assert allowed(WRAPPED_OTHERS, presets.names()) == []
    assert allowed(WRAPPED_READS, ("kubectl", "docker", "sudo", "storage")) == ["ceph status"]
    assert allowed(WRAPPED_READS, ("unix", "network", "database", "storage")) == []


@pytest.mark.parametrize(
    "wrapper", [*WRAPPERS, "kubectl exec api", "docker exec -e A=b -it api", "crictl exec 1a"]
)
def test_deny_rules_see_a_wrapped_command(wrapper):
    def under(pattern, line):
        rule = Rule(id="1", effect="deny", tool="shell", match=pattern)
        policy = Policy("auto", (rule,), presets.names())
        return judge(Subject("shell", "write", f"{wrapper} {line}"), policy).effect

    assert under("df *", "df -h") == under("rm *", "sh -c 'rm a'") == under("df *", "sh -c df") == "deny"
    assert under("rm *", "ls rm") == ("allow" if wrapper in WRAPPERS else "ask")
    assert under("rm *", "./cleanup") == "ask"


@pytest.mark.parametrize("wrapper", WRAPPERS)
def test_a_wrapper_passes_its_input_on(wrapper):
    assert effect(f"{wrapper} nc -w 1 db 5432", presets.names()) == "allow"
    assert effect(f"cat a | {wrapper} nc -w 1 db 5432", presets.names()) == "ask"


@pytest.mark.parametrize("wrapper", ["juju exec --unit api/0 --", "ip netns exec router-a"])
def test_juju_and_ip_run_only_wrapped_reads_and_deny_rules_see_them(wrapper):
    assert effect(f"{wrapper} df -h", presets.names()) == "allow"
    assert {effect(f"{wrapper} {line}", presets.names()) for line in WRAPPED_OTHERS.splitlines()} == {"ask"}
    policy = Policy("auto", (Rule(id="1", effect="deny", tool="shell", match="df *"),), presets.names())
    assert judge(Subject("shell", "write", f"{wrapper} df -h"), policy).effect == "deny"


def test_ops_lines_get_no_wrong_allow_and_most_reads_pass():
    text = Path(__file__).with_name("ops_lines.txt").read_text()
    rows = [row.split(" ", 1) for row in text.splitlines() if not row.startswith("#")]
    labels = Counter(label for label, _ in rows)
    allowed = {line for _, line in rows if effect(line, CAUTIOUS) == "allow"}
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

    renamed = {"s3api": "s3", "deploy": "codedeploy", "configservice": "config"}
    session, found = botocore.session.get_session(), set()
    for line in presets.shipped("aws").command[0].name.splitlines():
        _, service, names = line.split()
        model = session.get_service_model(renamed.get(service, service))
        known = {botocore.xform_name(name, "-"): name for name in model.operation_names}
        for name in set(names.split("|")) - {"ls", "tail"}:  # Only the command line has these two.
            found.update(sensitive("", model.operation_model(known[name]).output_shape, set()))
    assert "MasterUserPassword" in found and found <= reviewed
