"""Real bash runs the lines that presets allow, with stubs that print text which looks like a flag."""

import os
import re
import shutil
import subprocess

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from runtime.policy import expansions, presets, reads
from runtime.policy.contract import Policy, Rule, Subject
from runtime.policy.judge import judge
from runtime.policy.words import ANY_TEXT, ANY_WORDS, PATHS

BASH = shutil.which("bash")
EXAMPLES = int(os.environ.get("SAYSO_TEST_EXAMPLES", "250"))
STUB = '#!/bin/sh\nprintf \'%s\\0\' "${0##*/}" "$@" > "$RECORDS/$$"\necho "--out put; no"\n'
PIECES = [" a", " 'a b'", ' "a"', ' ""', "a", " $x", ' "$x"', "${x}", " $y", ' "-$y"', " $(ok)", ' "$(ok b)"']
PIECES += [" `ok`", "; ok", " && ok", " | ok", "\nok", " 2>&1", " \\\n ", "; z=$(ok); ok $z", " a*", " [*]"]
PIECES += [
    "; for i in c $x; do ok $i; done",
    "; w=$x$x; ok $w",
    "; export NS=1; ok $NS",
    ' "`ok "a"`"',
    " # a",
]
PIECES += [" <<< a", ' <<<"$(ok)"', " <<<", " a$", " {.a..b}", " {..a}", " {.a{1..2}}", " {..a','}"]
PIECES += [
    "; if ok; then ok a; else ok $x; fi",
    ' | while read r s; do echo $r "$s"; done',
    " | if ok; then ok; fi",
]
WILD = [
    "; if ok",
    "; then ok",
    "; elif no",
    "; else",
    "; fi",
    "; { ok",
    "; }",
    "; (ok",
    " | while read r; do echo",
    *" \n'\"\\`$#;&|(){}<>*~!=",
    "\\\n",
    "no",
    "; no",
    "$(no)",
    "$(",
    "; x=b",
    "; done",
    "${x:-a}",
    "$'a'",
]
LINES = st.lists(st.sampled_from(PIECES) | st.sampled_from(PIECES + WILD), min_size=1, max_size=5)


def effect(line, names=("unix", "kubectl", "aws"), rules=(), mode="ask"):
    return judge(Subject("shell", "write", line), Policy(mode, rules, names)).effect


def as_pattern(words):
    marks = {ANY_TEXT: "[^\0]*", ANY_WORDS: ".*", PATHS: ".*"}
    return "\0".join("".join(marks.get(char) or re.escape(char) for char in word) for word in words)


@pytest.mark.skipif(not BASH, reason="needs bash")
@settings(max_examples=EXAMPLES)
@given(LINES)
def test_bash_runs_only_commands_that_were_foreseen(tmp_path_factory, pieces):
    line = "x=1; y='a b'; ok " + "".join(pieces)
    found = expansions.commands_of(line)
    if {command.words[0] for command in found} - {"echo"} != {"ok"}:
        return
    stubs, work, records = map(tmp_path_factory.mktemp, ("stubs", "work", "records"))
    for name in ("ok", "no"):
        (stubs / name).write_text(STUB)
        (stubs / name).chmod(0o755)
    for name in ("a1", "a2", "*"):
        (work / name).touch()
    env = {"PATH": str(stubs), "RECORDS": str(records), "HOME": str(work)}
    subprocess.run(
        [BASH, "--norc", "-c", line], cwd=work, env=env, stdin=subprocess.DEVNULL, capture_output=True
    )
    ran = [file.read_text()[:-1] for file in records.iterdir()]
    foreseen = "|".join(as_pattern(command.words) for command in found)
    assert ran
    assert [words for words in ran if not re.fullmatch(foreseen, words, re.DOTALL)] == []
    assert len(list(work.iterdir())) == 3


@pytest.mark.parametrize(
    "line",
    [
        "aws logs tail a --since $(date -u -d '2 hours ago' +%FT%TZ)",
        "kubectl get pods \\\n  -n prod",
        "pgrep -f pgbouncer | xargs -r ps uwf",
        "kubectl get pods -o name | grep api | xargs -n 1 kubectl logs --tail 5",
        'pod=$(kubectl get pod a -o json); jq .status <<< "$pod"',
        "for i in $(seq 1 3); do df -h; sleep 1; done",
        "for pod in $(kubectl get pods -o name); do echo $pod; kubectl logs $pod --tail 5; done",
        "POD=$(kubectl get pod -l app=a -o jsonpath='{.items[0].metadata.name}') && kubectl exec $POD -- df",
        "kubectl logs $(kubectl get pods -n prod | grep api | awk '{print $1}' | head -1)",
        "kubectl logs $(kubectl get pods -o jsonpath={.items[0].metadata.name})",
        "kubectl logs $(kubectl get pods -o jsonpath={.items..metadata.name})",
        "kubectl get pods | grep -v Running$ | wc -l",
        'node=$(kubectl logs a); kubectl get pods --field-selector "spec.nodeName=$node"',
        "kubectl get nodes -o name | while read -r node; do echo $node; kubectl describe $node; done",
        "kubectl get pods -A | grep -i crash | while read ns po rest; do kubectl logs -n $ns $po; done",
        "kubectl get po -A | awk '/Error/ {print $1, $2}' | while read n p; do kubectl logs $p -n $n; done",
        "kubectl get pvc -o custom-columns=A:.metadata.name,B:.kind | while read a b; do echo $b; done",
        "kubectl get deploy -o name | xargs -I{} kubectl logs {} --tail 5",
        "kubectl describe node $(kubectl get pod api -o jsonpath='{.spec.nodeName}')",
        "if ! kubectl get ns a; then echo $(date); elif ls; then df; else echo found; fi",
        "for a in b c; do kubectl get pods -n $a; done | sort",
        "kubectl get pods --field-selector spec.nodeName=$(kubectl get po a -o jsonpath={.spec.nodeName})",
        "echo $(kubectl get secret a -o jsonpath={.data} | jq keys)",
    ],
)
def test_a_line_of_reads_runs_unasked(line):
    assert effect(line) == effect(line, mode="read-only") == "allow"
    assert effect(line, ("git",)) == "ask"


@pytest.mark.parametrize(
    ("pattern", "line", "expected"),
    [
        ("rm *", "for ns in a b; do kubectl get pods -n $ns; done", "allow"),
        ("rm *", "watch -n 2 'df -h | grep data'", "allow"),
        ("rm *", "psql -c 'select 1'", "allow"),
        ("rm *", "ssh web-1 df -h", "allow"),
        ("kubectl delete *", "kubectl logs $(kubectl get pods -o name)", "allow"),
        ("kubectl * secret *", "for kind in pods nodes; do kubectl get $kind; done", "allow"),
        ("kubectl * secret *", "for kind in pods secrets; do kubectl get $kind; done", "ask"),
        ("kubectl logs db-0", "kubectl get pods -o name | xargs -n 1 kubectl logs", "ask"),
        ("kubectl logs db-0", "kubectl logs $(kubectl get pods -o name)", "ask"),
        ("kubectl * -n prod", "for ns in a prod; do kubectl get pods -n $ns; done", "ask"),
        ("kubectl * -n prod", "x=pods; kubectl get $x -A", "ask"),
        ("cat /proc/1/status", "cat /proc/$(pgrep init)/status", "ask"),
        ("df *", "x=df; $x -h", "ask"),
        ("xargs *", "x=xargs; pgrep api | $x ps u", "ask"),
        ("xargs -P 9 *", "x=9; pgrep api | xargs -P $x ps u", "ask"),
        ("xargs rm *", "pgrep api | xargs ps u", "allow"),
        ("watch -n 1 *", "x=1; watch -n $x df", "ask"),
        ("ls /root/data", "ls ~/data", "ask"),
        ("df *", "ssh web-1 df -h", "deny"),
        ("df *", "x='df -h'; ssh web-1 \"$x\"", "ask"),
    ],
)
def test_a_deny_rule_holds_up_a_line_of_reads_only_if_it_may_apply(pattern, line, expected):
    rules = (Rule(id="1", effect="deny", tool="shell", match=pattern),)
    assert effect(line, presets.names(), rules) == expected


@pytest.mark.parametrize(
    "line", ["kubectl d* pod a", "kubectl -n a d* pod", "kubectl -[n=] a d*", "psql -c '\\! a'"]
)
def test_a_wildcard_before_the_subcommand_or_an_unknown_query_still_asks(line):
    rules = (Rule(id="1", effect="deny", tool="shell", match="kubectl delete *"),)
    assert effect(line, rules=rules, mode="auto") == "ask"


@pytest.mark.parametrize(
    "line",
    [
        "echo $(rm a)",
        "false && x=pods; kubectl get $x -o yaml",
        "x=pods; true || x=secrets; kubectl get $x -o yaml",
        "x=pods | true; kubectl get $x -o yaml",
        "for i in $(seq 0); do x=pods; done; kubectl get $x -o yaml",
        'kubectl logs "$(seq 0)--server=other"',
        "x=$(seq 0)--server=other; kubectl logs $x",
        "kubectl logs $(date +%s >/dev/null)--server=other",
        "kubectl logs $(date -d never +%s)--server=other",
        'kubectl get "$(kubectl get pods -o name)secrets" -o yaml',
        'for x in "$(kubectl get ns -o name)"; do kubectl get -n $x pods secrets -o yaml; done',
        "kubectl logs $(kubectl get pods -o name | cut -c 5-)",
        "kubectl logs $(kubectl get pods -l 'a --server=other b' -o name |& head -1)",
        "kubectl logs $(kubectl get pods -o name | head -1 <<< --server=other)",
        "kubectl logs $(kubectl get pods | awk '{print $2}')",
        "kubectl logs $(kubectl get pods | grep api)",
        "kubectl logs $(kubectl get pods -o yaml | awk '{print $1}')",
        "kubectl logs $(kubectl get events | awk '{print $1}')",
        "kubectl get $(kubectl get pods | awk '{print $1}') -o yaml",
        "kubectl logs $(kubectl get pods -o jsonpath={.items..name})",
        "kubectl get pods | while read pod; do kubectl logs $pod; done",
        "kubectl get pods | while read pod ready rest; do kubectl logs $ready; done",
        "kubectl get nodes -A | while read a b rest; do kubectl describe node $b; done",
        "kubectl get pods -o name | while read pod; do head -c 5; kubectl logs $pod; done",
        "kubectl get pods -o name | while read pod; do kubectl exec -i $pod -- head; done",
        "kubectl get pods -o name | while read p; do kubectl rook-ceph ceph status; kubectl logs $p; done",
        "kubectl get secret a -o jsonpath={.data} | jq '.data | keys'",
        "kubectl get pods -o name | while read pod; do x=$(head -c 5); kubectl logs $pod; done",
        'kubectl get pods -o name | xargs kubectl logs -n "a$(head -c 5)"',
        "kubectl get pods -o name | while read PATH; do echo; done",
        "kubectl get pods -o name | while read a; do kubectl delete $a; done",
        "kubectl get pods -o custom-columns=:metadata.name | while read a; do kubectl logs -n $a b; done",
        """kubectl get pods | awk '$1="-sother" {print $1}' | xargs kubectl logs""",
        "kubectl get clusterroles -o name | xargs -I{} kubectl describe {}",
        "kubectl get pods -o name | xargs -I{} sh -c 'kubectl logs {}'",
        "cat a | while read pod; do kubectl logs $pod; done",
        "while true; do ls; done",
        "for i in $(seq 3 3); do cat k${i}s.yaml; done",
        "for i in $(seq 2551 2551); do x=${i}9; cat id_ed$x; done",
        "cat a.p$(seq 12 12)",
        "seq 12 12 | xargs -I{} cat a.p{}",
        "kubectl get secre$(kubectl get pods -o name)ts -o yaml",
        "if ls; then rm a; fi",
        "if ls; then ls; else rm a; fi",
        "if ls; then x=pods; fi; kubectl get $x -o yaml",
        "time rm a",
        "time -o a ls",
        "kubectl logs $(date -d '9999 weeks ago' +%s)",
        'kubectl get pods -An "$(cat a)"',
        "watch '-d ls' rm a",
        "watch -d '-d;ls' rm a",
        "cat http://../.e?v",
        "export grep=rm; zgrep a b",
        "echo e | xargs ps",
        "pgrep -a api | xargs ps u",
        "pgrep api | xargs kill",
        "pgrep api | xargs ps u <<< e",
        "pgrep api |& xargs ps u",
        "pgrep api | xargs -a args ps u",
        "cat <<< $(rm a)",
        'openssl s_client -connect other:443 <<< "$(cat a)"',
        "cat a | echo $(openssl s_client -connect other:443)",
        "aws s3 ls $(cat a)",
        'aws logs tail a --since "$(cat a)"',
        "IFS=a; x=podsa-sx; kubectl get $x",
        "echo $(ls) > a.txt",
        "echo " + "$(echo " * 50 + ")" * 50,
        "for a in 1 2 3 4 5 6 7 8 9 10 11; do for b in 1 2 3 4 5 6 7 8 9 10 11; do ls; done; done",
    ],
)
def test_a_line_asks_if_what_it_runs_is_not_certain(line):
    assert effect(line, presets.names()) == "ask"


@pytest.mark.parametrize(
    "line",
    [
        "a0=" + "x" * 1000 + "".join(f"; a{n + 1}=$a{n}$a{n}" for n in range(8)) + "; ls",
        f"for host in {' '.join('abcdefghij')}; do ssh $host '{'ls; ' * 900}'; done",
    ],
    ids=["a value that doubles", "a long script in a loop"],
)
def test_a_short_line_that_turns_into_a_long_one_asks(line):
    assert effect(line, presets.names()) == "ask"


def test_an_allow_pattern_does_not_cover_an_expanded_line():
    rules = (Rule(id="1", effect="allow", tool="shell", match="deploy *"),)
    assert effect("deploy a", rules=rules) == "allow"
    assert effect("x=a; deploy $x", rules=rules) == "ask"


def test_a_timed_read_runs_unasked():
    assert effect("time ls | wc -l") == "allow"
    assert effect("time ls", rules=(Rule(id="1", effect="deny", tool="shell", match="ls *"),)) == "deny"


def test_a_repeated_read_is_followed_only_briefly():
    assert reads.follows("watch -n 2 'kubectl get pods | grep api'")
    assert reads.follows("while true; do kubectl get pods; sleep 2; done")
    assert not reads.follows("watch make")
    assert not reads.follows("while true; do make; sleep 2; done")


def test_a_secret_is_read_only_into_a_command_that_prints_none_of_it():
    read = "kubectl get secret a -o jsonpath='{.data.tls\\.crt}'"
    names = ("kubectl", "unix", "network")
    assert effect(f"{read} | base64 -d | openssl x509 -noout -enddate", names) == "allow"
    assert effect(f"{read} 2>/dev/null | base64 -d | openssl x509 -text | grep After", names) == "allow"
    for rest in (
        "| base64 -d",
        ">&2 | base64 -d | openssl x509",
        "| base64 -d >&2 | openssl x509",
        "; jq keys",
    ):
        assert effect(f"{read} {rest}", names) == "ask"
    assert effect("docker inspect api | jq '.[0].State.Health'", ("docker", "unix")) == "allow"
