"""The runtime as one object. Arrivals go in, and events come out through the outbox."""

import asyncio
import logging
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING

from sqlalchemy import Engine

from runtime.access import Access
from runtime.app_context import AppContext, Servers
from runtime.approvals import prompts, votes
from runtime.approvals.satisfiable import check_satisfiable
from runtime.audit import chain
from runtime.background import jobs
from runtime.background import records as job_records
from runtime.background.runner import JobRunner
from runtime.conversations import outbox, threads, turn_queue
from runtime.execution.database_tools import database_tools
from runtime.execution.lookup_tools import lookup_tools
from runtime.execution.plan_tool import PlanTool
from runtime.maintenance import bad_rows, channel_moves, clock_changes, restoring
from runtime.maintenance.housekeeping import Housekeeper
from runtime.model.client_pool import ModelPool
from runtime.protocol import (
    AccountChanged,
    Alert,
    Arrival,
    DeliveryPort,
    Failure,
    GroupChanged,
    HeldBack,
    Message,
    Moved,
    OverLimit,
    Place,
    Press,
    Said,
    StoreUnavailable,
)
from runtime.rotas import deactivations
from runtime.rotas.lookup import Answer
from runtime.rotas.refresher import GroupRefresher
from runtime.secrets import Secrets, without_links
from runtime.service import console_tokens, late_replies, reloads
from runtime.service.conversation import ConversationService
from runtime.service.early_stops import EarlyStops
from runtime.service.mcp_sign_in import McpSignIns
from runtime.service.queries import Queries
from runtime.service.router import route
from runtime.service.stored_outbox import StoredOutbox
from runtime.settings import Settings
from runtime.skills.library import SkillLibrary
from runtime.store.backlog import Backlog
from runtime.store.continuity import Continuity
from runtime.store.store import Fence, Store
from runtime.store.tables import ConsoleToken, GroupList, Inbox
from runtime.store.transactions import Clock, Effects, Tx, wall_clock
from runtime.tools.actions.tool import action_tools
from runtime.tools.builtin.registry import builtin_tools
from runtime.tools.contract import Tool
from runtime.tools.workspace.workspaces import Workspaces
from runtime.triggers import alerts
from runtime.turns import recovery
from runtime.turns.runner import Runner
from runtime.undo.tool import UndoFiles
from runtime.util.text import storable

if TYPE_CHECKING:
    from runtime.mcp.servers import Servers as McpServers

log = logging.getLogger(__name__)

_READY_WITHIN = 5.0  # This is in seconds.
_Handler = Callable[[ConversationService, Message | Press], None]


def make_app_context(
    settings: Settings,
    secrets: Secrets,
    hosts: Iterable[str],
    private: Sequence[Path],
    environ: Mapping[str, str],
    config_folder: Path,
    servers: Servers | None = None,
    more_tools: Iterable[Tool] = (),
    own_user: bool = False,
    runs_tools: bool = True,
) -> AppContext:
    check_satisfiable(settings, frozenset(hosts))
    workspaces = Workspaces(settings, private, environ, own_user=own_user, runs_tools=runs_tools)
    tools = [
        *builtin_tools(secrets),
        PlanTool(),  # An action or an agent of the same name takes its place.
        *lookup_tools(),  # The same holds for these.
        *database_tools(settings),
        UndoFiles(settings, secrets, workspaces.snapshots),
        *action_tools(settings.actions, config_folder, secrets),
    ]
    return AppContext(
        settings=settings,
        access=Access(settings),
        secrets=secrets,
        fixed_tools={tool.spec.name: tool for tool in (*tools, *more_tools)},
        servers=servers,
        workspaces=workspaces,
        skills=SkillLibrary(settings, workspaces, secrets),
        hosts=frozenset(hosts),
        config_folder=config_folder,
        version=chain.digest(secrets.mask_for_digest(reloads.rules_of(settings, secrets)))[:12],
    )


@dataclass(frozen=True)
class Activity:
    """What one committed transaction did, for those who only watch."""

    settings_changed: bool
    delivered_to: set[Place]
    ended_turns: list[int]
    measurements: Sequence[tuple[str, float]]
    changed: bool  # It did something that a page of the console may show.


class Runtime:
    def __init__(
        self,
        engine: Engine,
        app: AppContext,
        models: ModelPool,
        delivery_port: DeliveryPort,
        clock: Clock = wall_clock,
        fence: Fence | None = None,
    ) -> None:
        self._delivery_port = delivery_port
        self.store = Store(engine, app, self._committed, clock, fence)
        self.store.on_clock_set_back = clock_changes.set_back
        self.backlog = Backlog(self.store)
        self._storage = Continuity(self.store.location)
        self.outbox = StoredOutbox(self.store)
        self.models = models
        self.runner = Runner(self.store, models, delivery_port)
        self.runner.set_aside = partial(bad_rows.give_up_current_turn, self.store)
        self.job_runner = JobRunner(self.store, self.runner.calls.changes)
        self.early_stops = EarlyStops(self.store, self.backlog, self.runner, self.job_runner, self._route)
        self.housekeeper = Housekeeper(self.store, delivery_port)
        self.groups = GroupRefresher(self.store, delivery_port)
        self.queries = Queries(self.store)
        self.console_sessions = console_tokens.ConsoleSessions(self.store)
        self.mcp_sign_ins = McpSignIns(self.store)
        self.watchers: list[Callable[[Activity], None]] = []
        self._servers: McpServers | None = None

    @property
    def app(self) -> AppContext:
        return self.store.app

    def use_sign_ins(self, servers: "McpServers") -> None:
        """Let the MCP servers keep their tokens in the database. Only the leader may do this."""
        self._servers = servers
        servers.use_sign_ins(self.store)

    async def start(self) -> None:
        await self.store.run_until_committed(_delete_unreadable)
        answers = await self.groups.first_answers(self.app)
        await self.store.run_until_committed(_resume, self._storage, answers)
        # These come before listening, so that no vote or stop meets a call that only seems to be running.
        turns = await self.store.run_until_committed(recovery.interrupted)
        await bad_rows.act_on_all(self.store, turns, partial(recovery.settle, crashed=True), bad_rows.TURN)
        open_jobs = await self.store.run_until_committed(job_records.open_ids)
        await bad_rows.act_on_all(self.store, open_jobs, jobs.recover, bad_rows.JOB)
        await self.store.run_until_committed(_wake_all)
        await self.groups.follow_settings(answers)
        self.runner.workers.start()
        self.housekeeper.start()

    async def receive(self, arrival: Arrival) -> None:
        """Store an arrival and act on it, once, in one transaction. Raises `StoreUnavailable`."""
        if isinstance(arrival, GroupChanged):
            self.groups.changed(arrival.group)
            return
        if isinstance(arrival, AccountChanged):
            await deactivations.check_reported(self.store, self._delivery_port, arrival)
            return
        if isinstance(arrival, HeldBack):
            self.early_stops.watch(_made_storable(arrival.message))
            return
        if isinstance(arrival, Message):
            self.early_stops.watch(arrival := _made_storable(arrival))
        if isinstance(arrival, Message | Press):  # A deactivated account that speaks may be active again.
            spoke = AccountChanged(arrival.sender.account, deactivated=False)
            await deactivations.check_reported(self.store, self._delivery_port, spoke)
            self.outbox.expect_reply(arrival.place)
        if isinstance(arrival, Alert):
            arrival = await alerts.made_safe(self.app.secrets, arrival)
            await self.app.skills.refresh()  # The alert may name a runbook that has just been added.
        try:
            if service := await self.store.run(self._route, arrival):
                await late_replies.send(self.store, service.place, service.late_replies)
        except (StoreUnavailable, OverLimit):
            raise
        except Exception:
            # If it stayed unacknowledged it would be sent again for ever, and on some hosts block all later
            # messages.
            log.exception("A message hit a bug")
            if isinstance(arrival, Alert):
                raise  # Its sender gets an error, and nothing waits behind it.
            if not isinstance(arrival, Moved):  # A move is noticed again at the next send.
                await self.store.run(_receive, arrival, _report_bug)

    def _route(self, tx: Tx, arrival: Message | Press | Moved | Alert) -> ConversationService | None:
        service = _receive(tx, arrival, route)
        if isinstance(arrival, Message):
            self.early_stops.stored(tx, arrival, service.place if service else None)
        return service

    async def apply_reload(self, app: AppContext, changed: Sequence[str], waiting: Sequence[str]) -> None:
        answers = await self.groups.first_answers(app)
        await self.store.run_until_committed(reloads.apply, app, changed, waiting, answers)
        await self.groups.follow_settings(answers)

    async def refuse_reload(self, app: AppContext, why: str, lost_rights: Sequence[str]) -> None:
        await self.store.run_until_committed(reloads.refuse, app, why, lost_rights)

    async def can_write(self) -> bool:
        try:
            await asyncio.wait_for(self.store.run(_touch), _READY_WITHIN)
        except (StoreUnavailable, TimeoutError):
            return False
        return True

    async def until_answerable(self, place: Place) -> None:
        await asyncio.sleep(await self.store.run_until_committed(votes.answerable_at, place))

    async def show_prompts_again(self, place: Place) -> None:
        await self.store.run_until_committed(prompts.show_again, place)

    async def drain(self, grace: float, clean_up: float = 0) -> None:
        """Let running work finish for `grace` seconds, end the rest within `clean_up` more, and say so."""
        self.early_stops.closed = True
        await self.housekeeper.close()
        await self.backlog.close()
        await self.groups.close()
        await asyncio.gather(self.runner.drain(grace, clean_up), self.job_runner.drain(grace, clean_up))
        for turn in await self.store.run(recovery.interrupted):
            await self.store.run(recovery.settle, turn, crashed=False)
        for job in await self.store.run(job_records.open_ids):
            await self.store.run(jobs.recover, job)

    def _committed(self, effects: Effects) -> None:
        if effects.audit_head:
            self._storage.note(*effects.audit_head)
        self.backlog.add(effects.later)
        self.runner.apply(effects)
        self.job_runner.apply(effects)
        if self._servers:
            self._servers.committed(effects)
        for watcher in self.watchers:
            changed = effects != Effects()
            watcher(Activity(effects.adopted, effects.settled, effects.ended, effects.measured, changed))
        for place, message in effects.taken:
            self._delivery_port.taken(place, message)
        for note in effects.private_notes:
            self._delivery_port.tell_privately(*note)
        for place, at in effects.cut_short.items():
            self._delivery_port.cut_short(place, at)
        for place in effects.posted:
            self._delivery_port.wake(place)
        if effects.due:
            self.housekeeper.wake_at(min(effects.due))


def _made_storable(message: Message) -> Message:
    sender = replace(message.sender, name=storable(message.sender.name))
    return replace(message, text=without_links(storable(message.text)), sender=sender)


def _touch(tx: Tx) -> None:
    tx.db.merge(Inbox(key="ready", received_at=tx.now.replace(microsecond=0)))


def _resume(tx: Tx, storage: Continuity, answers: Sequence[Answer]) -> None:
    restoring.check(tx, storage)
    clock_changes.check_at_start(tx)
    reloads.adopt(tx, tx.app, answers)
    restoring.accept(tx, storage)
    channel_moves.finish(tx)


def _wake_all(tx: Tx) -> None:
    recovery.resume(tx)
    outbox.resume(tx)


def _delete_unreadable(tx: Tx) -> None:
    """Losing one of these rows takes rights away, until the next sign-in or lookup."""
    for key in (ConsoleToken.digest, GroupList.name):
        bad_rows.delete_unreadable(tx, key)


def _receive(
    tx: Tx, arrival: Message | Press | Moved | Alert, handle: _Handler
) -> ConversationService | None:
    if not turn_queue.is_new(tx, arrival.key):
        return None
    if isinstance(arrival, Moved):
        channel_moves.rename(tx, arrival.old, arrival.new)
    elif isinstance(arrival, Alert):
        if arrival.hook in tx.app.settings.hooks:  # A reload may have removed it while its body arrived.
            alerts.receive(tx, arrival)
    else:
        arrival = replace(arrival, sender=replace(arrival.sender, name=tx.app.access.name(arrival.sender)))
        if isinstance(arrival, Message):
            arrival = replace(arrival, place=threads.place_of_reply(tx, arrival))
        service = ConversationService(tx, arrival)
        if isinstance(arrival, Message) and arrival.echo:
            service.reply(Said(tx.app.secrets.mask(arrival.text)[: service.limits.message_chars]))
        handle(service, arrival)
        return service
    return None


def _report_bug(service: ConversationService, arrival: Message | Press) -> None:
    service.reply(
        Failure("runtime", "That message hit a bug in sayso, and nothing was done.", "See the log.")
    )
