"""A small network for sandboxed commands, made of two network namespaces with no way out of them.

This file is a program. It runs in the first namespace, which stands for the bot's machine, and reads a list
of calls from its input. Each server answers "hello". Port 7000 is served on both machines, by TCP and UDP.
"""

import asyncio
import json
import os
import socket
import struct
import subprocess
import sys
import threading
from pathlib import Path
from types import SimpleNamespace

OWN, SECOND_OWN, OUTSIDE, OTHER = "198.51.100.1", "198.51.100.9", "198.51.100.2", "198.51.100.3"
OUTSIDE_V6 = "2001:db8::2"
NAMES = {"api.example.com": OUTSIDE, "db.corp.test": OUTSIDE, "other.test": OTHER, "back.corp.test": OWN}


def run(folder, sandbox, calls):
    """Run each (network setting, command line). Return their texts, and the names that the resolver saw."""
    done = subprocess.run(
        ["unshare", "--map-root-user", "--net", "--mount", sys.executable, "-m", __name__, folder, sandbox],
        input=json.dumps(calls),
        capture_output=True,
        text=True,
        cwd=Path(__file__).parents[2],
    )
    assert done.returncode == 0, done.stderr
    return json.loads(done.stdout)


def _forever(step):
    def loop():
        while True:
            step()

    threading.Thread(target=loop, daemon=True).start()


def _serve(udp_address):
    tcp = socket.create_server(("::", 7000), family=socket.AF_INET6, dualstack_ipv6=True)
    udp = socket.socket(type=socket.SOCK_DGRAM)
    udp.bind((udp_address, 7000))

    def greet():
        with tcp.accept()[0] as client:
            client.sendall(b"hello")

    _forever(greet)
    _forever(lambda: udp.sendto(b"hello", udp.recvfrom(99)[1]))


def _resolve(asked):
    server = socket.socket(type=socket.SOCK_DGRAM)
    server.bind(("127.0.0.53", 53))

    def answer():
        query, client = server.recvfrom(512)
        labels, at = [], 12
        while size := query[at]:
            labels.append(query[at + 1 : at + 1 + size].decode())
            at += size + 1
        asked.append(name := ".".join(labels))
        record = b""
        if name in NAMES and query[at + 1 : at + 3] == b"\0\1":
            record = struct.pack("!HHHIH", 0xC00C, 1, 1, 60, 4) + socket.inet_aton(NAMES[name])
        head = struct.pack("!HHHHH", 0x8180 if name in NAMES else 0x8183, 1, bool(record), 0, 0)
        server.sendto(query[:2] + head + query[12 : at + 5] + record, client)

    _forever(answer)


def _ip(*lines):
    subprocess.run(["ip", "-batch", "-"], input="\n".join(lines), text=True, check=True)


def _be_outside():
    _ip(f"link add far type veth peer name near netns {os.getppid()}", "link set far up")
    _ip(*(f"addr add {each} dev far" for each in (f"{OUTSIDE}/24", f"{OTHER}/24")))
    _ip(f"addr add {OUTSIDE_V6}/64 dev far nodad")
    _serve(OUTSIDE)
    print(flush=True)
    sys.stdin.read()


def _be_the_bots_machine(folder, sandbox):
    from runtime.secrets import Secrets
    from runtime.settings import Settings
    from runtime.tools.builtin.shell import Shell
    from runtime.tools.supervisor import landlock
    from runtime.tools.workspace import workspaces

    workspaces.SANDBOXES = {sandbox.removeprefix("old "): sandbox}
    if sandbox == "old landlock":
        landlock.abi = lambda: landlock.OLDEST_ABI
    (config := Path(folder, "resolv.conf")).write_text("nameserver 127.0.0.53\nsearch corp.test\n")
    subprocess.run(["mount", "--bind", config, "/etc/resolv.conf"], check=True)
    command = ["unshare", "--net", sys.executable, __file__]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as outside:
        outside.stdout.readline()
        _ip("link set lo up", "link set near up", "addr add 2001:db8::1/64 dev near nodad")
        _ip(*(f"addr add {each}/24 dev near" for each in (OWN, SECOND_OWN)))
        _serve("127.0.0.1")
        _resolve(asked := [])
        calls = json.load(sys.stdin)
        channels = {str(n): {"workspace": {"network": network}} for n, (network, _) in enumerate(calls)}
        table = {"path": folder, "sandbox": "required", "timeout": "20s", "read": [sys.base_prefix]}
        every = workspaces.Workspaces(Settings(workspace=table, channels=channels), [], os.environ)
        shell, live = Shell(Secrets({})), SimpleNamespace(progress=len)
        texts = [
            asyncio.run(shell.run({"command": line}, every.of(str(n)), "call", live)).text
            for n, (_, line) in enumerate(calls)
        ]
    json.dump([texts, asked], sys.stdout)


if __name__ == "__main__":
    _be_the_bots_machine(*sys.argv[1:]) if sys.argv[1:] else _be_outside()
