"""Turns a provider's error into a message for people, and says whether a retry can help."""

import re
import ssl
from collections.abc import Iterator

from pydantic_ai import exceptions as sdk

_LATER = "Try again in a moment."
_SEE_LOG = "Ask an admin to check the log, which has the provider's reason."
# llama.cpp, vLLM and others have no error code in common for this.
_OVERFLOW = re.compile(r"context[ _](size|length|window)|maximum model length", re.IGNORECASE)
_TOKEN_RATE = re.compile(r"Limit:? (\d{1,12}), Requested:? (\d{1,12})")
# Gemini's compatible endpoint gives its wait only in the body, in a form that the SDK does not read.
_RETRY_DELAY = re.compile(r"retryDelay\W+(\d{1,9}(?:\.\d+)?)s")
_SIGNATURE = re.compile(r"signature|encrypted[ _]content|type 'reasoning'|'reasoning' item", re.IGNORECASE)
_SIGN_IN_ERRORS = ("google.auth.exceptions", "botocore.exceptions")
_IMAGES = re.compile(r"image|multi-?modal", re.IGNORECASE)


class Fault(Exception):
    """`what` follows the model's name in a sentence. Neither text holds anything that the provider wrote."""

    def __init__(self, what: str, fix: str = _LATER, *, retry: bool = True, wait: float = 0) -> None:
        super().__init__(what)
        self.what, self.fix, self.retry, self.wait = what, fix, retry, wait


class Fixable(Fault):
    """A different request can get past this, so trying one uses up no retry."""

    def __init__(self, what: str, fix: str = _SEE_LOG) -> None:
        super().__init__(what, fix, retry=False)


class TooLong(Fixable):
    share = 0.5  # Of the history that was sent, this much is worth trying next.

    def __init__(self) -> None:
        fix = "Ask an admin to check that context_tokens matches the model's window, or to offer fewer tools."
        super().__init__("has too small a window for this request", fix)


class OverTokenRate(TooLong):
    """This one request is larger than the account's tokens for a minute, so waiting would not help."""

    def __init__(self, limit: int, requested: int) -> None:
        fix = "Ask an admin to raise that limit with the provider, lower max_tokens, or offer fewer tools."
        Fixable.__init__(self, f"takes only {limit:,} tokens a minute, too few for this request", fix)
        self.share = 0.9 * limit / requested


class ImagesRefused(Fixable):
    def __init__(self) -> None:
        super().__init__("refused a request with images")


class ThinkingRefused(Fixable):
    def __init__(self, stale: bool) -> None:
        super().__init__("refused its own earlier thinking")
        self.stale = stale  # It says that the conversation before the thinking has changed.


class WrongApi(Fixable):
    def __init__(self) -> None:
        fix = "Ask an admin to set a base_url that serves the Responses API. On Azure it ends in /openai/v1."
        super().__init__("takes tools only over the Responses API", fix)


class Endless(Fault):
    def __init__(self) -> None:
        fix = "Ask for something shorter, or ask an admin to set max_tokens."
        super().__init__("kept writing without end", fix, retry=False)


class Declined(Fault):
    def __init__(self) -> None:
        super().__init__(
            "declined to answer", "Rephrase the request, or start afresh with !new.", retry=False
        )


class CallAsText(Fault):
    def __init__(self) -> None:
        fix = "Ask an admin to turn on tool calls in the model's server, as docs/models.md shows."
        super().__init__("wrote a tool call as text that I could not read, so that call did not run", fix)


def _causes(error: BaseException | None) -> Iterator[BaseException]:
    for _ in range(10):
        if error:
            yield error
            error = error.__cause__ or error.__context__


def _is_sign_in_error(error: BaseException) -> bool:
    """Those SDKs are optional, so their errors are known here by name."""
    kind = type(error)
    return kind.__module__ in _SIGN_IN_ERRORS and bool(re.search("Credential|Refresh|Token", kind.__name__))


def classify(error: Exception, with_images: bool) -> Fault:
    if isinstance(error.__cause__, Endless):  # An SDK wrapped our own error.
        return Endless()
    status = error.status_code if isinstance(error, sdk.ModelHTTPError) else 0
    code = f" (HTTP {status})" if status >= 300 else ""
    wait = (error.retry_after or 0) if isinstance(error, sdk.ModelAPIError) else 0
    if not wait and (delay := _RETRY_DELAY.search(str(error))):
        wait = float(delay[1])

    def for_admin(what: str, check: str) -> Fault:
        return Fault(what + code, f"Ask an admin to check {check}.", retry=False)

    if any(isinstance(cause, ssl.SSLCertVerificationError) for cause in _causes(error)):
        fix = "Ask an admin to check its name and dates. For a private CA, set SSL_CERT_FILE in the .env."
        return Fault("has a TLS certificate that I do not trust", fix, retry=False)
    if (rate := _TOKEN_RATE.search(str(error))) and int(rate[2]) > int(rate[1]) > 0:
        return OverTokenRate(int(rate[1]), int(rate[2]))
    if status == 400 and _SIGNATURE.search(str(error)):
        return ThinkingRefused(stale="different conversation" in str(error))
    if status == 400 and "/responses" in str(error):
        return WrongApi()
    if any(map(_is_sign_in_error, _causes(error))):
        return for_admin("could not sign in to its cloud", "the credentials, and the log for the reason")
    overflow = status == 413 or (status in (400, 422) and _OVERFLOW.search(str(error)))
    if with_images and status == 413:  # The request has too many bytes, and most are in the images.
        return ImagesRefused()
    if isinstance(error, sdk.ModelContextWindowExceededError) or overflow:
        return TooLong()
    if isinstance(error, sdk.ModelQuotaExceededError) or status == 402:
        return for_admin("is out of credit", "the account with the provider")
    # No status is agreed for a model without vision: llama.cpp and Ollama answer 500, and some routers 404.
    named = isinstance(error, sdk.ModelHTTPError) and _IMAGES.search(str(error.body))
    if with_images and (status in (400, 415, 422) or (named and status in (404, 500, 501))):
        return ImagesRefused()
    if isinstance(error, sdk.ModelAuthenticationError) or status in (401, 403):
        return for_admin("refused the API key", "api_key in the config, or the cloud credentials")
    if isinstance(error, sdk.ModelNotFoundError) or status == 404:
        return for_admin("was not found", "name and base_url in the config")
    if isinstance(error, sdk.ModelRateLimitError) or status == 429:
        return Fault("is rate limited" + code, wait=wait)
    if status >= 500 or status in (408, 409):
        return Fault("is failing or overloaded" + code, wait=wait)
    if isinstance(error, sdk.ModelRequestRejectedError) or status >= 300:
        return for_admin("refused the request", "the log, which has the provider's reason")
    if isinstance(error, sdk.ModelEmptyResponseError):
        return Fault("sent an empty reply")
    if isinstance(error, sdk.ModelConnectionError):
        if error.phase == "connect":
            return Fault(
                "could not be reached", "Try again, or ask an admin to check the server and base_url."
            )
        return Fault("broke off its reply")
    return Fault("sent a broken reply", wait=wait)
