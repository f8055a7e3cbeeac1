import pytest

from runtime.policy.reads import follows, without_checks

FOLLOW = """
tail -f api.log
tail -F -n 20 logs/*.log
tail -qf a b
tail --follow=name api.log
cd logs && tail -f api.log | grep ERROR
journalctl -fu api
journalctl -xef
sudo journalctl -u api --follow
kubectl logs -f api
kubectl -n prod logs deploy/api --follow=true
kubectl --context prod logs api -f
kubectl get pods -w
kubectl get pods -Aw
kubectl events --watch
docker logs -tf api
docker compose logs --follow
docker stats
top -b
vmstat 1
pidstat -p 7 1
ping db
podman logs -f api
k3s crictl logs -f 1a
ceph -w
"""
END_OR_WRITE = """
tail -n 20 api.log
journalctl -ufoo
kubectl logs api --follow=false
kubectl get pods -owide
kubectl rollout status deploy/api -w
kubectl apply -f logs
kubectl delete pod logs -f x.yaml
docker ps -f name=logs
docker stats --no-stream
top -bn1
vmstat 1 5
pidstat -p 7
ping -c3 db
timeout 60 tail -f api.log
tail -f api.log > copy.log
tail -f api.log | grep -m1 ready && ./deploy.sh
sudo
"""


@pytest.mark.parametrize(("lines", "expected"), [(FOLLOW, True), (END_OR_WRITE, False)])
def test_only_a_read_that_never_ends_follows(lines, expected):
    assert [line for line in lines.strip().splitlines() if follows(line) != expected] == []


def test_a_watch_may_see_a_file_change_only_if_it_cannot_run_what_is_in_it():
    left = {
        "test -f done": "",
        "ls *.done": "",
        "cat state.json | jq -e .ready": "",
        "[ -s out ] && grep -q 'é' state": ": && :",
        "./check.sh && test -f done": "./check.sh && :",
        "test -f a && ./b > log": ": && ./b > log",
        "echo x >> n; [ $(wc -l < n) -ge 3 ]": "echo x >> n; [ $(:) -ge 3 ]",
        '[ "$(cat state)" = ready ] || ./retry': ": || ./retry",
    }
    assert {line: without_checks(line) for line in left} == left
    whole = [
        "./check.sh",
        "cat check | sh",
        "grep x check | sh",
        "find *",
        "test -v 'a[$(./x)]'",
        "sh < test",
    ]
    whole += ["[ $(./x) = 1 ]", "[[ $(cat n) -ge 3 ]]", "kubectl --kubeconfig mine get pods", "./run test x"]
    assert list(map(without_checks, whole)) == whole
