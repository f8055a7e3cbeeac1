"""The rules for Claude's thinking blocks, which hold on Anthropic's API and on Bedrock."""

import re

from tests.fakes.model_wire.signatures import digest, sign, verify

PLAIN_SIGNATURE = "signed-by-the-fake"
BINDING_BETA = "thinking-binding-controls-2026-08-01"
INVALID = "Invalid `signature` in `thinking` block"


def retired(model):
    return "claude-sonnet-4-5" in model


def binds(model):
    """Whether the model thinks by default, and binds each thinking block to all that came before it."""
    found = re.search(r"claude-([a-z]+)-(\d+)(?:-(\d)\b)?", model)
    return bool(found) and (int(found[2]), int(found[3] or 0)) >= (5, 1 if found[1] == "fable" else 5)


class ThinkingCheck:
    """Follows one request from block to block, and checks each thinking block against what preceded it.

    The oldest thinking blocks may be left out, but one from between two others may not.
    """

    def __init__(self, issuer, request, settings, betas):
        self.issuer, self.request, self.binds = issuer, request, binds(request.model)
        self.prefix, self.previous, self.broken, self.hashed = "", None, False, 0
        settings = settings or {}
        if "block_binding" in settings:
            allowed = self.binds and BINDING_BETA in betas and settings.get("type") == "adaptive"
            request.need(allowed, "thinking.block_binding: Extra inputs are not permitted")
        self.drops = (settings.get("block_binding") or {}).get("prefix_mismatch_behavior") == "drop_block"

    def _prefix(self):
        for content, _ in self.request.blocks[self.hashed :]:
            if "thinking" not in content:
                self.prefix = digest([self.prefix, content])
        self.hashed = len(self.request.blocks)
        return self.prefix

    def block(self, where, text, signature):
        if signature == PLAIN_SIGNATURE and not self.binds:
            return self._keep(text, signature)
        facts = verify(self.issuer, signature)
        if not facts or facts["text"] != digest(text):
            return self.request.problems.append(f"{where}: {INVALID}")
        if facts["model"] != self.request.model:
            return self.request.losses.append(f"{where}: dropped the thinking of {facts['model']}")
        if not self.broken and facts["prefix"] == self._prefix() and self.previous in (None, facts["after"]):
            return self._keep(text, signature)
        if self.drops:
            self.request.losses.append(f"{where}: dropped thinking that is bound to a different conversation")
        elif not self.broken:
            self.request.problems.append(
                f"{where}: {INVALID}. The block is bound to a different conversation."
            )
        self.broken = True
        return None

    def _keep(self, text, signature):
        self.previous = digest(signature)
        self.request.add_thinking(text)
        self.request.add_block({"thinking": signature})

    def finish(self, wire):
        if not self.binds:
            return
        self.request.binding = {"model": self.request.model, "prefix": self._prefix(), "after": self.previous}
        *earlier, last = self.request.carried_in_turn or [(None, None)]
        self.request.need(
            not wire.lost([last]),
            "`thinking` blocks in the latest assistant message cannot be modified. "
            "These blocks must remain as they were in the original response.",
        )
        self.request.losses += [f"the thinking before {key} was left out" for key in wire.lost(earlier)]


def signature_for(issuer, stream):
    """The signature of the reply's thinking block, or None if the reply has no such block."""
    request, text = stream.request, stream.reply.thinking
    if not request.binding:
        return PLAIN_SIGNATURE if text else None
    if stream.empty and not text:
        return None
    signature = sign(issuer, text=digest(text), id=stream.id, **request.binding)
    stream.remember(signature)
    return signature
