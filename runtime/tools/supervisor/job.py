"""Describes what the bot asks of the supervisor. Only type checkers load this in the supervisor."""

from typing import Literal, NotRequired, TypedDict

Network = bool | Literal["host"] | tuple[str, ...]


class Limits(TypedDict):
    memory: int  # This is in bytes, as `scratch` is.
    processes: int
    scratch: int


class Confinement(TypedDict):
    sandbox: Literal["bubblewrap", "landlock", ""]
    network: Network
    limits: Limits
    scratch: list[str]  # These folders count as scratch space. They are named as the command sees them.
    descriptors: list[int]  # The wrapper inherits these.
    wrapper: NotRequired[list[str]]  # This is bubblewrap's command line, without the command.
    landlock_abi: NotRequired[int]
    grants: NotRequired[list[tuple[str, str]]]  # Each is a path, and "list", "read" or "write".


class Job(TypedDict):
    argv: list[bytes]
    env: dict[bytes, bytes]
    linux: bool
    grace: float  # This many seconds pass between SIGTERM and SIGKILL.
    reports: int  # Each limit or refusal is written to this descriptor, as a line of words.
    stdio: tuple[int, int] | None  # These descriptors replace the command's standard input and output.
    confinement: Confinement | None
