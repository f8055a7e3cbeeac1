"""Takes one model through a call, its result, an answer and a second turn, with no retry and no fallback.

Most of a provider's rules apply only once a response is sent back, so one answer proves little.
"""

import asyncio
import re
import warnings
from dataclasses import dataclass, replace
from datetime import UTC, datetime

from pydantic_ai.exceptions import DeprecatedModelWarning

from bot.doctor.report import listed
from runtime.model import faults
from runtime.model.attempt import Attempt
from runtime.model.catalog import PROVIDERS, is_own_address, split_name
from runtime.model.contract import Answer, Exchange, Listener, PastCall, PastStep, ToolSpec
from runtime.model.messages import tidy
from runtime.model.providers import Provider
from runtime.protocol import CallState, Finding
from runtime.secrets import Secrets

CALL = 'Call the ping tool once with the word "hello", and then tell me what came back.'
COUNT = "Now count from one to twenty, in words. Call no tool."

_INSTRUCTIONS = "This is a connection test. Do just what is asked."
_SCHEMA = {"type": "object", "properties": {"word": {"type": "string"}}, "required": ["word"]}
_PING = ToolSpec("ping", "Send a word to test the connection.", _SCHEMA)
_MOST_CALLING_STEPS = 3
_SERVER_FLAGS = (
    "Ollama needs a model that lists tools among its capabilities, llama.cpp needs --jinja and a chat "
    "template with tool calls, and vLLM needs --enable-auto-tool-choice with a --tool-call-parser."
)
_TOOLS_FIX = f"Choose a model that calls tools. {_SERVER_FLAGS}"
_TEXT_FIX = f"Make the server read this model's calls, or choose another model. {_SERVER_FLAGS}"


@dataclass(frozen=True)
class Outcome:
    findings: list[Finding]
    failed: bool  # The provider refused a request, or gave no whole answer to it.


async def round_trip(provider: Provider, label: str, secrets: Secrets) -> Outcome:
    """`label` is what the findings call the model."""
    warnings.filterwarnings("ignore", category=DeprecatedModelWarning)  # A finding says the same.
    trip = _Trip(provider, label)
    try:
        await trip.run()
    except faults.Fault as fault:
        text = f"{label}{trip.stage} {fault.what}.{_provider_reason(fault, secrets)}"
        failure = Finding("fault", text, _fix(fault, provider))
        return Outcome([failure, *trip.found, *_deprecation(provider, label)], failed=True)
    works = Finding("ok", f"{label} {listed(trip.abilities)}.")
    return Outcome([works, *trip.found, *_deprecation(provider, label)], failed=False)


class _Trip:
    def __init__(self, provider: Provider, label: str) -> None:
        self._provider, self._label = provider, label
        self._history = [Exchange(CALL)]
        self._pieces = 0  # The last answer came in this many pieces.
        self.stage = ""  # It follows the model's name in the sentence about a failure.
        self.abilities = ["answers"]
        self.found: list[Finding] = []

    async def run(self) -> None:
        try:
            await self._first_turn()
        except faults.CallAsText:
            self._note_text_call()
            return
        self.stage = ", in a second turn,"
        self._history.append(Exchange(COUNT, turn=1))
        answer = await self._ask()
        if self._pieces > 1:
            self.abilities.insert(1, "streams")
        elif not answer.calls:
            text = f"{self._label} sent its answer in one piece, so replies will not grow."
            fix = "Turn off response buffering in any proxy in front of it."
            self.found.append(Finding("warning", text, fix))
        self.abilities.append("carries on in a second turn")

    async def _first_turn(self) -> None:
        answer = await self._ask()
        if any(call.as_text for call in answer.calls):
            text = f"{self._label} wrote its tool call as text. sayso could read this one, but such a call "
            self.found.append(Finding("warning", text + "always asks first, even a read.", _TEXT_FIX))
        elif any(call.tool == _PING.name for call in answer.calls):
            self.abilities.append("calls tools")
        elif answer.quotes_call:
            self._note_text_call()
        else:
            self.found.append(
                Finding("fault", f"{self._label} did not call a tool when asked to.", _TOOLS_FIX)
            )
        if not answer.calls:
            return
        self.stage = ", when sent its call's result,"
        for _ in range(_MOST_CALLING_STEPS):
            if not (await self._ask()).calls:
                self.abilities.append("takes their results")
                return
        text = f"{self._label} kept calling the tool, and never answered from its result."
        self.found.append(Finding("fault", text, _TOOLS_FIX))

    def _note_text_call(self) -> None:
        text = f"{self._label} wrote its tool call as text that sayso cannot read, so nothing would run."
        self.found.append(Finding("fault", text, _TEXT_FIX))

    async def _ask(self) -> Answer:
        """Send the history, and add the whole response to it, with a result for each call."""
        try:
            answer = await self._attempt()
        except faults.WrongApi:
            if not self._provider.use_other_api():
                raise
            answer = await self._attempt()
        turn = self._history[-1]
        place = f"call_{len(self._history)}_{len(turn.steps)}"
        calls = (PastCall(f"{place}_{n}", call, CallState.OK, "pong") for n, call in enumerate(answer.calls))
        step = PastStep(answer.text, answer.response, tuple(calls), number=len(turn.steps))
        self._history[-1] = replace(turn, steps=(*turn.steps, step))
        return answer

    async def _attempt(self) -> Answer:
        attempt = Attempt(self._provider, Listener(), [_PING])
        seconds = self._provider.settings.timeout.total_seconds()
        try:
            async with asyncio.timeout(seconds):
                answer = await attempt.run(_INSTRUCTIONS, tidy(self._history, self._provider))
        except TimeoutError:
            fix = "Check the server and base_url. On a slow machine, raise the model's timeout."
            raise faults.Fault(f"did not finish a short answer in {seconds:g} s", fix) from None
        self._pieces = len(attempt.shown)
        return answer


def _provider_reason(fault: faults.Fault, secrets: Secrets) -> str:
    body = getattr(fault.__context__, "body", None)
    reason = body.get("error", body.get("Error", body)) if isinstance(body, dict) else body
    reason = reason.get("message", reason.get("Message")) if isinstance(reason, dict) else reason
    # A refusal of the key often quotes part of it, which no mask would catch.
    can_quote = reason and "API key" not in fault.what
    return f' It said: "{secrets.mask(str(reason))[:200]}"' if can_quote else ""


def _fix(fault: faults.Fault, provider: Provider) -> str:
    """A fault's fix is worded for a chat, and here the admin is the reader."""
    settings, (prefix, _) = provider.settings, split_name(provider.settings.name)
    variables = " or ".join(PROVIDERS[prefix].key_variables)
    was_withheld = variables and not (settings.api_key or is_own_address(prefix, settings.base_url))
    if "API key" in fault.what and was_withheld:
        return f"Give this model its own api_key. {variables} goes only to the provider's own address."
    if "credentials" in fault.fix and "the log" in fault.fix:
        return "Check the cloud credentials, and that they have not expired."
    if "the log" in fault.fix:
        return "Check the model's name, base_url, settings and max_tokens, and that it can call tools."
    fix = re.sub(r".*[Aa]sk an admin to ", "", fault.fix)
    return fix[0].upper() + fix[1:]


def _deprecation(provider: Provider, label: str) -> list[Finding]:
    if not (notice := provider.model.profile.get("deprecation")):
        return []
    if not (day := notice.retirement_date):
        text = f"{label} is deprecated."
    elif day > datetime.now(UTC).date():
        text = f"{label} is deprecated, and will be retired on {day}."
    else:
        text = f"{label} was retired on {day}."
        text += f" Its requests go to {notice.rerouted_to}." if notice.rerouted_to else ""
    prefix, _ = split_name(provider.settings.name)
    current = f"{prefix}:{notice.replacement or PROVIDERS[prefix].example}"
    return [Finding("warning", text, f'Choose a current model, such as "{current}". See {notice.source_url}')]
