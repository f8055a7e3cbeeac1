"""Adds up a model's attempts."""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import get_args

from runtime.evals.grading import Layer
from runtime.evals.running import Attempt


@dataclass(frozen=True)
class Score:
    passes: int
    attempts: int
    pass_k: float  # This share of the cases passed in every one of their k attempts.
    failures: dict[Layer, int]  # Each failed attempt counts once, in the layer of its first reason.
    prompts: int
    input_tokens: int
    cached_tokens: int
    output_tokens: int
    tokens_estimated: bool
    usd: float | None  # None means that the model's price is not known.
    seconds: float


def score(by_case: Mapping[str, Sequence[Attempt]]) -> Score:
    attempts = [attempt for each in by_case.values() for attempt in each]
    spent = [attempt.spent for attempt in attempts]
    layers = Counter(attempt.reasons[0].layer for attempt in attempts if attempt.reasons)
    return Score(
        passes=sum(attempt.passed for attempt in attempts),
        attempts=len(attempts),
        pass_k=sum(all(attempt.passed for attempt in each) for each in by_case.values()) / len(by_case),
        failures={layer: layers[layer] for layer in get_args(Layer)},
        prompts=sum(attempt.done.prompts for attempt in attempts),
        input_tokens=sum(each.input_tokens for each in spent),
        cached_tokens=sum(each.cached_tokens for each in spent),
        output_tokens=sum(each.output_tokens for each in spent),
        tokens_estimated=any(each.estimated for each in spent),
        usd=None if any(each.unpriced for each in spent) else sum(each.usd for each in spent),
        seconds=sum(attempt.done.seconds for attempt in attempts),
    )
