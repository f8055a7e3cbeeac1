"""Knows the different ways in which one command can be written."""

import re
from collections.abc import Iterator, Sequence

# Each of these does the same as its key, to the same cluster or daemon.
_SAME = {
    "kubectl": "oc, kubecolor",
    "docker compose": "docker-compose",
    "docker ps": "docker container ls, docker container list, docker container ps",
    "docker images": "docker image ls, docker image list",
    "docker rm": "docker container rm, docker container remove",
    "docker rmi": "docker image rm, docker image remove",
    **{
        f"docker {verb}": f"docker container {verb}"
        for verb in ("exec", "kill", "logs", "restart", "run", "start", "stats", "stop", "top")
    },
}
# Each of these takes its key's arguments, but may reach another cluster, daemon or state.
_ALIKE = {
    "kubectl": "k3s kubectl, k0s kubectl, microk8s kubectl, microk8s.kubectl, minikube kubectl --, "
    "k8s kubectl, rancher kubectl, tsh kubectl, k",
    "helm": "helm3, k8s helm, microk8s helm, microk8s helm3, microk8s.helm3",
    "crictl": "k3s crictl",
    "ctr": "k3s ctr, k0s ctr, microk8s ctr, microk8s.ctr",
    "ceph": "kubectl rook-ceph ceph",
    "docker": "podman, nerdctl",
    "docker compose": "podman-compose",
    "terraform": "tofu",
}
# These names usually mean the same. That is enough to deny a command, but not to allow one.
_LIKELY = {
    "kubectl": "k0s kc",
    "helm": "microk8s.helm",
    "terraform": "tf, terragrunt",
    "aws": "aws2",
    "redis-cli": "valkey-cli",
    "mysql": "mariadb",
    "mysqladmin": "mariadb-admin",
    "systemctl reboot": "reboot",
    "systemctl poweroff": "poweroff",
    "systemctl halt": "halt",
}

# Each line has the names of one kind of Kubernetes resource.
_KINDS = """
pods pod po
services service svc
namespaces namespace ns
nodes node no
configmaps configmap cm
secrets secret
events event ev
endpoints ep
serviceaccounts serviceaccount sa
persistentvolumes persistentvolume pv
persistentvolumeclaims persistentvolumeclaim pvc
replicationcontrollers replicationcontroller rc
resourcequotas resourcequota quota
limitranges limitrange limits
deployments deployment deploy deployment.apps deployments.apps
statefulsets statefulset sts statefulset.apps statefulsets.apps
daemonsets daemonset ds daemonset.apps daemonsets.apps
replicasets replicaset rs replicaset.apps replicasets.apps
jobs job job.batch jobs.batch
cronjobs cronjob cj cronjob.batch cronjobs.batch
ingresses ingress ing
networkpolicies networkpolicy netpol
horizontalpodautoscalers horizontalpodautoscaler hpa
poddisruptionbudgets poddisruptionbudget pdb
storageclasses storageclass sc
priorityclasses priorityclass pc
certificatesigningrequests certificatesigningrequest csr
customresourcedefinitions customresourcedefinition crd crds
deploymentconfigs deploymentconfig dc
"""
_KIND_NAMES = {name: line.split() for line in _KINDS.splitlines() for name in line.split()}
# For each subcommand of kubectl, this is the operand at which the resources begin.
_RESOURCES_AT = dict.fromkeys(("get", "describe", "delete", "edit", "patch", "scale", "top", "wait"), 1)
_RESOURCES_AT["rollout"] = 2
_HELM_VERBS = (("uninstall", "delete", "del", "un"), ("list", "ls"), ("history", "hist"))
_LIMITERS = re.compile(r"(timeout\0\d+(\.\d+)?[smh]?\0|nice\0(-n\0?\d+\0)?|time\0)+(?=[\w./])")


def _by_prefix(*tables: dict[str, str]) -> dict[tuple[str, ...], list[str]]:
    pairs = (pair for table in tables for pair in table.items())
    return {tuple(other.split()): usual.split() for usual, others in pairs for other in others.split(",")}


SAME, ALIKE, LIKELY = _by_prefix(_SAME), _by_prefix(_SAME, _ALIKE), _by_prefix(_SAME, _ALIKE, _LIKELY)


def usual_start(words: Sequence[str], table: dict[tuple[str, ...], list[str]]) -> tuple[int, list[str]]:
    """Return how many of the first words have a more usual spelling, and that spelling."""
    start = tuple(words[:3])
    while start and start not in table:
        start = start[:-1]
    return (len(start), table[start]) if start else (0, [])


def usual(words: Sequence[str], table: dict[tuple[str, ...], list[str]]) -> list[str]:
    count, start = usual_start(words, table)
    return usual([*start, *words[count:]], table) if count else list(words)


def without_limiter(words: list[str]) -> list[str]:
    """Remove a leading `timeout`, `nice` or `time`, which only limit or measure the command that follows."""
    found = _LIMITERS.match("\0".join(words))
    return words[found[0].count("\0") :] if found else words


def kind_names(kind: str) -> list[str]:
    """Return every name of a kind of Kubernetes resource, or only this one if the kind is not known."""
    return _KIND_NAMES.get(kind.lower(), [kind])


def likely_kind_names(kind: str) -> set[str]:
    """Return the names that may mean this kind, guessing at plurals. That is enough to deny a command."""
    if kind in ("project", "projects"):  # In OpenShift, a project is a namespace.
        return {"project", "projects", *kind_names("namespace")}
    singulars = (kind.removesuffix("s"), kind.removesuffix("es"), re.sub("ies$", "y", kind))
    return {*kind_names(kind), *singulars, kind + "s", kind + "es", re.sub("y$", "ies", kind)}


def of_operands(program: str, operands: list[str]) -> Iterator[list[str]]:
    """Yield the lists of operands that mean the same as this one, which comes first."""
    yield operands
    verb, rest = "".join(operands[:1]), operands[1:]
    if program == "helm":
        yield from ([other, *rest] for group in _HELM_VERBS if verb in group for other in group)
    elif program == "systemctl":
        units = [unit.removesuffix(".service") for unit in rest]
        if all(re.fullmatch(r"[\w@-]+", unit) for unit in units):
            yield from ([verb, *(unit + end for unit in units)] for end in ("", ".service"))
    elif program == "kubectl" and (at := _RESOURCES_AT.get(verb, 0)) and (resources := operands[at:]):
        kind, slash, _ = resources[0].partition("/")
        names = [resource.removeprefix(kind + "/") for resource in resources] if slash else resources[1:]
        is_one_kind = not slash or all(resource.startswith(kind + "/") for resource in resources)
        if is_one_kind and "," not in kind and not any("/" in name for name in names):
            for other in kind_names(kind):
                yield [*operands[:at], other, *names]
                if names:
                    yield [*operands[:at], *(f"{other}/{name}" for name in names)]
