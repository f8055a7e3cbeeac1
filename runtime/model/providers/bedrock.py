"""Amazon Bedrock's Converse API. It goes through boto3, and so not through our HTTP client."""

from collections.abc import Mapping
from typing import Any

import boto3
from botocore import UNSIGNED
from botocore.config import Config
from botocore.exceptions import BotoCoreError
from pydantic_ai.models.bedrock import BedrockConverseModel, BedrockModelSettings
from pydantic_ai.providers.bedrock import BedrockProvider

from runtime.model.providers.base import DROP_STALE_THINKING, Built, Target

_BINDING_BETA = "thinking-binding-controls-2026-08-01"


def build(target: Target) -> Built:
    variable = target.environ.get
    # A signed request holds no secret key, but it does hold the session token. So a server other than AWS
    # gets at most a signature by the environment's key, and never the token or the machine's credentials.
    has_key_pair = variable("AWS_ACCESS_KEY_ID") and variable("AWS_SECRET_ACCESS_KEY")
    is_signed = not target.api_key and (target.at_own_address or has_key_pair)
    config = Config(
        # Naming the signature keeps boto3 from sending a bearer token that it finds in the environment.
        signature_version="v4" if is_signed else UNSIGNED,
        retries={"total_max_attempts": 1},
        read_timeout=target.settings.timeout.total_seconds() + 5,  # Our own deadline for silence comes first.
        max_pool_connections=64,
    )
    try:
        session = boto3.Session(
            aws_access_key_id=variable("AWS_ACCESS_KEY_ID"),
            aws_secret_access_key=variable("AWS_SECRET_ACCESS_KEY"),
            aws_session_token=variable("AWS_SESSION_TOKEN") if target.at_own_address else None,
            profile_name=variable("AWS_PROFILE"),
            region_name=target.settings.region or variable("AWS_REGION") or variable("AWS_DEFAULT_REGION"),
        )
        if not (session.region_name or (target.api_key and target.url)):
            raise target.error(
                'Bedrock needs a region. Set region, such as "us-east-1", or AWS_REGION.', "region"
            )
        client = session.client(
            "bedrock-runtime",
            region_name=session.region_name or "us-east-1",  # With a key and an address, it is not used.
            endpoint_url=target.url or None,
            verify=variable("AWS_CA_BUNDLE") or variable("SSL_CERT_FILE") or None,
            config=config.merge(Config(ignore_configured_endpoint_urls=True)),
        )
    except BotoCoreError as error:
        raise target.error(
            f"{target.settings.name} cannot use this machine's AWS set-up: {error}", "name"
        ) from None

    def add_key(request: Any, **_: object) -> None:
        request.headers["Authorization"] = f"Bearer {target.api_key}"

    if target.api_key:
        client.meta.events.register("before-send.bedrock-runtime", add_key)
    model = BedrockConverseModel(target.name, provider=BedrockProvider(bedrock_client=client))
    return Built(model, BedrockModelSettings, drop_stale_thinking=_drop_stale_thinking)


def _drop_stale_thinking(settings: Mapping[str, Any]) -> dict[str, Any]:
    fields = dict(settings.get("bedrock_additional_model_requests_fields", {}))
    fields["thinking"] = fields.get("thinking", {}) | DROP_STALE_THINKING
    fields["anthropic_beta"] = [*fields.get("anthropic_beta", ()), _BINDING_BETA]
    return {**settings, "bedrock_additional_model_requests_fields": fields}
