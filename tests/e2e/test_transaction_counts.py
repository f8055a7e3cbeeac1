"""A turn's transactions are most of its cost, so a change that adds one must raise a limit here."""

import pytest

from hosts.delivery import conversation_sender
from runtime.execution import progress
from runtime.store.store import Store
from tests.fakes.model import Reply
from tests.stage import shell

pytestmark = pytest.mark.only_on("sqlite")  # PostgreSQL has the same ones, and its leader's heartbeats.


@pytest.fixture
def transactions(monkeypatch):
    """The name of each transaction that is asked for."""
    made, run = [], Store._run

    async def noted(store, change, urgent):
        cells = [cell.cell_contents for cell in change.__closure__ or ()]
        made.append(getattr(next(filter(callable, cells), change), "__name__", "?"))
        return await run(store, change, urgent)

    monkeypatch.setattr(Store, "_run", noted)
    return made


async def warm(s, transactions):
    s.place = s.chat.direct("ana")  # Here text grows as a draft, and not by edits that are each recorded.
    await s.start()
    await s.ask("hello")
    await s.sees("You said")
    await s.idle()
    await s.app.runtime.housekeeper.close()
    transactions.clear()


async def test_a_plain_answer_takes_few_transactions_however_long_it_streams(telegram, transactions):
    s = telegram
    s.model.on("tell me", Reply("It is all fine. " * 10 + "The end.", chunk=16, delay=0.12))
    await warm(s, transactions)
    await s.ask("tell me")
    await s.sees("The end.")
    await s.idle()
    assert 0 < len(transactions) <= 7, " ".join(transactions)


async def test_an_approved_call_takes_few_transactions(telegram, transactions, monkeypatch):
    """It takes 24, and one or two more if delivery looks for news just before there is some."""
    s = telegram
    monkeypatch.setattr(conversation_sender, "_QUICK_CALL", 60)  # A slow machine shows it only once too.
    monkeypatch.setattr(progress, "FIRST_PROGRESS", 60)
    s.model.on("restart", shell("touch x"), Reply("Restarted."))
    await warm(s, transactions)
    await s.ask("restart")
    prompt = await s.prompt()
    await s.idle()
    await s.answer(prompt, "1")
    await s.sees("Restarted.")
    await s.idle()
    assert 0 < len(transactions) <= 26, " ".join(transactions)
