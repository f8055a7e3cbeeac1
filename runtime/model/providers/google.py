"""Gemini, through Google's own API or through Vertex AI."""

from typing import Any

import google.auth
from google.auth.exceptions import GoogleAuthError
from google.genai import Client
from google.genai.types import HttpOptions, HttpRetryOptions
from pydantic_ai.models.google import GoogleModel, GoogleModelSettings
from pydantic_ai.providers.google import GoogleProvider
from pydantic_ai.providers.google_cloud import GoogleCloudProvider

from runtime.model.providers.base import Built, Target

_SCOPES = ["https://www.googleapis.com/auth/cloud-platform"]


def build(target: Target) -> Built:
    options = HttpOptions(
        base_url=target.url or None,
        httpx_async_client=target.http,
        retry_options=HttpRetryOptions(attempts=1),
    )
    provider: GoogleProvider | GoogleCloudProvider
    if target.prefix == "vertex":
        provider = GoogleCloudProvider(client=Client(vertexai=True, http_options=options, **_sign_in(target)))
    else:
        api_key = target.required_key() if target.at_own_address else target.api_key or "none"
        provider = GoogleProvider(client=Client(vertexai=False, api_key=api_key, http_options=options))
    return Built(GoogleModel(target.name, provider=provider), GoogleModelSettings)


def _sign_in(target: Target) -> dict[str, Any]:
    settings, environ = target.settings, target.environ
    if target.api_key:
        return {"api_key": target.api_key}
    # The machine's credentials give a token for the whole cloud account, so no other server may see one.
    if not (settings.credentials or target.at_own_address):
        problem = (
            "This machine's Google credentials go only to Google. Set api_key, or credentials to a key file."
        )
        raise target.error(problem, "api_key")
    try:
        if file := settings.credentials or environ.get("GOOGLE_APPLICATION_CREDENTIALS"):
            credentials, own_project = google.auth.load_credentials_from_file(str(file), scopes=_SCOPES)
        else:
            credentials, own_project = google.auth.default(scopes=_SCOPES)
    except (GoogleAuthError, OSError, ValueError) as error:
        fix = "Set credentials or GOOGLE_APPLICATION_CREDENTIALS to a service account's key file."
        raise target.error(
            f"{settings.name} has no Google credentials ({error}). {fix}", "credentials"
        ) from None
    if not (project := settings.project or environ.get("GOOGLE_CLOUD_PROJECT") or own_project):
        raise target.error("Vertex AI needs a project. Set project, or GOOGLE_CLOUD_PROJECT.", "project")
    location = settings.region or environ.get("GOOGLE_CLOUD_LOCATION") or "global"
    return {"credentials": credentials, "project": project, "location": location}
