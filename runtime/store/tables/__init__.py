"""The database's tables. A change here needs a migration in `migrations/versions`."""

from runtime.store.tables.approvals import Approval, ApprovalRequirements, Freeze, Grant, PromptCopy, Vote
from runtime.store.tables.calls import BackgroundJob, Call, Evidence, RecordedVerdict, WorkerJob
from runtime.store.tables.conversations import (
    IS_FILE,
    OPENING,
    Bubble,
    Conversation,
    FilePart,
    Inbox,
    Memory,
    Outgoing,
    Rename,
)
from runtime.store.tables.groups import DeactivatedAccount, GroupList
from runtime.store.tables.history import HistoryEntry
from runtime.store.tables.system import AuditEntry, AuditPerson, ConsoleToken, Lease, MaskingKey, SignIn
from runtime.store.tables.triggers import Incident, Schedule
from runtime.store.tables.turns import (
    EndReason,
    Retry,
    Spend,
    Step,
    StoredAttachment,
    Turn,
    TurnKind,
    TurnState,
)
from runtime.store.tables.usage import DailySpend, DailyWait, TotalsStart

__all__ = [
    "IS_FILE",
    "OPENING",
    "Approval",
    "ApprovalRequirements",
    "AuditEntry",
    "AuditPerson",
    "BackgroundJob",
    "Bubble",
    "Call",
    "ConsoleToken",
    "Conversation",
    "DailySpend",
    "DailyWait",
    "DeactivatedAccount",
    "EndReason",
    "Evidence",
    "FilePart",
    "Freeze",
    "Grant",
    "GroupList",
    "HistoryEntry",
    "Inbox",
    "Incident",
    "Lease",
    "MaskingKey",
    "Memory",
    "Outgoing",
    "PromptCopy",
    "RecordedVerdict",
    "Rename",
    "Retry",
    "Schedule",
    "SignIn",
    "Spend",
    "Step",
    "StoredAttachment",
    "TotalsStart",
    "Turn",
    "TurnKind",
    "TurnState",
    "Vote",
    "WorkerJob",
]
