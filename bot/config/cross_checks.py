"""Checks for faults that involve several keys, or the runtime's lists of tools and presets."""

from collections.abc import Sequence
from datetime import timedelta
from fnmatch import fnmatchcase

from bot.config.models import check_models, model_secrets
from bot.config.pasted_text import pasted_fault
from bot.config.raw_config import Draft, Key, dotted, quoted, suggest
from bot.config.values import OWN_ENV, SECRET_VARIABLES, TOKENS
from runtime.policy import pairs, presets
from runtime.policy.judge import check_rule
from runtime.secrets import Secrets
from runtime.settings import ApprovalKeys, PolicySettings, RuleSettings, Settings
from runtime.tools.builtin.registry import builtin_names

_DEFAULT_TIMEOUT = timedelta(minutes=10)

Layer = tuple[Key, ApprovalKeys]


def check_across_keys(draft: Draft, settings: Settings) -> None:
    top: tuple[Key, PolicySettings] = (("policy",), settings.policy)
    _check_policy(draft, *top, settings)
    _check_escalations(draft, [top])
    for name, channel in settings.channels.items():
        key = ("channels", name)
        _check_policy(draft, key, channel, settings)
        _check_escalations(draft, [(key, channel), top])
        for index, glob in enumerate(channel.tools or ()):
            _check_glob(draft, (*key, "tools", index), glob, settings)
    check_models(draft)
    _check_passed_variables(draft)


def _check_policy(draft: Draft, key: Key, policy: PolicySettings, settings: Settings) -> None:
    for index, preset in enumerate(policy.presets or ()):
        is_known = preset in presets.names() or preset in settings.preset_files
        if not (is_known or draft.is_faulty((*key, "presets", index))):
            fix = suggest(
                preset, presets.names(), f"use one of {', '.join(presets.names())}, or a .toml file"
            )
            draft.fault((*key, "presets", index), f"there is no preset {quoted(preset)}; {fix}")
    for index, rule in enumerate(policy.rules):
        _check_rule(draft, (*key, "rules", index), rule, settings)


def _check_rule(draft: Draft, key: Key, rule: RuleSettings, settings: Settings) -> None:
    for name in (*ApprovalKeys.model_fields, "on_timeout"):
        if rule.effect != "ask" and name in rule.model_fields_set:
            draft.fault((*key, name), 'only a rule that asks takes this; remove it, or set effect = "ask"')
    _check_glob(draft, (*key, "tool"), rule.tool, settings)
    # An allow rule that misses a call only leaves it to ask. Any other would let it through unnoticed.
    if rule.effect != "allow" and (fault := pasted_fault(rule.tool, rule.match or "")):
        draft.fault((*key, "match"), fault)
    elif not draft.is_faulty((*key, "tool")):
        try:
            check_rule(rule)
        except ValueError as error:
            draft.fault(key if rule.match is None else (*key, "match"), str(error))
        else:
            _check_pairs(draft, (*key, "match"), rule, settings)


def _check_pairs(draft: Draft, key: Key, rule: RuleSettings, settings: Settings) -> None:
    """Check that a rule for actions fits the parameters of one of them. Otherwise it would never apply."""
    reached = _reached(rule.tool, settings)
    if rule.match is None or not set(reached) <= settings.actions.keys():
        return
    named = pairs.parse(rule.match).keys()
    if not any(named <= settings.actions[action].params.keys() for action in reached):
        params = settings.actions[reached[0]].params
        name = next(name for name in named if name not in params)
        fix = suggest(name, params, f"use {', '.join(params)}" if params else "leave match out")
        draft.fault(key, f"{reached[0]} has no parameter {quoted(name)}; {fix}")


def _reached(glob: str, settings: Settings) -> list[str]:
    """Return the tools that a glob could match.

    An MCP server's tools are unknown until it runs, so a glob only has to be able to match their prefix.
    """
    starts = [glob[:end] for end in range(len(glob) + 1) if end < len(glob) or glob.endswith("*")]
    known, owners = (
        dict.fromkeys(
            [*builtin_names(), "plan", "search_history", "read_skill", *settings.actions, *settings.agents]
        ),
        (*settings.mcp, *settings.agents),
    )
    return [name for name in known if fnmatchcase(name, glob)] + [
        f"{name}__*" for name in owners if any(fnmatchcase(f"{name}__", start) for start in starts)
    ]


def _check_glob(draft: Draft, key: Key, glob: str, settings: Settings) -> None:
    if not _reached(glob, settings):
        tools = _reached("*", settings)
        fix = suggest(glob, tools, f"the tools are {', '.join(tools)}")
        draft.fault(key, f"{quoted(glob)} matches no tool; {fix}")


def _check_escalations(draft: Draft, policies: Sequence[tuple[Key, PolicySettings]]) -> None:
    """Check one channel. `policies` has its own table first and then [policy], whose rules also apply."""
    _check_escalation(draft, policies)
    for key, policy in policies:
        for index, rule in enumerate(policy.rules):
            if rule.effect == "ask":
                _check_escalation(draft, [((*key, "rules", index), rule), *policies])


def _check_escalation(draft: Draft, layers: Sequence[Layer]) -> None:
    timeouts = ((dotted((*key, "timeout")), keys.timeout) for key, keys in layers if keys.timeout)
    source, timeout = next(timeouts, ("the default timeout", _DEFAULT_TIMEOUT))
    key, steps = next(((key, keys.escalate) for key, keys in layers if keys.escalate is not None), ((), []))
    for index, step in enumerate(steps):
        if step.after >= timeout:
            minutes = timeout / timedelta(minutes=1)
            fix = f"make it shorter than {source} ({minutes:g}m), or that longer"
            draft.fault((*key, "escalate", index, "after"), f"the prompt would expire first; {fix}")


def _check_passed_variables(draft: Draft) -> None:
    ours = {
        *SECRET_VARIABLES,
        *(name for key, _ in draft.find(*TOKENS) for name in draft.references.get(key, ())),
    }
    secrets = Secrets(draft.secrets)
    written = {dotted(key): value for key, value in draft.find(*TOKENS) if isinstance(value, str)}
    tokens = Secrets(written | model_secrets(draft))
    lent = {name: key for key, _ in draft.find(*OWN_ENV) for name in draft.references.get(key, ())}
    for key, value in draft.find("agents.*.env.*", "agents.*.command.#"):
        if isinstance(value, str) and tokens.own.mask(value) != value:
            draft.fault(key, "it holds one of the bot's own tokens, which no agent may see; give it its own")
    for key, name in draft.find("workspace.env.#", "channels.*.workspace.env.#"):
        value = draft.environ.get(name)
        if "=" in name or key in draft.references:
            draft.fault(key, 'write only the variable\'s name, such as "KUBECONFIG"')
        elif name in lent and name in draft.secrets and name not in ours:
            fix = "remove it here or, if it is no secret, there: actions get these variables too"
            draft.fault(key, f"{name} is kept secret for {dotted(lent[name])} alone; {fix}")
        elif name in ours or (value and secrets.own.mask(value) != value):
            draft.fault(
                key, f"{name} holds one of the bot's own secrets, which no command may see; remove it"
            )
        elif value is None:
            fix = suggest(name, draft.environ, "set it in the environment or in the .env beside this file")
            draft.fault(key, f"the variable {name} is not set; {fix}")
