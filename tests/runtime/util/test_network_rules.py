"""The rules are pure, so nothing here sends a packet."""

from ipaddress import ip_address

import pytest
from pydantic import ValidationError

from runtime.settings import WorkspaceSettings
from runtime.util.network_rules import NetworkRules

METADATA = [
    *("169.254.169.254", "169.254.170.2", "::ffff:169.254.169.254", "64:ff9b::a9fe:a9fe", "fd00:ec2::254"),
    *("fd20:ce::254", "168.63.129.16", "100.100.100.200", "192.0.0.192", "fe80::a9fe:a9fe"),
]
OWN = ["127.0.0.1", "127.9.9.9", "0.0.0.0", "::", "::1", "::ffff:127.0.0.1", "::ffff:0.0.0.0", "224.0.0.1"]


def refusal(setting, address, port=80, own=False):
    rules = NetworkRules(setting)
    rules.learn("API.example.com", ip_address(address))
    return rules.refusal(ip_address(address), port, own=own)


@pytest.mark.parametrize("setting", [True, False, ["*"], ["0.0.0.0/0", "::/0"], ["api.example.com"]])
def test_no_wide_entry_and_no_name_opens_this_machine_or_a_metadata_service(setting):
    assert {refusal(setting, address) for address in METADATA} == {"metadata"}
    assert {refusal(setting, address) for address in OWN} == {"own"}
    assert refusal(setting, "10.0.0.5", own=True) == "own"
    assert refusal(setting, "10.0.0.5") == ("" if setting else "unlisted")


def test_host_allows_everything():
    assert {refusal("host", address) for address in METADATA + OWN} == {""}


@pytest.mark.parametrize(
    ("entry", "address", "port", "allowed"),
    [
        ("169.254.169.254", "169.254.169.254", 80, True),
        ("127.0.0.1:9090", "::ffff:127.0.0.1", 9090, True),
        ("127.0.0.1:9090", "127.0.0.1", 9091, False),
        ("localhost:9090", "::1", 9090, True),
        ("127.0.0.0/8", "127.0.0.2", 1, True),
        ("[2001:db8::1]:22", "2001:db8::1", 22, True),
        ("2001:db8::/32", "2001:db8::1", 22, True),
        ("10.0.0.0/8:5432", "10.1.1.1", 5432, True),
        ("10.0.0.0/8", "11.1.1.1", 5432, False),
        ("*:443", "10.1.1.1", 443, True),
        (" Api.Example.com. ", "10.1.1.1", 443, True),
        ("api.example.com:443", "10.1.1.1", 22, False),
        ("*.example.com", "10.1.1.1", 22, True),
        ("example.com", "10.1.1.1", 22, False),
        ("*.ample.com", "10.1.1.1", 22, False),
    ],
)
def test_an_entry_allows_only_what_it_names(entry, address, port, allowed):
    assert (refusal([entry], address, port) == "") == allowed


@pytest.mark.parametrize(
    "entry",
    ["", "https://a.example", "a.example/v1", "a:0", "a:70000", "10.0.0.5/8", "10.0.0", "a.*.b", "a b"],
)
def test_a_bad_entry_is_refused_with_examples(entry):
    with pytest.raises(ValidationError, match="write it like"):
        WorkspaceSettings(network=[entry])


@pytest.mark.parametrize(
    "keys", [{"network": "true"}, {"memory": 512}, {"memory": "lots"}, {"scratch": True}]
)
def test_a_bad_setting_gets_one_message_with_an_example(keys):
    with pytest.raises(ValidationError, match=r"(?s)^1 validation error.*(such as|write it like)"):
        WorkspaceSettings(**keys)
