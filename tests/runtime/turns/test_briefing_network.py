from types import SimpleNamespace

import pytest

from runtime.turns.briefing import _network


@pytest.mark.parametrize(
    ("sandboxed", "network", "told"),
    [
        (True, True, "but not this machine's own addresses or cloud metadata services."),
        (True, ("*", "127.0.0.1:9090"), "metadata services, except 127.0.0.1:9090."),
        (True, ("a.example", "*.internal"), "only these hosts: a.example, *.internal."),
        (True, (), "cannot reach"),
        (True, False, "cannot reach"),
        (True, "host", "including this machine's"),
        (False, False, "including this machine's"),
    ],
)
def test_the_model_is_told_which_hosts_commands_really_reach(sandboxed, network, told):
    assert told in _network(SimpleNamespace(sandboxed=sandboxed, network=network, refusal=""))
