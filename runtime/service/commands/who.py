"""The command that says who can approve in a channel now, and who is notified."""

from collections.abc import Sequence

from runtime.approvals.roster import Pool
from runtime.protocol import Notice
from runtime.service.conversation import ConversationService
from runtime.util.text import describe_account, describe_approvers, list_in_words

_MOST_NAMES = 30


def who(service: ConversationService, _: str) -> None:
    now = service.roster()
    lines = [f"A call here needs {_describe(now.usual)}"]
    for rule, pool in now.by_rule:
        call = " ".join(filter(None, [rule.tool, rule.match]))
        lines.append(f'A call that matches "{call}" also needs {_describe(pool)}')
    lines += [
        f"{freeze} Until then, nobody can approve their own request." for freeze in service.freezes()[:1]
    ]
    if now.shut_out:
        lines.append(f"Listed as approvers, but not admitted here: {_listed(now.shut_out, 'and')}.")
    notified = _listed(now.notified, "and") or "nobody"
    lines.append(f"Notified of each prompt: {notified}.")
    lines += [
        f"I cannot look up the group {name}, so it gives nobody any rights." for name in now.unknown_groups
    ]
    service.reply(Notice("\n".join(lines)))


def _describe(pool: Pool) -> str:
    others = [describe_approvers([name], "whoever asked") for name in pool.open_ended]
    wanted = "one approval" if pool.needed == 1 else f"approvals from {pool.needed} people"
    if not (names := _listed(pool.people, "or", others)):
        return f"{wanted}, and nobody can give one now."
    own = "" if pool.self_approval else " Nobody can approve their own request."
    return f"{wanted}. Who can approve now: {names}.{own}"


def _listed(people: Sequence[str], last: str, others: Sequence[str] = ()) -> str:
    names = [describe_account(person) if ":" in person else person for person in people]
    return list_in_words([*others, *names], last, _MOST_NAMES)
