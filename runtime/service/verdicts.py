"""Explains the verdict that a call would get, for `!policy test` and `sayso policy test`."""

from dataclasses import replace

from runtime.approvals import freezes, grants
from runtime.execution import call_facts, decisions
from runtime.policy.contract import Verdict
from runtime.service.base import Refused
from runtime.store.transactions import Tx
from runtime.tools.arguments import NOT_TEXT, from_text
from runtime.tools.contract import BadCall

_LONGEST = 4_000  # A test is answered inside its transaction, so it must be quick.


def explain(tx: Tx, channel: str, name: str, text: str) -> Verdict:
    """The verdict that a call would get. `text` is its main argument."""
    if name not in tx.app.tools:
        raise Refused(f"There is no such tool. The tools are: {', '.join(tx.app.tools)}.")
    if not (tool := tx.app.tools_in(channel).get(name)):
        return Verdict("deny", "it is not offered in this channel.")
    if len(text) > _LONGEST:
        raise Refused(f"That is too long to test. The limit is {_LONGEST:,} characters.")
    if NOT_TEXT.search(text):
        return Verdict("deny", "it holds a NUL or a lone surrogate, which is not text.")
    try:
        facts = call_facts.of_new_request(tx, channel, tool, from_text(tool, text))
    except BadCall as error:
        return Verdict("deny", tx.app.secrets.mask(str(error)))
    decision = decisions.decide(tx.app.settings, channel, grants.in_force(tx, channel), facts)
    verdict = replace(decision.verdict, why=freezes.on_prompt(decision.requirements, decision.verdict.why))
    remembered = {str(grant.id) for grant in decision.grants if grant.digest not in ("", grants.WHOLE_LINE)}
    if any(
        rule.id in remembered for rule in verdict.rules
    ):  # This runs in a transaction, so it reads no files.
        return replace(verdict, why=f"{verdict.why} It asks again if a file that it names has changed.")
    return verdict
