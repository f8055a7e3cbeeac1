import json

import pytest

from runtime.tools.contract import BadCall


def test_each_tool_requires_its_documented_arguments(bench):
    assert {name: (tool.risk, tool.spec.schema["required"]) for name, tool in bench.tools.items()} == {
        "shell": ("write", ["command"]),
        "read_file": ("read", ["path"]),
        "list_files": ("read", []),
        "write_file": ("write", ["path", "content"]),
        "edit_file": ("write", ["path", "old", "new"]),
        "send_file": ("read", ["path"]),
        "watch": ("write", ["command"]),
    }


@pytest.mark.parametrize(
    ("tool", "text", "said"),
    [
        ("shell", '{"command": "ls', "not valid JSON"),
        pytest.param("shell", "[" * 100_000, "not valid JSON", id="deep"),
        ("shell", '["ls"]', "JSON object"),
        ("shell", "{}", "'command' is missing"),
        ("shell", '{"command": ["ls"]}', "must be a string"),
        ("shell", '{"command": " "}', "is empty"),
        ("shell", '{"command": "ls", "cwd": "/"}', "Unknown argument 'cwd'"),
        ("shell", r'{"command": "ls", "\ud800": 1}', "Unknown argument"),
        ("shell", r'{"command": "a\u0000b"}', "NUL"),
        pytest.param("shell", json.dumps({"command": "é" * 70_000}), "too long", id="long"),
        ("write_file", r'{"path": "a", "content": "\ud800"}', "lone surrogate"),
        ("read_file", '{"path": "a", "offset": true}', "whole number"),
        ("read_file", '{"path": "a", "offset": -1}', "whole number"),
    ],
)
def test_a_bad_call_gets_a_short_reason(bench, tool, text, said):
    with pytest.raises(BadCall, match=said) as caught:
        bench.tools[tool].parse(text)
    assert len(str(caught.value).encode()) < 200


@pytest.mark.parametrize("text", ["", "{}", '{"path": null}'])
def test_list_files_defaults_to_the_workspace(bench, text):
    assert bench.tools["list_files"].parse(text)["path"] == "."
