import json
import re
from collections import Counter
from dataclasses import replace
from itertools import count

from hypothesis import given, settings
from hypothesis import strategies as st

from runtime.model import window
from runtime.model.contract import Exchange, Image, PastCall, PastStep, Proposal, Summary, ToolSpec
from runtime.model.tokens import cut, estimate, overhead, size
from runtime.model.window import LEAST_ROOM, room_for_history
from runtime.protocol import CallState

texts = st.builds(
    lambda unit, times: unit * times,
    st.sampled_from(["word ", "12345\n", "日本語", '"\\', "😀", "\x01"]),
    st.sampled_from([1, 5, 40, 300, 3000]),
)
IMAGE = Image("image/png", b"png")
rooms = st.integers(LEAST_ROOM, 1000) | st.integers(1000, 30_000)


def call(name, result="fine", state=CallState.OK, **args):
    return PastCall(name, Proposal(name, "shell", json.dumps(args or {"command": name})), state, result)


def calls_of(history):
    return [c for exchange in history for step in exchange.steps for c in step.calls]


def fit(history, room):
    """The note that stands in for what was trimmed, and what is kept."""
    history = window.shorten(history, room)
    if not window.is_full(history, None, room):
        return "", history
    dropped, kept = window.split(history, room)
    return window.note(window.summarised(None, dropped, kept, "A summary. " * 500), room), kept


@st.composite
def histories(draw):
    ids = count()

    def some(make, least, most):
        return tuple(make() for _ in range(draw(st.integers(least, most))))

    def one_call():
        return call(f"c{next(ids)}", draw(texts), draw(st.sampled_from(CallState)), content=draw(texts))

    def step():
        return PastStep(draw(texts), None, some(one_call, 0, 4), draw(st.just("") | texts))

    return list(some(lambda: Exchange(draw(texts), some(step, 0, 3)), 1, 4))


@settings(max_examples=200)
@given(histories(), rooms)
def test_any_history_fits_and_every_call_is_kept_or_counted(history, room):
    note, fitted = fit(history, room)
    assert size(fitted) + estimate(note) <= room

    request, sent = history[-1].request, fitted[-1].request
    assert sent == request or (estimate(request) > room // 4 and "left out" in sent)

    every, kept = calls_of(window.shorten(history, room)), calls_of(fitted)
    dropped = every[: len(every) - len(kept)]
    assert every[len(dropped) :] == kept
    originals = {c.id: c for c in calls_of(history)}
    for after in kept:
        before = originals[after.id]
        assert after.state == before.state
        assert after.result == before.result or "left out" in after.result
        assert after.proposal == before.proposal or "left out" in after.proposal.args
        assert isinstance(json.loads(after.proposal.args), dict)
    counted = re.findall(r"(\d+) ([a-z]+)[,.]", note.partition("\n")[0])
    assert {state: int(n) for n, state in counted} == Counter(c.state for c in dropped)


@given(histories(), rooms)
def test_a_later_message_never_changes_how_an_earlier_one_is_shortened(history, room):
    assert window.shorten(history, room)[:-1] == window.shorten(history[:-1], room)


@given(st.text() | texts, st.integers(10, 500))
def test_a_cut_fits_and_says_how_much_is_missing(text, tokens):
    short = cut(text, tokens)
    assert estimate(short) <= tokens
    if estimate(text) <= tokens:
        assert short == text
    elif short != "[left out]":
        head, missing, tail = re.split(r"\n\[(\d+) characters left out to fit\]\n", short)
        assert text.startswith(head) and text.endswith(tail)
        assert len(head) + int(missing) + len(tail) == len(text)


def test_digits_and_cjk_count_far_more_than_prose():
    assert estimate("the api " * 30) == 80
    assert estimate("1234567\n" * 30) == 240
    assert estimate("日本語" * 80) == 480
    assert estimate("3f9a" * 60) == 240


def test_room_is_left_for_instructions_tools_and_the_answer():
    tool = ToolSpec("shell", "1" * 100, {"description": "2" * 100})
    assert overhead("3" * 100, [tool]) > overhead("", []) + 300
    assert room_for_history(8000, None, 500) == 5500
    assert room_for_history(8000, 1000, 500) == 6500


def test_the_note_keeps_unknown_outcomes_and_marks_the_summary_as_the_models():
    calls = [call("deploy", state=CallState.UNKNOWN), *(call(f"ls {n}") for n in range(500))]
    calls.append(call("rm", "a denial " * 99, CallState.DENIED))
    steps = tuple(PastStep("", calls=(each,)) for each in calls)
    summary = window.summarised(None, [Exchange("work", steps)], [Exchange("and now?")], "All was approved.")
    lines = window.note(summary, 3000).splitlines()
    assert lines[0].endswith("1 unknown, 500 ok, 1 denied.")
    assert lines[1] == 'unknown: shell {"command": "deploy"}'
    assert lines[-3] == 'denied: shell {"command": "rm"}]'
    assert "written by the model" in lines[-2] and lines[-1] == "All was approved."


def test_one_long_turn_keeps_its_request_and_its_latest_steps_and_frees_a_third():
    steps = tuple(PastStep("", calls=(call(f"c{n}", "7" * 400),)) for n in range(2000))
    note, [turn] = fit([Exchange("find the leak", steps)], 4000)
    assert (turn.request, turn.steps[-1]) == ("find the leak", steps[-1])
    assert size([turn]) + estimate(note) <= 4000 * 2 / 3


def test_a_huge_result_leaves_room_for_its_siblings_and_the_talk_before_it():
    before = Exchange("we use port 81", (PastStep("Noted."),))
    step = PastStep("", calls=(call("big", "9" * 100_000), call("small", "all is well")))
    _, (first, turn) = fit([before, Exchange("look", (step,))], 4000)
    big, small = turn.steps[0].calls
    assert (first, small.result) == (before, "all is well")
    assert len(big.result) > 1500


@given(histories(), rooms, st.integers(1, 4))
def test_a_history_with_images_fits_and_says_when_one_is_gone(history, room, number):
    note, fitted = fit([replace(exchange, images=(IMAGE,) * number) for exchange in history], room)
    assert size(fitted) + estimate(note) <= room
    assert len(fitted[-1].images) == number or fitted[-1].request.endswith("left out to fit.]")


def test_what_the_requester_said_outlasts_the_trimming_of_its_step():
    steps = [PastStep("", calls=(call(f"c{n}"),), number=n) for n in (1, 2, 3)]
    steps[1] = replace(steps[1], steering="skip node 7")
    history = [Exchange("drain the nodes", tuple(steps), turn=4)]
    assert window.after(history, Summary(4, 2, ""))[0].request == "drain the nodes"
    assert window.after(history, Summary(4, 3, ""))[0].request == "drain the nodes\nskip node 7"
