"""Commands that show information and change nothing."""

from runtime.calls import label
from runtime.protocol import Notice, Remark
from runtime.service.base import Refused
from runtime.service.conversation import ConversationService
from runtime.store.tables import TurnState
from runtime.turns.spending import Total
from runtime.util.text import counted


def status(service: ConversationService, _: str) -> None:
    now = service.status()
    elsewhere = [f"{counted(now.prompts_elsewhere, 'prompt')} waiting"] * bool(now.prompts_elsewhere)
    elsewhere += [f"{counted(now.working_elsewhere, 'request')} under way"] * bool(now.working_elsewhere)
    doing = "Nothing is running in this conversation." if elsewhere else "Idle."
    if now.turn:
        verb = "Waiting for an answer about" if now.turn.state == TurnState.PARKED else "Working on"
        doing = f"{verb} the request from {now.turn.sender.name}."
    doing += f" Requests waiting: {now.queued}." if now.queued else ""
    if elsewhere:
        doing += f"\nThis channel {'also ' * bool(now.turn)}has {' and '.join(elsewhere)}."
        doing += " !pending lists the prompts." * bool(now.prompts_elsewhere)
    lines = [
        doing,
        f"Model: {now.model or 'none'}",
        f"Policy mode: {service.policy().policy.mode}",
        *service.freezes(),
        f"Sandbox: {'on' if now.sandboxed else 'none'}",
        *(f"MCP server {name}: {health}" for name, health in now.servers.items()),
    ]
    if now.reload_refused:
        lines.append("Config: the latest reload was refused, so an older config applies.")
    service.reply(Notice("\n".join(lines)))


def whoami(service: ConversationService, _: str) -> None:
    lines = [f"You are {service.sender.account}, {'an admin' if service.is_admin else 'a member'}."]
    if service.person != service.sender.account:
        groups = f", in {', '.join(service.groups)}" if service.groups else ""
        lines.append(f"The config calls you {service.person}{groups}.")
    elif service.groups:
        lines.append(f"You are in {', '.join(service.groups)}.")
    service.reply(Notice("\n".join([*lines, f"This channel is {service.place.channel}"])))


def login(service: ConversationService, _: str) -> None:
    service.reply(
        Notice(f"This link signs you in to the console once, within 10 minutes:\n{service.sign_in_link()}")
    )


def pending(service: ConversationService, _: str) -> None:
    prompts = tuple(service.pending())
    service.reply(
        Remark("pending", service.sender.name, prompts) if prompts else Notice("No prompt is waiting.")
    )


def usage(service: ConversationService, _: str) -> None:
    lines = [
        f"Today (UTC) in this channel: {_total(service.usage(1))}",
        f"Last 7 days: {_total(service.usage(7))}",
    ]
    budgets = [f"{service.limits.daily_tokens:,} tokens"] if service.limits.daily_tokens else []
    budgets += [f"${service.limits.daily_usd:g}"] if service.limits.daily_usd else []
    service.reply(Notice("\n".join([*lines, f"Daily budget: {', '.join(budgets) or 'none'}."])))


def why(service: ConversationService, _: str) -> None:
    if not (report := service.last_turn()):
        raise Refused("There has been no turn here yet.")
    turn = report.turn
    state = (
        f"ended early: {turn.ending}" if turn.ending else "finished" if turn.ended_at else "is not finished"
    )
    lines = ["Time: " + ", ".join(f"{name} {seconds:.1f} s" for name, seconds in report.seconds.items())]
    if turn.context:
        lines.append(f"Context: {turn.context}; {report.input_tokens:,} tokens in the last model request")
    for call in report.calls:
        verdict = call.evidence.get("verdict")
        decision = f"{verdict['effect']} because {verdict['why']}" if verdict else "never judged"
        outcome = "; ".join(filter(None, [call.state, call.note, call.check and f"its check: {call.check}"]))
        lines.append(f"{label(call)}: {call.summary}\n  {decision}\n  {outcome}")
    service.reply(Notice(f"Turn {turn.id}, asked by {turn.sender.name}, {state}.", "\n".join(lines)))


def _total(total: Total) -> str:
    tokens = f"{'about ' if total.estimated else ''}{total.input_tokens + total.output_tokens:,} tokens"
    cost = f"${total.usd:,.4f}"
    if total.unpriced:
        cost = f"at least {cost}" if total.unpriced < total.requests else "cost unknown (set model.price)"
    cached = f" of which {total.cached_tokens:,} cached" if total.cached_tokens else ""
    return f"{tokens} ({total.input_tokens:,} in{cached}, {total.output_tokens:,} out), {cost}."
