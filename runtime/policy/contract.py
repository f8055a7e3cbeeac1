"""What policy judges, and what it says."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Literal

from runtime.settings import Effect, Mode, RuleSettings

Risk = Literal["read", "write"]


@dataclass(frozen=True)
class Subject:
    """A call, in the form that `match` is compared with. One of `command`, `paths` and `pairs` is set."""

    tool: str
    risk: Risk
    command: str | None = None
    # The file that is really touched: absolute and, if it is in the workspace, also relative to that.
    paths: tuple[str, ...] = ()
    aliases: tuple[str, ...] = ()  # its names before links are followed; only deny and ask rules see these
    pairs: Mapping[str, str] = field(default_factory=dict)
    needs_sandbox: bool = False  # like a command, it runs programs that nothing else bounds


class Rule(RuleSettings):
    id: str  # what people call it
    from_file: bool = True
    exact: bool = False  # `match` is one whole shell line or path, character for character


@dataclass(frozen=True)
class Policy:
    """A channel's policy as it stands: the file's, with the changes made in chat."""

    mode: Mode = "ask"
    rules: tuple[Rule, ...] = ()
    presets: tuple[str, ...] = ()


@dataclass(frozen=True)
class Verdict:
    effect: Effect
    why: str  # one sentence for people, starting in lower case, such as "no rule allows this here."
    # What decided. For `ask`: every ask rule that matches or may match, since all their terms must be met.
    rules: tuple[Rule, ...] = ()
    # Whether the ask rules are the only cause for asking, and cover all of the call as narrowly as an
    # allow rule would. Only then may silence approve it.
    covered: bool = False
