"""The providers' wire formats: what each refuses, and how each streams."""

from tests.fakes.model_wire import anthropic, bedrock, chat, gemini, responses
from tests.fakes.model_wire.request import Refusal, Request, tokens

__all__ = ["WIRES", "Refusal", "Request", "tokens"]

# The formats that each provider serves. The first one says what the provider's config looks like.
WIRES = {
    "anthropic": [anthropic.Messages],
    "openai": [chat.OpenAIChat, responses.Responses],
    "google": [gemini.Gemini],
    "azure": [chat.AzureChat, responses.AzureResponses],
    "bedrock": [bedrock.Converse],
    "vertex": [gemini.Vertex],
    "openrouter": [chat.OpenRouter],
    "deepseek": [chat.DeepSeek],
    "ollama": [chat.Ollama],
    "gemini-compatible": [chat.GeminiCompatible],
}
