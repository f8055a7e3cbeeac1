"""Lines are only judged here, and never run."""

import pytest

from runtime.policy.contract import Policy, Rule, Subject
from runtime.policy.judge import check_rule, judge


def effect(line, mode="ask", **patterns):
    rules = tuple(Rule(id="r", effect=e, tool="shell", match=m) for e, ms in patterns.items() for m in ms)
    for rule in rules:
        check_rule(rule)
    return judge(Subject("shell", "write", line), Policy(mode, rules)).effect


def limited(line):
    return effect(line, "auto", deny=["rm *", "kubectl delete *"], allow=["*"])


@pytest.mark.parametrize("joint", ["&&", ";", "||", "|", "&", "|&", "\n", "\n\\\n", "# x\n"])
def test_every_command_in_a_line_must_be_allowed(joint):
    assert effect(f"ls {joint} touch m", allow=["ls *"]) == "ask"


@pytest.mark.parametrize(
    "line",
    [
        *('echo "$(touch m)"', "echo `touch m`", "echo <(touch m)", "echo x > m", "echo x >/dev/null2"),
        *("echo ${x:-`touch m`}", "echo <<E\n`touch m`\nE", "echo $x", "echo $'a'", "echo >&m", "echo < m"),
        *("echo *", "echo a?", "echo [ab]", "echo {a,b}", "echo {1..3}", "echo ~", "echo a=~"),
        *("echo {x}>/dev/null", "./echo", "/tmp/echo", "A=1 echo", "env echo", "(echo)", "echo\rx"),
        *("echo 'a", "echo |", "echo;;", "", "# echo", "echo \0"),
    ],
)
def test_only_literal_words_are_allowed(line):
    assert effect(line, allow=["echo *"]) == "ask"


@pytest.mark.parametrize(
    "quiet", ["", "2>&1", ">/dev/null", "2> /dev/null", "&>/dev/null", ">/dev/null 2>&1"]
)
def test_a_pipeline_of_allowed_commands_runs(quiet):
    line = f"grep ERROR app.log {quiet} | head -5"
    assert effect(line, allow=["grep *", "head *"]) == "allow"
    assert effect(line + " | tee out", allow=["grep *", "head *"]) == "ask"


@pytest.mark.parametrize(
    ("pattern", "allowed", "asked"),
    [
        ("ls", ["ls", "'ls' # list"], ["ls -l", "lsof", "ls >/dev/null -l"]),
        ("grep *", ["grep 'a|$(b)*' é", 'grep "a$" HEAD~1 {}', r"grep a\ b"], []),
        ("echo '*'", ["echo '*'"], ["echo a", "echo *"]),
        ("svc status api-*", ["svc status api-1"], ["svc status api-1 db", "svc status 'api-1 db'"]),
        ("kubectl * pods *", ["kubectl get pods -A"], ["kubectl pods", "kubectl -n pods delete ns"]),
        ("cat logs/*", ["cat logs/a/b"], ["cat logs/../key"]),
        ("curl https://*.example.com/*", ["curl https://a.example.com/b"], ["curl https://b/.example.com/"]),
        ("./deploy *", ["./deploy api"], ["deploy api", "cd /tmp && ./deploy api"]),
        ("ssh web uptime *", ["ssh web uptime -p"], ["ssh web uptime '; id'"]),
        (
            "kubectl --context a get *",
            ["kubectl --context a get po"],
            ["kubectl --context a get --context b"],
        ),
        ("kubectl get --context=* *", ["kubectl get --context=a po"], ["kubectl get --context=a -s b"]),
        ("kubectl get -* *", ["kubectl get -A po"], ["kubectl get --server=b"]),
        ("kubectl *", ["kubectl get po -nkube-system -ojson --show-labels"], ["kubectl get -As b"]),
        ("git *", ["git grep -c a", "git push -u origin"], ["git clone -u x y", "git fetch --upload=x"]),
        ("sudo *", ["sudo git log"], ["sudo git -c a=b log", "sudo PATH=. ls"]),
    ],
)
def test_what_a_wildcard_stands_for(pattern, allowed, asked):
    assert [line for line in allowed + asked if effect(line, allow=[pattern, "cd *"]) == "allow"] == allowed


@pytest.mark.parametrize(
    "line",
    [
        *("kubectl get --server=x", "kubectl get -sx", "kubectl get --as a", "kubectl get --as_group=a"),
        *("kubectl get '--kubeconfig' x", "kubectl get --con\\text x", "git -c a=b log", "git --exec-path=."),
        *("find . -exec id ';'", "systemctl status -lH x", "systemctl status --ho x", "ssh -voA=b x"),
        *("docker -Hx ps", "docker -c x ps", "tar xf a --to-com=id", "tar xIf id a", "rg --pre=id a"),
        "printf -v PATH .",
    ],
)
def test_a_wildcard_never_covers_another_program_or_endpoint(line):
    assert effect(line, allow=[line.split()[0] + " *", "*"]) == "ask"
    assert effect(line, allow=[line]) == "allow"


@pytest.mark.parametrize(
    "line",
    [
        *("/bin/rm x", "./rm x", "'rm' x", '"r"\\m x', "\\rm x", "r\\\nm x", "$'rm' x", "A=1 rm x", "RM x"),
        *("kubectl -n prod delete po", "kubectl --context=a 'delete' po", "a | kubectl >f delete po"),
        *("env -i A=1 rm x", "env -u A rm x", "env -S 'rm x'", "sudo -u bob rm x", "sudo -- nohup rm x"),
        *("timeout -s KILL 5s rm x", "a | xargs -n 1 rm", "xargs -I {} rm {}", "command rm x", "exec rm x"),
        *("nice -n 5 rm x", "time -p rm x", "watch -n1 'rm x'", "find . -exec rm {} +", "flock f rm x"),
        *("sh -c 'rm x'", "bash -lc \"a; sh -c 'rm x'\"", "bash -c -e 'rm x'", "eval 'rm x'", "ssh web rm x"),
        *("trap 'rm x' EXIT", "kubectl exec p -- rm x", "! rm x", "coproc rm x", "time { rm x; }"),
        *("echo $(rm x)", 'echo "`rm x`"', "cat <(rm x)", "(rm x)", "{ rm x; }", "f() { rm x; }; f"),
        *("for a in b; do rm $a; done", "if a; then rm x; fi", "case a in a) rm x;; esac", "A=$(rm x)"),
        *("ls a ==\nrm x", "[ a || rm ]", "ls >f\nrm x", "ls \\ #; rm x", "[ a ]#`rm x`"),
        *("cat <<E\n`rm x`\nE", "echo ${x:-`rm x`}", "ls\n\\\nrm x", "ls # \\\nrm x", "rm x\n'"),
    ],
)
def test_a_denied_command_is_found_in_any_disguise(line):
    assert limited(line) == "deny"


@pytest.mark.parametrize(
    "line",
    [
        *("kubectl get pods", "echo kubectl delete", "grep rm notes", "sudo -u bob grep rm notes", "rmdir x"),
        *("kubectl auth can-i delete pods", "command -v rm", "echo 'a; rm x' > f", "ls *.log", "LANG=C ls"),
        *("cat > f <<'E'\n`rm x` $a\nE", "/usr/bin/ls", "timeout 5 ls", "sed -n 1p f", "[ -f a ] && (ls)"),
    ],
)
def test_a_mention_is_not_a_command(line):
    assert limited(line) == "allow"


@pytest.mark.parametrize(
    "line",
    [
        *("$a x", "kubectl $verb po", "echo $(ls)", "bash x", "a | sh", "python3.12 -c pass", "./x", ". x"),
        *("eval a", "sudo ./x", "sudo -i", "echo 'a", "/bin/r? x", "kubectl del* po", "kubectl {delete,po}"),
        *("PATH=. ls", "env BASH_ENV=x ls", "xargs kubectl", "awk 'BEGIN {system(a)}'", "sed 1e f", "make"),
        *("cat <<E\n E\n'\nE\nrm x\n'", "time {a}<f rm x"),
        *("git -c alias.a=b a", "docker exec c app", "[[ -v 'a[$(b)]' ]]", "((a))", "export PATH=."),
    ],
)
def test_a_line_that_hides_its_commands_asks_where_limits_exist(line):
    assert limited(line) == "ask"
    assert effect(line, "auto", ask=["kubectl delete *"], allow=[None]) == "ask"
    assert effect(line, "auto") == effect(line, allow=[None]) == "allow"


@pytest.mark.parametrize(
    ("pattern", "denied", "spared"),
    [
        ("rm -rf *", ["rm -fr a", "rm a -R -f", "rm --recursive --forc a"], ["rm -r a", "rm rf"]),
        ("rm -rf /", ["rm -rf a //"], ["rm -rf /tmp/a"]),
        ("git push --force *", ["git -C a push b -f"], ["git push", "git stash push -f"]),
        ("git push", ["git push origin"], ["git commit -m push"]),
        ("kubectl -n prod *", ["kubectl get po --namespace=prod", "kubectl -nprod"], ["kubectl -n dev"]),
        ("kubectl * secret *", ["kubectl -n a get secrets", "kubectl get cm,Secret/a"], ["kubectl get po"]),
        ("systemctl stop api-*", ["systemctl stop db api-1"], ["systemctl stop db"]),
        ("systemctl stop api", ["systemctl stop api.service"], ["systemctl status api"]),
        ("cat /etc/shadow", ["cat a /etc/./shadow", "cat < /etc/shadow"], ["cat /etc/hosts"]),
        ("mkfs* *", ["/sbin/mkfs.ext4 a"], ["man mkfs"]),
        ("sudo *", ["env sudo ls"], ["echo sudo"]),
    ],
)
def test_a_limit_ignores_order_and_spelling(pattern, denied, spared):
    assert [line for line in denied + spared if effect(line, deny=[pattern]) == "deny"] == denied


@pytest.mark.parametrize("size", [15_000, 100_000])
@pytest.mark.parametrize(
    "unit", ["$(", "(", "a|", "sudo ", "eval ", "sudo -a b ", "'", "{1\U0010ffff", "<<A "]
)
def test_huge_and_deep_lines_are_judged(unit, size):
    line = "rm x\n" + unit * (size // len(unit))
    assert effect(line, "auto", deny=["rm *"]) == "deny"
    assert effect(line, allow=["rm *"]) == "ask"


def test_deep_nesting_is_searched():
    assert limited("echo $(" * 1500 + "rm x" + ")" * 1500) == "deny"
    assert limited("sudo " * 1000 + "rm x") == "ask"


def test_a_line_with_too_many_pipes_is_not_parsed():
    assert effect("ls" + "|ls" * 1000, allow=["ls"]) == "allow"
    assert effect("ls" + "|ls" * 1001, allow=["ls"]) == "ask"


@pytest.mark.parametrize(
    ("pattern", "allowed", "asked"),
    [
        (
            "kubectl rollout restart * -n payments",
            [
                "kubectl -n payments rollout restart deploy/api",
                "kubectl rollout restart deployment worker --namespace=payments",
                "oc rollout -npayments restart sts/db",
                "timeout 60 kubectl --namespace payments rollout restart deploy/api",
            ],
            [
                "kubectl -n payments rollout restart deploy/api -n prod",
                "kubectl rollout restart deploy/api -n payments -A",
                "kubectl rollout restart deploy/api -n prod",
                "kubectl rollout restart deploy/api",
                "kubectl rollout restart deploy/api -l -n payments",
                "kubectl rollout restart deploy/api --field-manager -n payments",
                "kubectl -n payments rollout restart deploy/api --context prod",
                "kubectl -n payments rollout restart deploy api db",
                "kubectl -n payments rollout undo deploy/api",
                "sudo kubectl -n payments rollout restart deploy/api",
                "k3s kubectl -n payments rollout restart deploy/api",
            ],
        ),
        (
            "kubectl -n dev delete pod *",
            ["kubectl delete po a b --force -n dev", "kubectl delete pods/a pods/b --namespace dev"],
            [
                *("kubectl -n dev delete pod a -n prod", "kubectl -n dev delete pod --all -A"),
                *("kubectl -n dev delete pod a -wnprod", "kubectl -n dev delete pod a --all-namespaces=true"),
                *("kubectl -n dev delete pod/a secret/b", "kubectl -n dev delete pod,secret a"),
                *("kubectl -n dev delete pod a --x -- -n prod", "kubectl delete po a -n dev --server=b"),
            ],
        ),
        ("kubectl -n a exec *", ["kubectl -n a exec p -- tail -n 5 f"], ["kubectl -n a exec -n b p -- ls"]),
        ("kubectl logs deploy/api *", ["kubectl logs -f deploy/api -n a"], ["kubectl logs -f db deploy/api"]),
        (
            "kubectl scale deploy/api --replicas=2",
            ["kubectl scale --replicas 2 deployments.apps api"],
            ["kubectl scale deploy api --replicas=20", "kubectl scale sts api --replicas=2"],
        ),
        (
            "helm list *",
            ["helm -n a ls -A"],
            ["helm --wait list uninstall api", "helm --wait -n uninstall list api"],
        ),
        ("systemctl restart api", ["systemctl restart api.service"], ["systemctl restart api.socket"]),
        ("docker restart api", ["docker container restart api"], ["podman restart api"]),
        ("docker compose ps *", ["docker-compose ps -a"], ["docker-compose down"]),
        (
            "aws ec2 reboot-instances --instance-ids i-1 --region a",
            ["aws --region=a ec2 reboot-instances --instance-ids i-1"],
            ["aws --region a ec2 reboot-instances --instance-ids i-1 i-2"],
        ),
        ("aws s3 ls --region a *", ["aws --region a s3 ls b"], ["aws s3 ls --region a --reg b"]),
        ("az vm start -g a -n *", ["az vm start --name b --resource-group a"], ["az vm start -g b -n a"]),
        ("gcloud sql list *", ["gcloud -q sql list"], ["gcloud sql --log-http delete list"]),
        ("./deploy *", ["nice -n 5 ./deploy a"], ["cd a && timeout 5 ./deploy a"]),
    ],
)
def test_an_allow_rule_understands_other_spellings(pattern, allowed, asked):
    assert [line for line in allowed + asked if effect(line, allow=[pattern, "cd *"]) == "allow"] == allowed
    assert {effect(line, deny=[pattern]) for line in allowed} == {"deny"}


@pytest.mark.parametrize(
    "program",
    [
        *("oc", "k3s kubectl", "microk8s kubectl", "sudo k0s kubectl", "/snap/bin/microk8s.kubectl", "k"),
        *("minikube kubectl --", "minikube -p a kubectl --", "kubecolor", "rancher kubectl"),
    ],
)
def test_a_limit_on_kubectl_holds_for_its_front_ends(program):
    assert effect(f"{program} delete pod api", "auto", deny=["kubectl delete *"]) == "deny"
    assert effect(f"{program} get pod delete", "auto", deny=["kubectl delete *"]) != "deny"


@pytest.mark.parametrize(
    ("pattern", "denied", "spared"),
    [
        ("oc delete *", ["kubectl delete po a"], ["kubectl get po"]),
        ("kubectl delete namespace *", ["kubectl delete ns a", "oc delete ns/a"], ["kubectl delete no a"]),
        ("kubectl delete ing *", ["kubectl delete ingresses a"], ["kubectl delete pod a"]),
        ("kubectl delete deploy/api", ["kubectl delete deployment.apps api"], ["kubectl delete deploy/db"]),
        ("kubectl delete sts db", ["kubectl delete statefulset/db"], ["kubectl delete sts/api"]),
        ("docker rmi *", ["docker image rm a", "podman rmi a"], ["docker image ls"]),
        ("docker container rm *", ["docker rm a", "nerdctl container remove a"], ["docker ps"]),
        ("terraform destroy *", ["tofu destroy", "terraform apply -destroy"], ["terraform apply"]),
        ("systemctl stop *", ["service api stop"], ["service api status"]),
        ("az group delete -n prod", ["az group delete --name=prod"], ["az group delete --name dev"]),
    ],
)
def test_a_limit_understands_short_names_and_aliases(pattern, denied, spared):
    assert [line for line in denied + spared if effect(line, deny=[pattern]) == "deny"] == denied


def test_all_namespaces_may_include_the_one_that_a_limit_names():
    lines = ("kubectl delete pods --all -A", "kubectl get pods -A", "kubectl delete pods --all -n dev")
    assert [effect(line, "auto", deny=["kubectl delete * -n prod"]) for line in lines] == [
        "ask",
        "allow",
        "allow",
    ]


@pytest.mark.parametrize(
    ("pattern", "denied", "spared"),
    [
        ("kubectl drain *", "oc -n a adm drain b", "oc adm top nodes"),
        ("kubectl exec *", "oc rsh api", "oc get pod rsh"),
        ("kubectl delete *", "kubectl-1.30 delete pod a", "kubectl-1.30 get pod a"),
        ("kubectl delete *", "OC delete pod a", "OC get pod a"),
        ("kubectl delete *", "kubie exec prod web kubectl delete pod a", "kubie ctx prod"),
        ("kubectl delete *", "gosu ops kubectl delete pod a", "gosu ops kubectl get pods"),
        ("kubectl delete *", "az aks command invoke --command 'kubectl delete pod a'", "az aks list"),
        ("kubectl delete *", "gcloud compute ssh a --command='kubectl delete pod a'", "gcloud version"),
        ("kubectl delete namespace prod", "oc delete project prod", "oc delete project test"),
        ("kubectl delete deploy/api", "kubectl delete deployments.v1.apps/api", "kubectl delete deploy/web"),
        ("kubectl delete cluster db", "kubectl delete clusters.cnpg.io/db", "kubectl delete cluster/web"),
        ("kubectl delete cluster/db", "kubectl delete clusters db", "kubectl delete pod db"),
        ("kubectl delete clusterpolicy *", "kubectl delete clusterpolicies a", "kubectl delete pod a"),
        ("kubectl * -n prod", "kubectl apply -Rnprod -f a", "kubectl get pods -nnonprod"),
        ("kubectl * --grace-period=0", "kubectl delete po a --grace_period=0", "kubectl delete po a"),
        ("k3s kubectl delete *", "k3s --debug kubectl delete pod a", "k3s kubectl get pods"),
        ("helm uninstall *", "microk8s.helm del api", "microk8s.helm list"),
        ("docker rmi *", "docker --debug image remove a", "docker --debug image ls"),
        ("docker volume rm *", "docker volume remove a", "docker volume ls"),
        ("podman rm *", "podman container remove a", "podman ps"),
        ("podman *", "podman ps", "docker ps"),
        ("tofu destroy *", "tofu apply -destroy", "tofu apply"),
        ("terraform destroy *", "terragrunt run-all destroy", "terragrunt run-all plan"),
        ("systemctl restart *", "systemctl try-restart api", "systemctl status api"),
        ("reboot", "systemctl reboot", "last reboot"),
        ("aws s3 rm *", "aws-vault exec prod -- aws s3 rm s3://a/b", "aws-vault exec prod -- aws s3 ls"),
        ("az group delete *", "az Group DELETE -n a", "az group list"),
        ("gcloud compute firewall-rules delete *", "gcloud compute firewall_rules delete a", "gcloud info"),
        ("redis-cli flushall", "valkey-cli FLUSHALL", "redis-cli PING"),
        ("ceph osd pool delete *", "kubectl rook-ceph -n a ceph osd pool rm b", "ceph osd pool ls"),
        ("ceph osd purge *", "cephadm shell -- ceph osd purge 1", "cephadm shell -- ceph -s"),
    ],
)
def test_a_limit_holds_through_launchers_and_rarer_spellings(pattern, denied, spared):
    assert effect(denied, "auto", deny=[pattern]) == "deny"
    assert effect(spared, "auto", deny=[pattern]) == "allow"
