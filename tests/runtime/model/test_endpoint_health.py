"""The small request that checks a model, against each provider's strict fake."""

import pytest

from runtime.model.contract import ModelFailed
from tests.fakes.model import Reply


async def test_a_check_is_a_valid_small_request_and_none_is_sent_until_it_is_due(strict, connect):
    (state,) = connect(strict.config(), strict.env).model.endpoints
    await state.check(now=False)
    assert not (state.checked_at or strict.requests or strict.keys_seen)

    await state.check(now=True)
    (request,) = strict.requests
    assert state.checked_at and not state.problem and request.tokens < 100

    strict.once(Reply(status=403))
    await state.check(now=True)
    assert "HTTP 403" in state.problem


async def test_a_declined_request_says_nothing_against_the_model(strict, connect):
    asker = connect(strict.config(retries=0), strict.env)
    strict.on("odd", Reply("No.", finish="refusal"))
    strict.on("down", Reply(status=500))
    for text, is_failing in (("odd", False), ("down", True)):
        with pytest.raises(ModelFailed):
            await asker.ask(text)
        assert bool(asker.model.endpoints[0].problem) == is_failing
