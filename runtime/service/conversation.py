"""Everything that a person can ask for in a conversation, with a check of their rights for each."""

import json
from collections.abc import Callable, Container, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from datetime import timedelta
from typing import Literal

from runtime.approvals import freezes, grants, prompts, retries, votes
from runtime.approvals.grants import Change
from runtime.approvals.requirements import requirements_for
from runtime.approvals.roster import Roster, Rosters
from runtime.audit import audit_log
from runtime.background import jobs, results
from runtime.background import messages as job_messages
from runtime.background import records as job_records
from runtime.conversations import memory, outbox, remarks, threads, turn_queue
from runtime.execution import chat_policy_changes, unfreezing
from runtime.model.contract import ToolSpec
from runtime.policy.contract import Policy, Verdict
from runtime.protocol import Event, Message, Notice, Press, Prompt
from runtime.records import postmortem
from runtime.service import console_tokens, outsiders
from runtime.service.admin_controls import AdminControls
from runtime.service.asking import AskingService
from runtime.service.base import Forbidden, NotFound, Refused
from runtime.service.late_replies import LateReply
from runtime.service.verdicts import explain
from runtime.store.tables import (
    ApprovalRequirements,
    Freeze,
    Grant,
    Memory,
    Schedule,
    Turn,
    TurnKind,
    TurnState,
    Vote,
)
from runtime.store.transactions import Tx
from runtime.tools.arguments import from_text
from runtime.tools.contract import BadCall
from runtime.triggers import schedules
from runtime.turns import intake, next_step, spending, turn_report
from runtime.turns.runner import NO_MODEL
from runtime.undo import offer as undo_offer
from runtime.workers import worker_jobs


@dataclass(frozen=True)
class PolicyView:
    policy: Policy
    requirements: ApprovalRequirements
    locked: bool
    grants: list[Grant]
    name_of: Callable[[str], str]  # This gives a channel's name for people.
    idle: list[Grant]  # These were made in chat, but the file now rules them out.


@dataclass(frozen=True)
class Status:
    turn: Turn | None
    queued: int
    model: str | None
    sandboxed: bool
    sandbox_missing: bool
    reload_refused: bool
    servers: Mapping[str, str]  # This is each MCP server's health.
    prompts_elsewhere: int  # These two count what is in the channel's other conversations.
    working_elsewhere: int


class ConversationService:
    """Serves one arrival, inside the transaction that stores it."""

    def __init__(self, tx: Tx, arrival: Message | Press) -> None:
        self._tx, self._arrival = tx, arrival
        self.sender, self.place, self.now = arrival.sender, arrival.place, tx.now
        self.limits = tx.app.settings.limits
        self.person, self.groups = tx.app.access.person(self.sender), tx.app.access.groups(self.sender)
        self.is_admin = tx.app.access.is_admin(self.sender)
        self.is_member = tx.app.access.admits(self.sender, self.place.channel)
        self.late_replies: list[LateReply] = []

    def reply(self, event: Event) -> None:
        outbox.post(self._tx, self._tx.conversation(self.place), event)

    def reply_after_commit(self, look_up: LateReply) -> None:
        self._members_only()
        self.late_replies.append(look_up)

    def takes_part(self) -> bool:
        conversation = self._tx.find(self.place)
        return bool(conversation and conversation.joined)

    def passes_over(self, message: Message) -> bool:
        return remarks.is_passed_over(self._tx, message)

    @property
    def asking(self) -> AskingService:
        assert isinstance(self._arrival, Message)
        return AskingService(self._tx, self._arrival)

    def may_refuse_aloud(self) -> bool:
        return turn_queue.may_refuse_aloud(self._tx, self.sender, self.place)

    def turn_away(self, message: Message) -> None:
        outsiders.turn_away(self._tx, message)

    def note_refusal(self, event: str, cause: str) -> None:
        text = self._arrival.text if isinstance(self._arrival, Message) else ""
        facts = {"why": cause, "text": self._tx.app.secrets.mask(text)[:500]}
        audit_log.record(
            self._tx, event, self.place.channel, by=audit_log.identity(self._tx, self.sender), **facts
        )

    # Anyone may answer, because each prompt decides whose vote counts.

    def answer(self, choice: int, code: str, reason: str = "", *, verdict: bool = False) -> bool:
        return votes.by_code(self._tx, self._vote(choice, reason=reason), code, verdict=verdict)

    def answer_number(self, message: Message, choice: int) -> bool:
        top_level = message.opens_thread or not self.place.thread
        return votes.by_number(self._tx, self._vote(choice, bare=True), message.quotes, top_level)

    def answer_in_words(self, text: str) -> bool:
        fits = len(text) <= self.limits.message_chars
        return fits and votes.in_words(self._tx, self._vote(0, reason=text))

    def retry(self, code: str) -> bool:
        """Ask again about an expired prompt's call. Return whether the sender may, and the code is known."""
        if not (approval := retries.find(self._tx, code, self.sender, self.place)):
            return False
        try:
            where = retries.retry(self._tx, approval, self.sender, self.place)
        except retries.CannotRetry as error:
            raise Refused(str(error)) from None
        if where.place != self.place:
            self.reply(Notice(f"I am asking again about {code}, in the conversation that it came from."))
        return True

    def _vote(self, choice: int, bare: bool = False, reason: str = "") -> Vote:
        ref = self._arrival.ref if isinstance(self._arrival, Message) else None
        return Vote(self.sender, self.place, choice, ref, self.now, bare, self._tx.app.secrets.mask(reason))

    # Only members may use the following methods.

    def say(self, text: str) -> None:
        if self._tx.app.settings.model_for(self.place.channel):
            self._submit(TurnKind.SAY, text)
        else:
            self.reply(NO_MODEL)

    def extend(self, message: Message) -> bool:
        return self.is_member and intake.extend(self._tx, message)

    def call(self, tool: str, text: str) -> None:
        self._submit(TurnKind.TOOL, self._arguments(tool, text), tool)

    def actions(self) -> list[ToolSpec]:
        return self._offered(self._tx.app.settings.actions)

    def agents(self) -> list[ToolSpec]:
        return self._offered(self._tx.app.settings.agents)

    def _offered(self, names: Container[str]) -> list[ToolSpec]:
        tools = self._members_only().app.tools_in(self.place.channel)
        return [tool.spec for name, tool in tools.items() if name in names]

    def _arguments(self, name: str, text: str) -> str:
        if not (tool := self._members_only().app.tools_in(self.place.channel).get(name)):
            raise Refused("There is no such tool or action here. !run lists the actions.")
        with self._refusing():
            args = json.dumps(from_text(tool, text), ensure_ascii=False)
            tool.parse(args)
        return args

    @contextmanager
    def _refusing(self) -> Iterator[None]:
        try:
            yield
        except BadCall as error:
            raise Refused(self._tx.app.secrets.mask(str(error))) from None

    def last_turn(self) -> turn_report.Report | None:
        return turn_report.report(self._members_only(), self.place, self.person)

    def timeline(self, span: timedelta | None) -> str:
        return postmortem.write(self._members_only(), self._tx.conversation(self.place), span)

    def memories(self) -> Sequence[Memory]:
        return memory.of(self._members_only(), self.place.channel)

    def forget_memory(self, number: int) -> bool:
        return memory.remove(self._members_only(), self.place.channel, number, self.sender)

    def schedules(self) -> list[str]:
        return list(schedules.listed(self._members_only(), self.place.channel).values())

    def schedule(self, when: str, shown: str, call: tuple[str, str] | None) -> Schedule:
        """`call` is a tool and its arguments as typed. Without one, `shown` is a request for the model."""
        tx, direct = self._members_only(), isinstance(self._arrival, Message) and self._arrival.direct
        if not (call or tx.app.settings.model_for(self.place.channel)):
            raise Refused("No model is set up, so a schedule can only hold !sh or !run.")
        tool, text = (call[0], self._arguments(*call)) if call else ("", shown)
        with self._refusing():
            return schedules.add(
                tx, tx.conversation(self.place), self.sender, direct, when, shown, tool, text
            )

    def unschedule(self, number: int) -> bool:
        return schedules.remove(self._members_only(), self.place.channel, number, self.sender)

    def sign_in_link(self) -> str:
        url = self._members_only().app.console_url
        if not (isinstance(self._arrival, Message) and self._arrival.direct):
            raise Refused("Send !login in a direct chat with me, since the link signs in whoever opens it.")
        if self.sender.person:  # An API token must not create access that outlives it.
            raise Refused("You are signed in already. For a link, send !login in a chat app.")
        if not url:
            raise Refused("The console is off. An admin can turn it on with [http] and its public_url.")
        return console_tokens.link(self._tx, url, self.sender, by=self.sender)

    def follow(self, which: Literal["all", "mention"]) -> None:
        """Set which messages in this thread are for the bot."""
        if not (isinstance(self._arrival, Message) and self._arrival.in_thread):
            raise Refused("That works only inside a channel's thread. Here I answer only what is sent to me.")
        conversation = self._members_only().conversation(self.place)
        conversation.follow, conversation.joined = which, conversation.joined or which == "all"

    def undo(self) -> None:
        self._submit(TurnKind.TOOL, tool=undo_offer.COMMAND)

    def forget(self) -> None:
        self._submit(TurnKind.NEW)

    def list_jobs(self) -> list[str]:
        running = job_records.open_in(self._members_only(), self.place.channel)
        return [job_messages.listing(self._tx, job) for job in running]

    def stop_jobs(self, numbers: Container[int] | None = None) -> dict[int, str]:
        """Stop these jobs of the channel or, with None, all of this conversation's. Return names by id."""
        tx, stopped = self._members_only(), {}
        here = tx.conversation(self.place)
        for job in job_records.open_in(tx, here.channel):
            is_here = job_records.origin(tx, job)[1].conversation_id == here.id
            if is_here if numbers is None else job.id in numbers:
                jobs.stop(tx, job, self.sender)
                stopped[job.id] = job_messages.name(job)
        return stopped

    def stop(self) -> tuple[list[Turn], int]:
        """Return the turns that were stopped, and how many of the sender's waiting requests were dropped."""
        conversation = self._members_only().conversation(self.place)
        dropped_results = results.drop_queued(self._tx, conversation)
        own = [turn for turn in turn_queue.queued(self._tx, conversation) if turn.person == self.person]
        for waiting in own:
            turn_queue.drop(self._tx, waiting)
        here = self.status().turn
        turns = [here] if here else threads.turns_among_replies(self._tx, self.place)
        for turn in turns:
            next_step.stop_as(self._tx, turn, self.sender)
        return turns, len(own) + dropped_results

    def kill_on_worker(self) -> bool:
        """If the latest turn here was stopped while a worker ran its command, have that killed at once."""
        tx = self._members_only()
        return worker_jobs.kill_stopped(tx, tx.conversation(self.place))

    def stop_posting(self) -> bool:
        """Have the rest of each long message sent as a file. Return whether a long reply was on its way."""
        return outbox.cut_short(self._tx, self._members_only().conversation(self.place))

    def has_turn(self) -> bool:
        """Whether the sender asked for the turn that is under way here."""
        conversation = self._tx.find(self.place) if self.is_member else None
        turn = turn_queue.current(self._tx, conversation.id) if conversation else None
        return turn is not None and turn.person == self.person

    def status(self) -> Status:
        app, conversation = self._members_only().app, self._tx.conversation(self.place)
        turn = turn_queue.current(self._tx, conversation.id)
        workspace = app.workspaces.of(self.place.channel)
        waiting = prompts.open_in(self._tx, conversation.channel)
        return Status(
            prompts_elsewhere=sum(not turn or prompts.origin(self._tx, a)[1] is not turn for a in waiting),
            working_elsewhere=len(
                {*turn_queue.working_in(self._tx, conversation.channel)} - {conversation.id}
            ),
            turn=turn if turn and turn.state != TurnState.QUEUED else None,
            queued=len(turn_queue.queued(self._tx, conversation)),
            model=model.name if (model := app.settings.model_for(self.place.channel)) else None,
            sandboxed=workspace.sandboxed,
            sandbox_missing=workspace.sandbox_missing,
            reload_refused=bool(app.reload_refused),
            servers=app.servers.health() if app.servers else {},
        )

    def pending(self) -> list[Prompt]:
        """Return this channel's open prompts.

        In a direct chat, add any that the sender asked for or may decide.
        """
        tx = self._members_only()
        everywhere = isinstance(self._arrival, Message) and self._arrival.direct
        found = {approval.id: approval for approval in prompts.open_in(tx, self.place.channel)}
        for approval in prompts.all_open(tx) if everywhere else ():
            may_decide = not prompts.approvers_of(tx, approval).objection(self.sender, self.place.channel)
            if may_decide or prompts.origin(tx, approval)[1].person == self.person:
                found[approval.id] = approval
        return [prompts.as_it_stands(tx, approval) for approval in found.values()]

    def usage(self, days: int) -> spending.Total:
        start = spending.midnight(self.now) - timedelta(days=days - 1)
        return spending.since(self._members_only(), self.place.channel, start)

    def policy(self) -> PolicyView:
        settings, channel = self._members_only().app.settings, self.place.channel
        in_force = grants.in_force(self._tx, channel)
        idle = [grant for grant in grants.stored(self._tx, channel) if grant not in in_force]
        policy, locked = grants.policy_of(settings, channel, in_force), settings.channel(channel).locked
        return PolicyView(
            policy, requirements_for(settings, channel), locked, in_force, settings.channel_name, idle
        )

    def freezes(self) -> list[str]:
        tx, channel = self._members_only(), self.place.channel
        return [freezes.describe(tx, freeze, channel) for freeze in freezes.covering(tx, channel)]

    def roster(self) -> Roster:
        app = self._members_only().app
        return Rosters(app.settings, app.access).of(self.place.channel)

    def test(self, tool: str, text: str) -> Verdict:
        return explain(self._members_only(), self.place.channel, tool, text)

    # Only admins may use the following methods.

    def admin_controls(self, event: str, refusal: str) -> AdminControls:
        """Anyone but an admin is told `refusal`, which is audited as `event`."""
        if not self.is_admin:
            self.note_refusal(event, refusal)
            raise Forbidden(refusal)
        direct = isinstance(self._arrival, Message) and self._arrival.direct
        return AdminControls(self._tx, self.sender, self.place, direct)

    def ask_to_lift(self, chosen: Sequence[Freeze]) -> bool:
        """Return False if a limit refused the request."""
        assert isinstance(self._arrival, Message)
        request = (TurnKind.GRANT, unfreezing.arguments(chosen), unfreezing.TOOL)
        if self.status().turn:
            return intake.submit_beside(self._tx, self._arrival, *request)
        return self._submit(*request)

    def change(self, change: Change) -> Grant | None:
        """Return the new grant, or None if the change was put to the channel's approvers."""
        tx = self._policy_admins_only()
        try:
            chat_policy_changes.check(tx, self.place.channel, change)
        except ValueError as error:
            raise Refused(str(error)) from None
        loosens = grants.needs_approvers(tx.app.settings, self.place.channel, change)
        if not (loosens or grants.overrides_restriction(tx, self.place.channel, change)):
            return grants.add(tx, self.place, self.sender, change)
        self._put_to_approvers(change)
        return None

    def _put_to_approvers(self, change: Change) -> None:
        if not self._submit(
            TurnKind.GRANT, chat_policy_changes.AS_JSON.dump_json(change).decode(), chat_policy_changes.TOOL
        ):
            raise Refused("Nothing changed: a limit kept it from being put to the channel's approvers.")

    def remove(self, name: str | None) -> tuple[list[Grant], list[Grant]]:
        """Remove one change that was made in chat or, with None, all of them.

        Return those that were removed, and the restrictions whose removal was put to the approvers.
        """
        tx, channel = self._policy_admins_only(), self.place.channel
        if any(rule.id == name for rule in grants.file_policy(tx.app.settings, channel).rules):
            raise self._refusal(f"Rule {name} is in the config file, and chat cannot remove it.")
        found = [grant for grant in grants.stored(tx, channel) if name in (None, str(grant.id))]
        if name and not found:
            raise NotFound("No policy change here has that id. !policy lists them.")
        if name and found[0].effect:  # An earlier version could store one rule twice.
            found = [grant for grant in grants.stored(tx, channel) if grants.is_same_change(grant, found[0])]
        restrictions = [grant for grant in grants.guarded_restrictions(tx, channel) if grant in found]
        if restrictions:
            self._put_to_approvers(Change(removes=tuple(grant.id for grant in restrictions)))
        removed = [grant for grant in found if grant not in restrictions]
        for grant in removed:
            grants.remove(tx, grant, self.sender)
        return removed, restrictions

    def _submit(self, kind: TurnKind, text: str = "", tool: str = "") -> bool:
        assert isinstance(self._arrival, Message)
        if self._arrival.scripted:
            next_step.clear_leftovers(
                self._members_only(), self._tx.conversation(self.place), self.sender.name
            )
        return intake.submit(self._members_only(), self._arrival, kind, text, tool)

    def _members_only(self) -> Tx:
        if not self.is_member:
            raise Forbidden("Only members can do that.")
        return self._tx

    def _policy_admins_only(self) -> Tx:
        if not self.is_admin:
            raise self._refusal("Only an admin can change the policy.")
        if self._tx.app.settings.channel(self.place.channel).locked:
            raise self._refusal("This channel's policy is locked. Only the config file can change it.")
        return self._tx

    def _refusal(self, cause: str) -> Refused:
        self.note_refusal("policy.refused", cause)
        return Forbidden(cause)
