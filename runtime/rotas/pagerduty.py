"""Asks PagerDuty who is on call now for one schedule."""

import asyncio

import httpx
from pydantic import BaseModel, ValidationError

from runtime.protocol import Unavailable
from runtime.settings import GroupSettings

_PAGE, _MOST_PAGES = 100, 10
_HINTS = {
    400: "Check the schedule's id",
    401: "Check the token, and api_url if the account is in the EU region",
    403: "The token must be allowed to read on-calls and users",
    404: "Check the schedule's id",
    429: "The token has reached its rate limit",
}


class _Reference(BaseModel):
    id: str
    email: str | None = None


class _OnCall(BaseModel):
    user: _Reference
    schedule: _Reference | None = None  # This is None if an escalation policy names the user directly.


class _Page(BaseModel):
    oncalls: list[_OnCall]
    more: bool = False


async def on_call_now(group: GroupSettings) -> list[str]:
    """Return their emails. PagerDuty has already applied the layers and overrides. Raises `Unavailable`."""
    assert group.token
    headers = {
        "Authorization": f"Token token={group.token.get_secret_value()}",
        "Accept": "application/vnd.pagerduty+json;version=2",
    }
    found: list[_OnCall] = []
    # A new client reads the trusted certificates from disk. The caller limits the time.
    client = await asyncio.to_thread(httpx.AsyncClient, base_url=group.api_url, headers=headers, timeout=None)
    async with client:
        # There is one entry for each escalation policy and level that uses the schedule.
        for _ in range(_MOST_PAGES):
            page = await _page(client, group.pagerduty or "", offset=len(found))
            found += page.oncalls
            if not page.more:
                users = [each.user for each in found if each.schedule and each.schedule.id == group.pagerduty]
                return [user.email or f"PagerDuty user {user.id}" for user in users]
    raise Unavailable(f"PagerDuty gave more than {_MOST_PAGES} pages")


async def _page(client: httpx.AsyncClient, schedule: str, offset: int) -> _Page:
    query = {"schedule_ids[]": schedule, "include[]": "users", "limit": str(_PAGE), "offset": str(offset)}
    try:
        answer = await client.get("/oncalls", params=query)
    except httpx.HTTPError as error:
        raise Unavailable(f"PagerDuty could not be reached ({type(error).__name__})") from None
    if (status := answer.status_code) != httpx.codes.OK:
        raise Unavailable(". ".join(filter(None, [f"PagerDuty answered HTTP {status}", _HINTS.get(status)])))
    try:
        return _Page.model_validate_json(answer.content)
    except ValidationError:
        raise Unavailable("the answer was not PagerDuty's list of on-calls. Check api_url") from None
