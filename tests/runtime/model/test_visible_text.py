import json

import pytest

from runtime.model.visible_text import UnreadableCall, VisibleText

CALL = '{"name": "shell", "arguments": {"command": "touch done"}}'


def read(text, chunk):
    visible, shown = VisibleText({"shell"}), ""
    for at in range(0, len(text) + chunk, chunk):
        void, more = visible.feed(text[at : at + chunk], last=at >= len(text))
        shown = more if void else shown + more
    rest, calls = visible.finish()
    return (shown + rest).strip(), [(call.tool, json.loads(call.args), call.as_text) for call in calls]


@pytest.fixture(params=[1, 3, 7, 1000])
def chunk(request):
    return request.param


@pytest.mark.parametrize(
    "text", ["<think>Hm.</think>Yes.", "Hm.</think>\nYes.", f"<think>`{CALL}</think>Yes."]
)
def test_reasoning_is_left_out(text, chunk):
    assert read(text, chunk) == ("Yes.", [])


@pytest.mark.parametrize(
    "text",
    [
        "It ends with `</think>`, like so.",
        "```\n<think>a</think>\n```\nThat is the form.",
        f"Models write `<tool_call>{CALL}</tool_call>`.",
        '{"name": "api", "replicas": 3}',
        '{"name": "deploy", "arguments": {"to": "prod"}}',
        f"A call looks like this:\n```json\n{CALL}\n```",
        "[{1, 2}] is not JSON, and shell(1) is a manual page.",
        "Facts come between `<sayso-context>` and `</sayso-context>`.",
        "Run kubectl logs <sayso-pod> or ls <s",
        "a < b and <b>bold</b> <tool",
    ],
)
def test_an_answer_that_only_mentions_a_tag_or_holds_json_stays_whole(text, chunk):
    assert read(text, chunk) == (text, [])


@pytest.mark.parametrize(
    ("text", "shown"),
    [
        (f"<tool_call>{CALL}</tool_call>", ""),
        (f"<tool_call>\n{CALL}", ""),
        (CALL, ""),
        (f"<tools>{CALL}</tools>", ""),
        (f"```json\n{CALL}\n```", ""),
        (f"[TOOL_CALLS][{CALL}]", ""),
        (f"<|python_tag|>{CALL.replace('arguments', 'parameters')}", ""),
        (f"<think>Hm.</think>On it. <tool_call>{CALL}</tool_call> The file was created.", "On it."),
    ],
)
def test_a_call_written_as_text_is_read_and_never_shown(text, shown, chunk):
    assert read(text, chunk) == (shown, [("shell", {"command": "touch done"}, True)])


@pytest.mark.parametrize(
    "text",
    [
        f"<tool_call>{CALL[:-9]}",
        CALL[:-2],
        f"I will do it.\n<tools>\n{ {'type': 'function', 'function': json.loads(CALL)} }\n</tools>",
        'shell(command="touch done")',
        "<function=shell><parameter=command>",
    ],
)
def test_a_call_that_cannot_be_read_with_certainty_is_an_error(text, chunk):
    with pytest.raises(UnreadableCall):
        read(text, chunk)


BLOCK = '<sayso-context>\nThis request is from "Ana" (telegram:1001).\n</sayso-context>'


@pytest.mark.parametrize(
    ("text", "shown"),
    [
        (f"{BLOCK}\nCreated it.", "Created it."),
        (f"Created{BLOCK} it.{BLOCK.upper()}", "Created it."),
        (f"{BLOCK}`ls` ran.", "`ls` ran."),
        (f"```\n{BLOCK}\n```", "```\n\n```"),
        ("<sayso-context>\nCreated it.", "Created it."),
        ("Created it.</sayso-context>", "Created it."),
        (f"<think>The <sayso-context> names Ana.</think>Created it.{BLOCK}", "Created it."),
        (BLOCK, ""),
    ],
)
def test_an_imitation_of_the_runtimes_block_is_left_out(text, shown, chunk):
    assert read(text, chunk) == (shown, [])


def test_a_bare_call_after_an_imitated_block_is_still_a_call(chunk):
    assert read(f"{BLOCK}\n{CALL}", chunk) == ("", [("shell", {"command": "touch done"}, True)])
