import pytest
from hypothesis import given
from hypothesis import strategies as st

from hosts.formatting.safety import visible
from runtime.protocol import Choice
from runtime.util.typed_answers import Reply, button_value, read_reply


@pytest.mark.parametrize(
    "text", ["1", " 1\n", "1.", "1)", "１", "١", "1️⃣", ":one:", "*1*", "`1`", "\u200e1", "1。"]
)
def test_a_one_as_people_type_it(text):
    assert read_reply(text) == Reply(Choice.APPROVE)


@pytest.mark.parametrize(
    "text", ["", "12", "1 1", "1?", "-1", "+1", "1.5", "01", "~1~", "¹", "0", "yes", "1 more", "1\n2", "> 1"]
)
def test_anything_else_is_no_answer(text):
    assert read_reply(text) is None


@pytest.mark.parametrize("choice", Choice)
def test_a_button_and_a_typed_code_are_the_same(choice):
    assert read_reply(button_value(choice, "K7Q2")) == read_reply(f"{choice} k7q2") == Reply(choice, "K7Q2")


@given(st.text())
def test_whatever_is_left_visible_is_printable(text):
    assert visible(text).replace("\n", "").replace("\t", "").isprintable()
