"""Commands that start, decide or stop work."""

import re

from runtime.model.contract import ToolSpec
from runtime.protocol import Choice, Notice
from runtime.service.base import NotMember, Refused
from runtime.service.commands.freeze import stop_all
from runtime.service.commands.typed_text import as_typed, unformat
from runtime.service.conversation import ConversationService
from runtime.util.text import list_in_words

_JOB_IDS = re.compile(r"(?:(?>(?:jobs?|watch|id|and|[\s#,])*)\d{1,18}+){1,10}[.!\s]*", re.IGNORECASE)


def shell_call(text: str) -> tuple[str, str]:
    if not (command := as_typed(unformat(text))):
        raise Refused("Give a command, as in: !sh uptime")
    return "shell", command


def action_call(text: str) -> tuple[str, str]:
    return first_word(as_typed(unformat(text)))


def first_word(text: str) -> tuple[str, str]:
    word, rest = [*text.split(maxsplit=1), "", ""][:2]
    return word, rest


def sh(service: ConversationService, text: str) -> None:
    service.call(*shell_call(text))


def run(service: ConversationService, text: str) -> None:
    if text:
        service.call(*action_call(text))
    else:
        lines = [f"{_signature(spec)}\n  {spec.description}" for spec in service.actions()]
        service.reply(Notice("Actions here:" if lines else "This channel has no actions.", "\n".join(lines)))


def agent(service: ConversationService, text: str) -> None:
    name, task = first_word(text)
    if not (names := [spec.name for spec in service.agents()]):
        raise Refused("This channel has no coding agents. An admin can add one under [agents] in the config.")
    # Phones start a word with a capital, and people put a colon after a name.
    meant = [each for each in names if each.lower() == name.lower().rstrip(":,")]
    if not (task and (name in names or len(meant) == 1)):
        usage = f"Name an agent and a task, as in: !agent {names[0]} fix the failing test."
        raise Refused(f"{usage} The agents here: {', '.join(names)}.")
    service.call(name if name in names else meant[0], task)


def _signature(spec: ToolSpec) -> str:
    words = [f"!run {spec.name}"]
    for name, schema in spec.schema.get("properties", {}).items():
        pair = f"{name}={'|'.join(map(str, schema.get('enum', ()))) or schema.get('type', '').upper()}"
        words.append(pair if name in spec.schema.get("required", ()) else f"[{pair}]")
    return " ".join(words)


def approve(service: ConversationService, text: str) -> None:
    _decide(Choice.APPROVE, service, text)


def deny(service: ConversationService, text: str) -> None:
    _decide(Choice.DENY, service, text)


def _decide(choice: Choice, service: ConversationService, text: str) -> None:
    code, reason = first_word(text)
    if not code and service.is_member:
        raise Refused(f"Give the prompt's code, as in: !{choice.name.lower()} K7Q2. !pending lists them.")
    if not service.answer(choice, _as_code(code), reason, verdict=True):
        raise NotMember


def _as_code(word: str) -> str:
    return word.strip("()`*.,:").upper()


def retry(service: ConversationService, text: str) -> None:
    code, rest = first_word(text)
    if code and not rest and service.retry(_as_code(code)):
        return
    if not service.is_member:
        raise NotMember
    if not code or rest:
        raise Refused("Give only the code of the prompt that expired, as in: !retry K7Q2")
    raise Refused("No prompt that you asked for or may decide has that code.")


def jobs(service: ConversationService, _: str) -> None:
    if lines := service.list_jobs():
        service.reply(Notice("Running in this channel. To end one, send !stop ID", "\n".join(lines)))
    else:
        service.reply(Notice("No job or watch is running in this channel."))


def _stop_jobs(service: ConversationService, numbers: set[int] | None) -> bool:
    stopped = service.stop_jobs(numbers)
    if stopped:
        names = list_in_words([name.lower() for name in stopped.values()], "and")
        service.reply(Notice(f"Stopping {names}. What has run so far may have taken effect."))
    for number in sorted((numbers or set()) - stopped.keys()):
        service.reply(Notice(f"No job or watch {number} is running in this channel. !jobs lists them."))
    return bool(stopped)


def means_everything(text: str) -> bool:
    return unformat(text).lower().rstrip(".! ") in ("all", "everything")


def jobs_named(text: str) -> set[int]:
    return set(map(int, re.findall(r"\d+", text))) if _JOB_IDS.fullmatch(unformat(text)) else set()


def stop(service: ConversationService, text: str) -> None:
    if not service.is_member:  # An approver from elsewhere can stop only their own question.
        if not service.asking.stop(only_own=True):
            raise NotMember
        return
    if means_everything(text):
        stop_all(service)
        return
    if numbers := jobs_named(text):
        _stop_jobs(service, numbers)
        return
    had_jobs, had_questions = _stop_jobs(service, None), service.asking.stop(only_own=False)
    had_worker = service.kill_on_worker()
    if had_worker:
        service.reply(Notice("I told the worker to kill that command at once, if it is still cleaning up."))
    stopping, dropped = service.stop()
    if was_posting := service.stop_posting() and not stopping:
        service.reply(Notice("That reply was already written, so I only stopped posting it in parts."))
    if len(stopping) > 1:
        text = f"That stops the work on all {len(stopping)} alerts here, and cancels their prompts."
        service.reply(Notice(f"{text} To stop only one, send !stop as a reply to that alert."))
    if dropped:
        service.reply(Notice(f"Dropped {dropped} waiting request{'s' * (dropped > 1)} of yours."))
    elif not (stopping or was_posting or had_jobs or had_questions or had_worker):
        service.reply(Notice("Nothing is running here. To stop a turn, send !stop in its own conversation."))


def undo(service: ConversationService, text: str) -> None:
    if text:
        raise Refused("Send !undo by itself. It offers to take back this conversation's last change.")
    service.undo()


def new(service: ConversationService, text: str) -> None:
    if text:
        raise Refused("Send !new by itself, and then your request.")
    service.forget()
