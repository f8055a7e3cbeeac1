"""Receives events and button presses over HTTP. Each is verified and stored before the 200 is sent."""

import asyncio
import json
import logging
from urllib.parse import parse_qs

from aiohttp import web
from slack_sdk.signature import SignatureVerifier

from hosts.slack.inbound import Inbound

log = logging.getLogger(__name__)

PATH = "/slack/events"
DEADLINE = 2.5  # Slack waits 3 seconds for the answer.


async def receive(request: web.Request, secret: str, inbound: Inbound | None) -> web.Response:
    body = await request.read()
    if not SignatureVerifier(secret).is_valid_request(body, request.headers):
        log.warning(
            "Refused a request to %s. If Slack sent it, check slack.signing_secret and the clock", PATH
        )
        return web.Response(status=401, text="The signature is wrong or over five minutes old.")
    if inbound is None or not inbound.listening:
        return web.Response(status=503, text="Not listening yet.")
    try:
        is_form = request.content_type == "application/x-www-form-urlencoded"
        payload = json.loads(parse_qs(body.decode())["payload"][0] if is_form else body)
        if payload["type"] == "url_verification":
            return web.json_response({"challenge": payload["challenge"]})
        storing = inbound.take(payload, int(request.headers.get("X-Slack-Retry-Num", "0")))
    except (ValueError, LookupError, TypeError, AttributeError):
        return web.Response(status=400, text="This is not a Slack event or button press.")
    # A slow write continues after the 503, because Slack never repeats a press. A repeated message is
    # recognised by its key.
    done, _ = await asyncio.wait([storing], timeout=DEADLINE)
    return web.Response(status=200 if done and not storing.cancelled() and storing.result() else 503)
