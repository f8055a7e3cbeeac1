import json
import re

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from runtime.mcp.names import prefix, tool_name
from runtime.mcp.tool import McpTool
from runtime.secrets import Secrets
from runtime.settings import McpSettings
from runtime.tools.contract import BadCall
from tests.fakes.mcp_bench import SECRET

TEXT = {"type": "string"}
NAMES = st.text("a_.é-", max_size=4) | st.text("a_", min_size=45, max_size=70)


def tool(schema, table=None, **listed):
    listed = {"name": "t", "inputSchema": schema} | listed
    return McpTool("s", McpSettings(**table or {}), listed, Secrets({"token": SECRET}), None)


@settings(max_examples=40)
@given(st.sets(st.tuples(NAMES, NAMES), max_size=8))
def test_names_are_valid_distinct_and_tell_their_server(pairs):
    names = {tool_name(*pair): pair[0] for pair in pairs}
    assert len(names) == len(pairs)
    for name, server in names.items():
        assert re.fullmatch(r"[A-Za-z0-9_-]{1,64}", name)
        assert {other for other, _ in pairs if name.startswith(prefix(other))} == {server}


def test_references_are_inlined_and_recursion_is_still_checked():
    node = {"type": "object", "properties": {"v": TEXT, "next": {"$ref": "#/$defs/node"}}}
    made = tool({"$defs": {"node": node}, "$ref": "#/$defs/node"})
    assert made.spec.schema == {"type": "object", "properties": {"v": TEXT, "next": {}}, "required": []}
    with pytest.raises(BadCall, match=r"next\.next\.v: 1 is not of type"):
        made.parse('{"next": {"next": {"v": 1}}}')


def test_alternatives_at_the_top_become_one_object():
    def branch(kind, key):
        return {"properties": {"kind": {"const": kind}, key: TEXT}, "required": ["kind", key]}

    more = {"properties": {"tags": {"type": "array"}}}
    made = tool({"oneOf": [branch("pod", "name"), branch("node", "host")], "allOf": [more]})
    properties = {"kind": {"anyOf": [{"const": "pod"}, {"const": "node"}]}, "name": TEXT, "host": TEXT}
    properties["tags"] = {"type": "array", "items": {}}
    assert made.spec.schema == {"type": "object", "properties": properties, "required": ["kind"]}
    assert made.parse('{"kind": "pod", "name": "x"}') == {"kind": "pod", "name": "x"}
    with pytest.raises(BadCall):
        made.parse('{"kind": "pod", "host": "x"}')


def test_odd_keys_and_patterns_are_hidden_from_providers_and_still_hold():
    made = tool({"properties": {"$filter": TEXT | {"pattern": r"^\p{L}+$"}}, "required": ["$filter"]})
    ((alias, shown),) = made.spec.schema["properties"].items()
    assert re.fullmatch(r"\w+", alias) and made.spec.schema["required"] == [alias]
    assert set(shown) == {"type", "description"} and "p{L}" in shown["description"]
    assert made.parse(json.dumps({alias: "é"})) == made.parse('{"$filter": "é"}') == {"$filter": "é"}
    for args in ({alias: "1"}, {alias: "a", "$filter": "b"}):
        with pytest.raises(BadCall):
            made.parse(json.dumps(args))


@pytest.mark.parametrize("args", ["{", "[]", '{"a": NaN}', '{"a": 1e999}', r'{"a": "\ud800"}'])
def test_arguments_that_json_cannot_carry_are_refused(args):
    with pytest.raises(BadCall, match="JSON"):
        tool({}).parse(args)


async def test_a_call_is_shown_whole_and_matched_as_pairs():
    made = tool({}, description=f"{SECRET} " * 500)
    args = {"a": 'x",\n"b": "y', "n": 1, "on": True, "list": ["é"], "none": None}
    assert json.loads((await made.preview(args, None)).text) == args
    pairs = {"a": args["a"], "n": "1", "on": "true", "list": '["é"]', "none": "null"}
    assert made.subject(args, None).pairs == pairs
    assert made.parse("") == {}
    assert len(made.spec.description) == 1024 and "marker" not in made.spec.description


@pytest.mark.parametrize(
    ("table", "hint", "risk"),
    [
        ({}, True, "write"),
        ({"trust_hints": True}, True, "read"),
        ({"trust_hints": True}, "false", "write"),
        ({"read": ["t*"]}, False, "read"),
        ({"read": ["x*"]}, False, "write"),
    ],
)
def test_a_tool_writes_unless_the_admin_says_otherwise(table, hint, risk):
    assert tool({}, table, annotations={"readOnlyHint": hint}).risk == risk


async def test_unusable_tools_are_skipped_and_no_reference_is_fetched(mcp, caplog):
    table = mcp.fake("http")
    fetched = []
    mcp.http._server.RequestHandlerClass.do_GET = lambda h: (fetched.append(h.path), h.send_error(405))
    remote = {"$ref": f"{mcp.http.url}/schema"}
    doubling = {f"d{n}": {"anyOf": [{"$ref": f"#/$defs/d{n + 1}"}] * 2} for n in range(30)} | {"d30": TEXT}
    schemas = {
        "remote": {"properties": {"a": remote}},
        "invalid": {"type": "thing"},
        "scalar": TEXT,
        "absent": None,
        "huge": {"$defs": doubling, "$ref": "#/$defs/d0"},
        "echo": {},
    }
    listed = [{"name": name, "inputSchema": schema} for name, schema in schemas.items()]
    listed += [7, {"name": "unseen", "inputSchema": {"not": remote}}]
    mcp.journal.with_suffix(".tools").write_text(json.dumps(listed))
    mcp.http.forget()
    tools = (await mcp.start(s=table)).tools()
    assert {name for name in schemas if f"s__{name}" in tools} == {"echo"}
    assert all(f"'{name}' is skipped" in caplog.text for name in schemas)
    with pytest.raises(BadCall, match="could not be applied"):
        tools["s__unseen"].parse("{}")
    assert "/mcp/schema" not in fetched


async def test_results_are_text_masked_and_bounded(mcp, transport):
    await mcp.start(s=mcp.fake(transport))
    content = [
        {"type": "text", "text": f"key {SECRET}"},
        {"type": "audio", "mimeType": "audio/wav", "data": "QUJD"},
        {"type": "resource", "resource": {"uri": "x:a", "text": "inside"}},
        {"type": "resource", "resource": {"uri": "x:b", "blob": "QUJD"}},
    ]
    result = await mcp.run("s__reply", content=content, structuredContent={"n": 1}, isError=True)
    assert (result.ok, result.unknown) == (False, False)
    assert result.text.splitlines() == [
        *("key [secret]", "[audio (audio/wav) left out]", "[resource x:a]", "inside"),
        *("[resource x:b (binary) left out]", '{"n": 1}'),
    ]
    long = await mcp.run("s__reply", content=[{"type": "text", "text": f"{SECRET}\n" * 90_000}])
    assert len(long.text) < 16_000 and long.whole.read_text() == "[secret]\n" * 90_000
