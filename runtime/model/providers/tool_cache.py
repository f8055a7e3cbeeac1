"""Keeps pydantic-ai from rewriting every tool's schema for the provider again at each request."""

from collections import deque

from pydantic_ai.models import Model, ModelRequestParameters

_MOST_KEPT = 8  # Channels may have different tools.


def remembering_tools(model: Model) -> Model:
    """Wrap the hook that does the rewriting. The library allows that hook to return the same result again."""
    rewrite = model.customize_request_parameters
    kept: deque[tuple[ModelRequestParameters, ModelRequestParameters]] = deque(maxlen=_MOST_KEPT)

    def remembered(model_request_parameters: ModelRequestParameters) -> ModelRequestParameters:
        for given, rewritten in kept:
            if given == model_request_parameters:
                return rewritten
        kept.appendleft((model_request_parameters, rewritten := rewrite(model_request_parameters)))
        return rewritten

    model.customize_request_parameters = remembered  # type: ignore[method-assign]
    return model
