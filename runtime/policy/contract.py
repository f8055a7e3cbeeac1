"""The inputs and the result of judging a call."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Literal

from runtime.settings import Effect, Mode, Preset, RuleSettings

Risk = Literal["read", "write"]


@dataclass(frozen=True)
class Subject:
    """A call, in the form that `match` is compared with. One of `command`, `paths` and `pairs` is set."""

    tool: str
    risk: Risk
    command: str | None = None
    # The file that is really touched has an absolute path and, in the workspace, a relative one too.
    paths: tuple[str, ...] = ()
    aliases: tuple[str, ...] = ()  # Only deny and ask rules see these names, from before links are followed.
    pairs: Mapping[str, str] = field(default_factory=dict)
    needs_sandbox: bool = False  # The tool runs programs that only the sandbox can limit.
    # These files that the command redirects into would be new in the channel's folder. Each key is the name
    # as written, and its value is like `paths`.
    new_files: Mapping[str, tuple[str, str]] = field(default_factory=dict)
    credential_files: tuple[str, ...] = ()  # The call would read these, so it asks first.


class Rule(RuleSettings):
    id: str  # People refer to the rule by this.
    from_file: bool = True
    exact: bool = False  # `match` is one whole shell line or path, character for character.


@dataclass(frozen=True)
class Policy:
    """A channel's policy as it stands: the file's, with the changes made in chat."""

    mode: Mode = "ask"
    rules: tuple[Rule, ...] = ()
    presets: tuple[str, ...] = ()
    preset_files: Mapping[str, Preset] = field(default_factory=dict)  # These are the team's own, by name.


@dataclass(frozen=True)
class Verdict:
    effect: Effect
    why: str  # This sentence for people starts in lower case, so that it can follow "because".
    # These rules decided. For `ask`, it is each ask rule that may match, since all must be satisfied.
    rules: tuple[Rule, ...] = ()
    # Whether the ask rules are the only cause for asking, and cover all of the call as narrowly as an
    # allow rule would. Only then may silence approve it.
    covered: bool = False
