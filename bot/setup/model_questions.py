"""The models that `sayso init` offers, and what it asks about each before the key."""

import os
from collections.abc import Mapping

from bot.config.models import clean_model_name
from bot.config.values import clean_web_url
from bot.setup import terminal_input
from bot.setup.answers import ModelChoice
from runtime.model.catalog import PROVIDERS, split_name


def offers() -> dict[str, ModelChoice | None]:
    """Return the models by title, each with the answers that Enter gives. The first is the default."""
    hosted = {facts.title: ModelChoice(f"{prefix}:{facts.example}") for prefix, facts in PROVIDERS.items()}
    return {
        **hosted,
        "Another server, such as llama.cpp or vLLM": ModelChoice("openai:", "http://127.0.0.1:8080/v1"),
        "None: commands only, for now": None,
    }


def complete(offer: ModelChoice, known: Mapping[str, str]) -> ModelChoice:
    """`known` holds the variables that the bot will see."""
    prefix, model = split_name(offer.name)
    url, usual = offer.base_url, PROVIDERS[prefix].default_url
    if prefix == "azure":
        url = terminal_input.line(
            "Its address, like https://NAME.openai.azure.com/openai/v1", url or "", clean_web_url
        )
    elif url or prefix == "ollama":
        url = terminal_input.line("Its address", url or usual, clean_web_url)
    name = terminal_input.line(
        "Deployment name" if prefix == "azure" else "Model name",
        model,
        lambda text: clean_model_name(f"{prefix}:{text.removeprefix(f'{prefix}:')}"),
    )
    return ModelChoice(name, None if url == usual else url, _cloud(offer, known))


def _cloud(offer: ModelChoice, known: Mapping[str, str]) -> dict[str, str]:
    def ask(label: str, key: str, *variables: str, otherwise: str = "") -> str:
        defaults = (offer.cloud.get(key), *map(known.get, variables))
        return terminal_input.line(label, next(filter(None, defaults), otherwise), str)

    if offer.prefix == "bedrock":
        region = ask("AWS region", "region", "AWS_REGION", "AWS_DEFAULT_REGION", otherwise="us-east-1")
        terminal_input.tell("Without an API key, it uses this machine's AWS credentials.")
        return {"region": region}
    if offer.prefix != "vertex":
        return {}
    cloud = {
        "project": ask("Google Cloud project", "project", "GOOGLE_CLOUD_PROJECT"),
        "region": ask("Region", "region", "GOOGLE_CLOUD_LOCATION", otherwise="global"),
    }
    if file := terminal_input.optional_line(
        "A service account's key file", "for this machine's Google credentials"
    ):
        cloud["credentials"] = full_path(file.strip("\"'"))
    return cloud


def full_path(typed: str) -> str:
    """A typed path starts at the current folder, but one in the config would start at the config."""
    return os.path.abspath(os.path.expanduser(typed))
