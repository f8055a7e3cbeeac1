import pytest
from hypothesis import given
from hypothesis import strategies as st

from runtime.secrets import MASK, MissingSecret, Secrets

VALUES = ["sk-aaaaaaab", "sk-aaaaaaab-longer", "123456:ab/cd"]
SECRETS = Secrets({f"key{n}": value for n, value in enumerate(VALUES)} | {"short": "none"})
texts = st.lists(st.sampled_from([*VALUES, "sk-aaa", "a", " ", MASK, "123456%3Aab%2Fcd"])).map("".join)


@given(texts, st.integers(1, 9))
def test_a_stream_is_masked_like_the_whole_however_it_is_cut(text, size):
    shown = held = ""
    for at in range(0, len(text), size):
        safe, held = SECRETS.mask_so_far(held + text[at : at + size])
        shown += safe
    assert shown + SECRETS.mask(held) == SECRETS.mask(text)
    assert not any(value in shown for value in VALUES)


@given(texts)
def test_a_seal_gives_back_exactly_what_was_there(text):
    masked, seals = SECRETS.seal(text)
    assert masked == SECRETS.mask(text) and SECRETS.unseal(masked, seals) == text


def test_a_stand_in_key_is_no_secret():
    assert SECRETS.mask("none of them") == "none of them"


def test_learnt_secrets_are_masked_and_one_still_in_use_outlasts_the_rest():
    secrets = Secrets({"fixed": "fixed-secret"})
    for number in range(20):
        secrets.learn("oauth", [f"access-{number:04}", "lasting-refresh"])
    text = "fixed-secret lasting-refresh access-0018 access-0019"
    assert secrets.mask(f"{text} access-0000") == "[secret] " * 4 + "access-0000"
    assert secrets.unseal(*secrets.seal(text)) == text


def test_a_rotated_secret_stays_masked_and_a_stored_reference_never_gives_the_new_value():
    secrets, newer = Secrets({"token": "first-value"}), Secrets({"token": "second-value"})
    stored = secrets.seal("use first-value")
    secrets.rotate(newer)
    assert secrets.mask("first-value second-value") == f"{MASK} {MASK}"
    assert secrets.unseal(*stored) == "use first-value"
    assert newer.unseal(*secrets.seal("use second-value")) == "use second-value"
    assert newer.unseal(MASK, [(0, "token")]) == "second-value"  # An earlier release stored the bare name.
    with pytest.raises(MissingSecret):
        newer.unseal(*stored)
