"""The providers that a model's name can begin with. No SDK is imported here, so the config can read it."""

import re
from dataclasses import dataclass
from urllib.parse import urlsplit


@dataclass(frozen=True)
class ProviderFacts:
    title: str
    example: str  # A current model id.
    default_url: str = ""  # Empty where the address depends on the account or the region.
    own_hosts: str = "(?!)"  # A regular expression for the hosts that belong to the provider.
    key_variables: tuple[str, ...] = ()  # The variables that usually hold its key.
    extra: str = ""  # The optional dependency of sayso that brings its SDK.
    most_tools: int | None = 128


PROVIDERS = {
    "anthropic": ProviderFacts(
        "Anthropic",
        "claude-sonnet-5-6",
        "https://api.anthropic.com",
        r"api\.anthropic\.com",
        ("ANTHROPIC_API_KEY",),
        most_tools=None,
    ),
    "openai": ProviderFacts(
        "OpenAI",
        "gpt-6.1-terra",
        "https://api.openai.com/v1",
        r"(\w+\.)?api\.openai\.com",
        ("OPENAI_API_KEY",),
    ),
    "google": ProviderFacts(
        "Google Gemini",
        "gemini-3.8-flash",
        "https://generativelanguage.googleapis.com",
        r"generativelanguage\.googleapis\.com",
        ("GOOGLE_API_KEY", "GEMINI_API_KEY"),
        extra="google",
    ),
    "azure": ProviderFacts(
        "Azure OpenAI",
        "gpt-6.1-terra",
        own_hosts=r"[\w-]+\.(openai|cognitiveservices|services\.ai)\.azure\.(com|us|cn)",
        key_variables=("AZURE_OPENAI_API_KEY",),
    ),
    "bedrock": ProviderFacts(
        "Amazon Bedrock",
        "global.anthropic.claude-sonnet-5-5",
        own_hosts=r"([\w-]+\.)?bedrock-runtime(-fips)?\.[a-z]+(-[a-z]+)+-\d+(\.vpce)?\.amazonaws\.com",
        key_variables=("AWS_BEARER_TOKEN_BEDROCK",),
        extra="bedrock",
        most_tools=None,
    ),
    "vertex": ProviderFacts(
        "Google Vertex AI",
        "gemini-3.8-flash",
        own_hosts=r"([\w-]+-)?aiplatform(\.\w+\.rep)?\.googleapis\.com",
        extra="google",
    ),
    "openrouter": ProviderFacts(
        "OpenRouter",
        "anthropic/claude-sonnet-5.5",
        "https://openrouter.ai/api/v1",
        r"(\w+\.)?openrouter\.ai",
        ("OPENROUTER_API_KEY",),
    ),
    "deepseek": ProviderFacts(
        "DeepSeek",
        "deepseek-v4-pro",
        "https://api.deepseek.com",
        r"api\.deepseek\.com",
        ("DEEPSEEK_API_KEY",),
    ),
    "ollama": ProviderFacts("Ollama", "qwen3:8b", "http://127.0.0.1:11434/v1"),
}


def split_name(name: str) -> tuple[str, str]:
    """The provider's prefix and the model's id, which may hold a colon itself."""
    prefix, _, model = name.partition(":")
    return prefix.strip().lower(), model.strip()


def is_own_address(prefix: str, base_url: str | None) -> bool:
    """Whether requests go to the provider itself. Only then may they carry a key from the environment."""
    if not base_url:
        return True
    try:
        url = urlsplit(base_url.strip())
    except ValueError:
        return False
    is_plain_https = url.scheme == "https" and not re.search(r"[@\\]", url.netloc)
    return is_plain_https and bool(re.fullmatch(PROVIDERS[prefix].own_hosts, url.hostname or ""))
