"""Finds the flags that make a program run another program or connect to another server."""

_KUBE_ENDPOINT = (
    "-s --server --context --cluster --user --username --password --token --as --as-group --as-uid "
    "--as-user-extra --certificate-authority --client-certificate --client-key --tls-server-name "
    "--insecure-skip-tls-verify"
)
_DOCKER_ENDPOINT = "-H --host --context --config --tlscacert --tlscert --tlskey --url --connection --remote"
_SSH_RUNS = "-o -F -I"
_TAR_RUNS = (
    "-I -F --to-command --use-compress-program --checkpoint-action --rsh-command --rmt-command "
    "--info-script --new-volume-script"
)
_RUNS = {
    "git": "--config --config-env --exec-path --upload-pack --receive-pack --exec --extcmd --ext-diff "
    "--open-files-in-pager --template --tool",
    "find": "-exec -execdir -ok -okdir",
    "fd": "-x -X --exec --exec-batch",
    "kubectl": "--kubeconfig --kuberc",  # Either file can name a program that gives credentials.
    "oc": "--kubeconfig --config",
    "helm": "--kubeconfig --post-renderer",
    "ssh": _SSH_RUNS,
    "scp": "-o -F -S -D",
    "sftp": "-o -F -S -D -b",
    "rsync": "-e --rsh --rsync-path",
    "tar": _TAR_RUNS,
    "rg": "--pre --hostname-bin",
    "sort": "--compress-program",
    "split": "--filter",
    "zip": "-TT --unzip-command",
    "man": "-P -H -C --pager --html --config-file",
    "make": "-f -E --file --makefile --eval",
    "go": "-exec -toolexec -vettool --exec --toolexec --vettool",
    "tcpdump": "-z",
    "wget": "-e --execute --config --use-askpass",
    "apt": "-o -c --option --config-file",
    "apt-get": "-o -c --option --config-file",
    "printf": "-v",  # It can set any variable, including PATH.
    "test": "-v",  # It evaluates an array subscript, which can run a command.
}
_ENDPOINT = {
    "kubectl": _KUBE_ENDPOINT,
    "oc": _KUBE_ENDPOINT,
    "helm": "--kube-apiserver --kube-context --kube-token --kube-as-user --kube-as-group --kube-ca-file "
    "--kube-tls-server-name --kube-insecure-skip-tls-verify",
    "docker": _DOCKER_ENDPOINT,
    "podman": _DOCKER_ENDPOINT,
    "git": "--git-dir --work-tree --repo",
    "systemctl": "-H -M --host --machine --root --image",
    "journalctl": "-M --machine --root --image",
    "terraform": "-chdir --chdir",
    "ssh": "-J -S -L -R -D -W",
    "scp": "-J",
    "sftp": "-J",
    "curl": "-x -K --proxy --preproxy --config --connect-to --resolve --unix-socket --abstract-unix-socket "
    "--url --socks4 --socks4a --socks5 --socks5-hostname",
    "aws": "--endpoint-url --profile",
    "gcloud": "--account --project --configuration --impersonate-service-account --flags-file",
    "psql": "-h --host",
    "mysql": "-h --host",
    "redis-cli": "-h -u",
}
# The meaning of these short flags depends on the subcommand. For example, `git grep -c` only counts.
_GIT_RUNS = {"clone": "-c -u", "rebase": "-x", "difftool": "-x -t", "grep": "-O", "ls-remote": "-u"}
# These take no abbreviations, so `helm list --kube` or `rg --pr` is only an error.
_UNABBREVIATED = {"kubectl", "oc", "helm", "docker", "podman", "rg", "fd"}
# In a cluster such as `-owide` or `-nkube-system`, what follows one of these letters is its value.
_TAKES_VALUE = {"kubectl": "nolLc", "oc": "nolLc", "helm": "nofl", "journalctl": "utpog", "systemctl": "tpo"}


def runs_another(program: str, args: list[str]) -> set[int]:
    """Return the positions in `args` of flags that choose a program to run."""
    found = positions(program, args, _RUNS.get(program, ""))
    if program == "git":
        found |= positions(program, _leading(args), "-c")
        found |= positions(program, args, " ".join(v for k, v in _GIT_RUNS.items() if k in args))
    if program == "tar" and args and args[0].isalpha() and set(args[0]) & set("IF"):
        found.add(0)  # In tar's old style, the first flags have no dash.
    return found


def guarded(program: str, args: list[str]) -> set[int]:
    """Return the positions in `args` that a wildcard may not stand for."""
    found = runs_another(program, args) | positions(program, args, _ENDPOINT.get(program, ""))
    if program in ("docker", "podman"):
        found |= positions(program, _leading(args), "-c")
    if program == "git":
        found |= positions(program, _leading(args), "-C")
    return found


def _leading(args: list[str]) -> list[str]:
    """Return the words that may come before the subcommand."""
    for at, arg in enumerate(args):
        if not arg.startswith("-") and not (at and args[at - 1].startswith("-")):
            return args[:at]
    return args


def positions(program: str, args: list[str], flags: str) -> set[int]:
    """Return the positions in `args` of these flags, however they are abbreviated or clustered."""
    if not flags:
        return set()
    dashed = [(at, arg) for at, arg in enumerate(args) if arg.startswith(("-", "_"))]
    return {
        at
        for flag in flags.split()
        for at, arg in (dashed if flag[0] == "-" else enumerate(args))
        if _spells(program, arg, flag)
    }


def _spells(program: str, arg: str, flag: str) -> bool:
    name = arg.partition("=")[0]
    if flag.startswith("--"):
        name = name.replace("_", "-")  # Kubernetes' tools accept either character.
        return name == flag or (program not in _UNABBREVIATED and len(name) > 2 and flag.startswith(name))
    if len(flag) > 2:
        return name == flag
    if not arg.startswith("-") or arg.startswith("--"):
        return False
    before, found, _ = name.partition(flag[1])
    return bool(found) and not set(before) & set(_TAKES_VALUE.get(program, ""))
