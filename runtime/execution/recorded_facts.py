"""Keeps in a call's evidence all that its verdict depended on, so that another policy can judge it later."""

import json
import re
from contextlib import suppress
from dataclasses import replace
from typing import Any

from pydantic import TypeAdapter
from pydantic_core import to_json

from runtime.execution.decisions import CallFacts
from runtime.execution.preparation import GENERAL_FINGERPRINTS, PreparedCall
from runtime.policy.contract import Subject
from runtime.secrets import MASK, PLACEHOLDER, Secrets
from runtime.util.text import storable

# This has the fields of `CallFacts` that differ from their defaults, and the keys that `record` adds.
Recorded = dict[str, Any]

_FACTS = TypeAdapter(CallFacts)
_MASKED = re.compile(f"{PLACEHOLDER.pattern}|{re.escape(MASK)}")
_STAND_IN = "MASKED"  # A mask has brackets, so a shell rule would take it for a wildcard.


def record(secrets: Secrets, facts: CallFacts, prepared: PreparedCall) -> Recorded:
    masked = replace(
        facts,
        subjects=tuple(_masked(secrets, subject) for subject in facts.subjects),
        might_be=tuple(_masked(secrets, subject) for subject in facts.might_be),
        digest="",
        fingerprints=None,
    )
    recorded: Recorded = _FACTS.dump_python(masked, mode="json", exclude_defaults=True)
    if facts.subjects[0].command and prepared.fingerprints.keys() - GENERAL_FINGERPRINTS:
        recorded["names_files"] = True
    if prepared.tool.spec.name != prepared.subject.tool:  # It is a watch, or a coding agent's request.
        recorded["asked_by_tool"] = prepared.tool.spec.name
    elif describe := getattr(prepared.tool, "describe_for_replay", None):
        recorded["mcp"] = describe(prepared.args)
    return recorded


def restore(recorded: Recorded) -> CallFacts:
    """A plain word takes the place of each masked secret. Raises ValueError."""
    return _FACTS.validate_json(_MASKED.sub(_STAND_IN, to_json(recorded).decode()))


def has_mask(text: str) -> bool:
    return _MASKED.search(text) is not None


def _masked(secrets: Secrets, subject: Subject) -> Subject:
    def mask(text: str) -> str:
        return secrets.mask_call(storable(text))

    return replace(
        subject,
        command=subject.command and mask(subject.command),
        paths=tuple(map(mask, subject.paths)),
        aliases=tuple(map(mask, subject.aliases)),
        pairs=subject.pairs and _masked_pairs(secrets, subject),
        new_files={name: paths for name, paths in subject.new_files.items() if mask(name) == name},
        credential_files=tuple(map(mask, subject.credential_files)),
    )


def _masked_pairs(secrets: Secrets, subject: Subject) -> dict[str, str]:
    """The pairs are masked together, because a key such as "password" marks its value as a secret."""
    pairs = {storable(key): storable(value) for key, value in subject.pairs.items()}
    with suppress(ValueError):
        return dict(json.loads(secrets.seal_call(json.dumps(pairs, ensure_ascii=False))[0]))
    return dict.fromkeys(map(secrets.mask, pairs), MASK)
