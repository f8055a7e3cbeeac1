"""The runtime's part of the config file. `bot.config` reads the file and adds the hosts' tables."""

import math
import re
from datetime import timedelta
from functools import cached_property
from itertools import product
from pathlib import Path
from typing import Annotated, Any, Literal

import re2
from pydantic import AfterValidator, BaseModel, BeforeValidator, ConfigDict, Field, SecretStr, Strict

from runtime.util.durations import Duration
from runtime.util.network_rules import NetworkRules
from runtime.util.sizes import Size
from runtime.util.text import describe_channel

Mode = Literal["ask", "read-only", "auto"]
Effect = Literal["allow", "ask", "deny"]
TextPath = Annotated[Path, Strict(False)]  # TOML has no path type.


class Table(BaseModel):
    model_config = ConfigDict(extra="forbid", strict=True, frozen=True, allow_inf_nan=False)


class Price(Table):
    """Prices in US dollars for a million tokens."""

    input: float = Field(ge=0)
    output: float = Field(ge=0)
    cache_read: float | None = Field(default=None, ge=0)  # If unset, it is a tenth of `input`.
    cache_write: float | None = Field(default=None, ge=0)  # If unset, it is 1.25 times `input`.


class Endpoint(Table):
    name: str  # This is written as provider:model.
    base_url: str | None = None
    api_key: SecretStr | None = None
    context_tokens: int | None = Field(default=None, gt=0)  # If unset, the model's own window is used.
    max_tokens: int | None = Field(default=None, gt=0)  # This limits one answer.
    timeout: Duration = timedelta(minutes=2)  # This limits how long the server may stay silent.
    retries: int = Field(default=2, ge=0)
    price: Price | None = None
    instructions: str = ""
    settings: dict[str, Any] = {}  # These are passed on to the SDK.
    region: str | None = None  # Bedrock and Vertex AI use this.
    project: str | None = None  # Vertex AI uses this.
    credentials: TextPath | None = None  # This is a service account's key file, for Vertex AI.


class ModelSettings(Endpoint):
    fallbacks: list[Endpoint] = []

    def endpoints(self, key: str) -> dict[str, Endpoint]:
        """Return the main model and then its fallbacks, each by its place in the config."""
        return {key: self} | {f"{key}.fallbacks.{n}": other for n, other in enumerate(self.fallbacks)}


class Storage(Table):
    url: str = "sqlite:///sayso.db"
    keep: Duration = timedelta(days=30)


class Person(Table):
    ids: list[str] = []  # This is empty for someone who uses only the web.
    groups: list[str] = []
    email: str | None = None  # PagerDuty or a group's command can name the person by this.


class GroupSettings(Table):
    """A group whose members are looked up. Exactly one of the first three keys is set."""

    slack: str | None = None
    pagerduty: str | None = None
    command: list[str] | None = Field(default=None, min_length=1)
    token: SecretStr | None = None  # This and the next are for PagerDuty.
    api_url: str = "https://api.pagerduty.com"
    env: dict[str, SecretStr] = {}  # This is for the command.
    refresh: Duration = timedelta(minutes=1)


class AccessSettings(Table):
    admins: list[str] = []
    members: list[str] = []


def _network(value: object) -> object:
    if isinstance(value, list) and all(isinstance(entry, str) for entry in value):
        NetworkRules(value)
    elif not isinstance(value, bool) and value != "host":
        raise ValueError('write true, false, "host", or a list such as ["api.example.com", "10.0.0.0/8"]')
    return value


class WorkspaceSettings(Table):
    path: TextPath = Path("workspace")
    sandbox: Literal["auto", "required", "off"] = "auto"
    network: Annotated[bool | Literal["host"] | list[str], BeforeValidator(_network)] = True
    read: list[TextPath] = []
    write: list[TextPath] = []
    env: list[str] = []
    timeout: Duration = timedelta(minutes=5)
    stop_grace: Duration = timedelta(seconds=10)
    memory: Size = 2 * 10**9
    processes: int = Field(default=512, gt=0)
    scratch: Size = 2 * 10**9


class Escalation(Table):
    after: Duration
    to: str  # This is a channel, a person, an account, `group:NAME` or `admins`.


class ApprovalKeys(Table):
    """Unset keys are inherited: a channel's from [policy], and a rule's from its channel."""

    approvers: list[str] | None = None
    quorum: int | None = Field(default=None, ge=1)
    self_approval: bool | None = None
    timeout: Duration | None = None
    route: str | None = None
    notify: list[str] | None = None
    escalate: Annotated[list[Escalation], Field(max_length=10)] | None = None


class RuleSettings(ApprovalKeys):
    effect: Effect
    tool: str
    match: str | None = None
    reason: str = ""
    on_timeout: Literal["expire", "approve"] = "expire"


def _regex(text: str) -> str:
    try:
        re.compile(text, re.VERBOSE)
    except re.error as error:
        raise ValueError(f"this is not a regular expression ({error}); correct it") from None
    return text


Regex = Annotated[str, AfterValidator(_regex)]


class PresetCommand(Table):
    name: str  # Each line is a program and its subcommands.
    flags: str = ""
    needs: str = ""
    operands: Regex = "(?s:.*)"
    values: dict[str, Regex] = {}
    never: Regex = ""
    never_wrapped: Regex = ""
    unknown: str = ""  # These flags, and operands of these kinds, may be unknown until the line runs.
    sends_input: bool = False  # It is covered only when nothing is piped into it.
    piped_into: Regex = ""  # It is covered only when all of its output goes into these commands.
    wraps: Literal["--", "operand", "script", "flags", "itself"] | None = None  # It runs another command.


Subcommands = list[frozenset[str]]  # Each has the words that may stand at its position.


class Preset(Table):
    """Holds one preset file. The keys that a command also has apply to all of the file's commands."""

    command: list[PresetCommand] = Field(min_length=1)
    allow: list[str] = Field(min_length=1)
    refuse: list[str] = Field(min_length=1)
    flags: str = ""
    values: dict[str, Regex] = {}
    never: Regex = ""
    never_flags: str = ""
    wrapped: str = ""  # These programs may also run through a command that has `wraps`.

    @cached_property
    def by_program(self) -> dict[str, list[tuple[PresetCommand, Subcommands]]]:
        found: dict[str, list[tuple[PresetCommand, Subcommands]]] = {}
        for command in self.command:
            for programs, *words in filter(None, map(str.split, command.name.splitlines())):
                choices = ((word[1:-1], "") if word.startswith("[") else (word,) for word in words)
                for program, chosen in product(programs.split("|"), product(*choices)):
                    subcommands = [frozenset(word.split("|")) for word in chosen if word]
                    found.setdefault(program, []).append((command, subcommands))
        return found


class PolicySettings(ApprovalKeys):
    mode: Mode | None = None
    presets: list[str] | None = None
    rules: list[RuleSettings] = []


def _label(text: str) -> str:
    if not re.fullmatch(r"[^\W_][\w.-]{0,39}", text):
        raise ValueError('write one word of up to 40 letters, digits, "-", "_" or ".", such as "prod"')
    if text.casefold() in ("all", "for", "until"):
        raise ValueError(f'"{text}" has a meaning of its own in chat commands; choose another label')
    return text


class ChannelSettings(PolicySettings):
    label: Annotated[str, AfterValidator(_label)] | None = None  # Several channels can share one.
    members: list[str] | None = None  # It replaces [access] members here.
    instructions: str = ""
    tools: list[str] | None = None  # These globs match the tools on offer.
    skills: list[TextPath] | None = None  # It replaces [skills] paths here.
    locked: bool = False
    follow: Literal["all", "mention"] = "all"  # This says which messages in a thread are for the bot.
    model: ModelSettings | None = None  # It replaces [model] here.
    workspace: WorkspaceSettings = WorkspaceSettings()  # Only the keys that are set override [workspace].


class Limits(Table):
    steps: int = Field(default=25, gt=0)
    turn_time: Duration = timedelta(minutes=30)
    job_time: Duration = timedelta(hours=4)  # This limits one background job or watch.
    jobs: int = Field(default=10, ge=0)  # A channel may have this many jobs and watches at once.
    job_turns: int = Field(default=10, ge=0)  # Their results may start this many turns in a row.
    message_chars: int = Field(default=100_000, gt=0)
    file_mb: float = Field(default=20, gt=0)
    body_mb: float = Field(default=1, gt=0)
    queued: int = Field(default=50, gt=0)
    requests_per_minute: int = Field(default=60, gt=0)
    daily_tokens: int | None = Field(default=None, gt=0)
    daily_usd: float | None = Field(default=None, gt=0)


class SkillSettings(Table):
    paths: list[TextPath] = []
    index_chars: int = Field(default=8000, ge=500)  # This limits the list of skills that the model is given.


class UndoSettings(Table):
    keep: Duration = timedelta(days=7)
    store_mb: float = Field(default=1000, ge=0)  # With 0, no copies of files are kept.


class AuditSettings(Table):
    head_channel: str | None = None  # The audit chain's head is posted there daily.


def _plain(value: object) -> object:
    """Check a value's type with one error message. A union would give one for each of its types."""
    if not isinstance(value, str | int | float) or (isinstance(value, float) and not math.isfinite(value)):
        raise ValueError('write "text", a finite number, true or false')
    return value


Value = Annotated[str | int | float | bool, BeforeValidator(_plain)]


class Parameter(Table):
    type: Literal["string", "integer", "number", "boolean"] = "string"
    choices: list[Value] | None = Field(default=None, min_length=1)
    pattern: str | None = None
    default: Value | None = None
    description: str = ""


class ActionSettings(Table):
    description: str = ""
    command: list[str] = Field(min_length=1)
    params: dict[str, Parameter] = {}
    risk: Literal["read", "write"] = "write"
    channels: list[str] | None = None
    preview: list[str] | None = Field(default=None, min_length=1)
    verify: list[str] | None = Field(default=None, min_length=1)
    env: dict[str, SecretStr] = {}
    timeout: Duration | None = None  # If unset, the channel's workspace.timeout applies.
    stop_grace: Duration | None = None  # If unset, `workspace.stop_grace` applies.
    background: bool = False
    queue: str | None = None  # If set, this queue's workers run the action instead of the bot.

    @property
    def argvs(self) -> dict[str, list[str]]:
        """The argument lists that are set, by their key."""
        named = {"command": self.command, "preview": self.preview, "verify": self.verify}
        return {key: argv for key, argv in named.items() if argv}


class OAuthSettings(Table):
    grant: Literal["sign_in", "client_credentials"] = "sign_in"
    issuer: str | None = None
    client_id: str | None = None
    client_secret: SecretStr | None = None
    scopes: list[str] | None = None

    @property
    def signs_in(self) -> bool:
        return self.grant == "sign_in"


class McpSettings(Table):
    command: list[str] | None = Field(default=None, min_length=1)
    url: str | None = None
    headers: dict[str, SecretStr] = {}
    oauth: OAuthSettings | None = None
    prefer_handshake: bool = False  # Prefer it to revision 2026-07-28, if the server has both.
    env: dict[str, SecretStr] = {}
    channels: list[str] | None = None
    trust_hints: bool = False
    read: list[str] = []  # These globs match the server's own names of tools that only read.
    timeout: Duration = timedelta(minutes=2)  # This limits one call, without the waits for people.


class AgentSettings(Table):
    command: list[str] = Field(min_length=1)
    description: str = ""
    env: dict[str, SecretStr] = {}
    channels: list[str] | None = None
    timeout: Duration = timedelta(minutes=20)  # This limits one task, without the waits for people.
    idle: Duration = timedelta(minutes=10)  # An unused process is kept for this long.
    processes: int = Field(default=4, gt=0)  # This is the most for all conversations together.


def _field_path(path: str) -> str:
    if not re.fullmatch(r"[^.$\[\]={}][^\[\]={}]*(?<!\.)", path) or path != path.strip():
        raise ValueError('write the names that lead to the field with dots between, as in "alerts.0.id"')
    return path


def _field_test(setting: str) -> str:
    path, equals, values = setting.partition("=")
    _field_path(path.strip())
    if equals and not all(value.strip() and "=" not in value for value in values.split(",")):
        raise ValueError('write a path, or a path and its values, as in "state=done,closed"')
    return setting


_FieldPaths = Annotated[
    list[Annotated[str, AfterValidator(_field_path)]],
    BeforeValidator(lambda value: [value] if isinstance(value, str) else value),
]


class HookSettings(Table):
    token: SecretStr | None = None
    secret: SecretStr | None = None  # The sender signs each body with this, and needs no token.
    channel: str
    prompt: str = "Investigate this alert."
    # These name fields of the payload, for a sender whose shape is not recognised.
    key: _FieldPaths = []
    title: _FieldPaths = []
    severity: Annotated[str, AfterValidator(_field_test)] = ""
    resolved: Annotated[str, AfterValidator(_field_test)] = ""


class ScheduleSettings(Table):
    timezone: str = "UTC"  # It applies to times that name no zone.


def _linear_pattern(pattern: str) -> str:
    options = re2.Options()
    options.log_errors = False
    try:
        matches_nothing = re2.compile(pattern, options).search("")
    except re2.error as error:
        cause = error.args[0].decode(errors="replace")
        raise ValueError(f"this is not an RE2 pattern ({cause}). RE2 has no lookaround or \\1") from None
    if matches_nothing:
        raise ValueError("this pattern matches empty text, and so any text")
    return pattern


class RedactSettings(Table):
    patterns: list[Annotated[str, AfterValidator(_linear_pattern)]] = []
    allow: list[Annotated[str, AfterValidator(_linear_pattern)]] = []


class Settings(Table):
    model: ModelSettings | None = None
    storage: Storage = Storage()
    people: dict[str, Person] = {}
    groups: dict[str, GroupSettings] = {}
    access: AccessSettings = AccessSettings()
    workspace: WorkspaceSettings = WorkspaceSettings()
    policy: PolicySettings = PolicySettings()
    preset_files: dict[str, Preset] = {}  # The loader fills this from the files that `presets` lists name.
    channels: dict[str, ChannelSettings] = {}
    limits: Limits = Limits()
    skills: SkillSettings = SkillSettings()
    undo: UndoSettings = UndoSettings()
    audit: AuditSettings = AuditSettings()
    redact: RedactSettings = RedactSettings()
    actions: dict[str, ActionSettings] = {}
    mcp: dict[str, McpSettings] = {}
    agents: dict[str, AgentSettings] = {}
    hooks: dict[str, HookSettings] = {}
    schedules: ScheduleSettings = ScheduleSettings()

    def channel(self, channel: str) -> ChannelSettings:
        return self.channels.get(channel) or _NO_CHANNEL

    def channel_name(self, channel: str) -> str:
        return self.channel(channel).label or describe_channel(channel)

    def labelled(self, label: str) -> list[str]:
        """Return the channels that have this label. Case is ignored, because phones add capitals."""
        wanted = label.casefold()
        return [name for name, own in self.channels.items() if own.label and own.label.casefold() == wanted]

    def skills_for(self, channel: str) -> list[Path]:
        own = self.channel(channel).skills
        return self.skills.paths if own is None else own

    def model_for(self, channel: str) -> ModelSettings | None:
        return self.channel(channel).model or self.model

    def model_tables(self) -> dict[str, ModelSettings]:
        """Return every model table, by its place in the config."""
        tables = {f'channels."{name}".model': channel.model for name, channel in self.channels.items()}
        return {key: table for key, table in ({"model": self.model} | tables).items() if table}


_NO_CHANNEL = ChannelSettings()
