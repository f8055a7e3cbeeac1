"""Commands dial real servers, in network namespaces that the test makes. See `tests.fakes.network`."""

import os
import shlex
import sys

import pytest

from tests.fakes import network
from tests.fakes.network import OTHER, OUTSIDE, OUTSIDE_V6, OWN, SECOND_OWN

HELLO = "hello"
LIST = ["api.example.com:7000", "*.corp.test"]


def tcp(host, port=7000):
    return f"cat < /dev/tcp/{host}/{port}"


def python(code):
    script = f"from socket import *\nu = socket(type=SOCK_DGRAM); u.settimeout(5)\n{code}"
    return shlex.join([os.path.realpath(sys.executable), "-ISc", script])


def udp(how, host):
    send = {
        "connect": "u.connect(to); u.send(b'x')",
        "sendto": "u.sendto(b'x', to)",
        "sendmsg": "u.sendmsg([b'x', b'y'], [], 0, to)",
    }[how]
    return python(f"to = ({host!r}, 7000); {send}; print(u.recv(9).decode(), end='')")


OWN_SERVER = python(
    "s = socket(); s.bind(('', 0)); port = s.getsockname()[1]; s.close()\n"
    "s = create_server(('', port)); c = create_connection(('127.0.0.1', port), 5)\n"
    "a = s.accept()[0]; c.sendall(b'hello'); c.close(); print(a.makefile().read(), end='')"
)
# musl and c-ares drop an answer that does not come from the resolver that they asked.
ASK_RESOLVER = python(
    r"q = b'id\1\0\0\1' + bytes(6) + b'\3api\7example\3com\0\0\1\0\1'; to = ('127.0.0.53', 53)"
    "\nu.sendto(q, to); assert u.recvfrom(512)[1] == to"
    "\nu.sendto(q, to); answer, _, _, sender = u.recvmsg(512)"
    "\nassert sender == to; print(create_connection((inet_ntoa(answer[-4:]), 7000)).recv(9).decode(), end='')"
)
CALLS = [
    *((True, tcp(host), HELLO) for host in (OUTSIDE, OUTSIDE_V6, f"::ffff:{OUTSIDE}", "api.example.com")),
    *((True, udp(how, OUTSIDE), HELLO) for how in ("connect", "sendto", "sendmsg")),
    *(
        (True, line, 'set workspace.network = ["*", "127.0.0.1:7000"]')
        for line in (
            *map(tcp, ("127.0.0.1", "0.0.0.0", "::ffff:127.0.0.1")),
            *(udp(how, "127.0.0.1") for how in ("connect", "sendto", "sendmsg")),
        )
    ),
    *(
        (True, tcp(host), "(this machine's own address)")
        for host in (OWN, SECOND_OWN, "::1", "2001:db8::1", "back.corp.test")
    ),
    (True, f"{tcp('127.0.0.1')}; true", "workspace.network"),
    (True, tcp(OUTSIDE, 7001), "Connection refused"),
    *((setting, OWN_SERVER, HELLO) for setting in (True, False, LIST)),
    (["*", "127.0.0.1:7000"], tcp("127.0.0.1"), HELLO),
    (["*", "127.0.0.1:7001"], tcp("127.0.0.1"), 'add "127.0.0.1:7000" to workspace.network'),
    ("host", tcp("127.0.0.1"), HELLO),
    *((LIST, line, HELLO) for line in (tcp("api.example.com"), tcp("db"), ASK_RESOLVER)),
    (LIST, tcp("other.test"), 'add "other.test" to workspace.network'),
    (LIST, tcp(OTHER), f'add "{OTHER}:7000" to workspace.network'),
    (LIST, tcp("api.example.com", 22), f'add "{OUTSIDE}:22" to workspace.network'),
    (LIST, tcp("back.corp.test"), "(this machine's own address)"),
    (LIST, udp("sendto", OUTSIDE), "workspace.network"),
    (["198.51.100.0/24"], tcp(OTHER), HELLO),
    *((False, tcp(host), "workspace.network is false") for host in (OUTSIDE, "127.0.0.1", "other.test")),
]


@pytest.mark.parametrize("sandbox", ["bubblewrap", "landlock", "old landlock"])
def test_a_command_reaches_what_the_setting_allows_and_a_refusal_names_it(sandbox, tmp_path, request):
    request.getfixturevalue("namespaces")
    request.getfixturevalue(sandbox.split()[-1])
    texts, asked = network.run(tmp_path, sandbox, [call[:2] for call in CALLS])
    wrong = [
        (call, text)
        for call, text in zip(CALLS, texts, strict=True)
        if not (text == HELLO if call[2] == HELLO else call[2] in text and HELLO not in text)
    ]
    assert not wrong
    assert "api.example.com" in asked and "other.test" not in asked
