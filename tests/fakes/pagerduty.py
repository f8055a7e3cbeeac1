"""PagerDuty's `GET /oncalls` on a loopback port, as its REST API reference describes it."""

from aiohttp import web
from aiohttp.test_utils import TestServer

SCHEDULE = "PI7DH85"
_ARGUMENTS = {"schedule_ids[]", "include[]", "limit", "offset"}


class FakePagerDuty:
    token = "MARKER-pagerduty-key"

    def __init__(self):
        self.shifts = {SCHEDULE: []}  # a schedule's id -> the emails of those whom its layers put on call
        self.overrides = {}  # a schedule's id -> the email of whoever covers it now
        self.policies = 1  # each escalation policy that uses a schedule repeats its entries
        self.answer = None  # if set, a function that gives the response instead
        self.requests = 0

    async def __aenter__(self):
        app = web.Application()
        app.router.add_get("/oncalls", self._on_calls)
        self._server = TestServer(app)
        await self._server.start_server(access_log=None)
        return self

    async def __aexit__(self, *error):
        await self._server.close()

    def config(self):
        return {"pagerduty": SCHEDULE, "token": self.token, "api_url": str(self._server.make_url("/"))}

    async def _on_calls(self, request):
        self.requests += 1
        query = request.query
        if request.headers.get("Authorization") != f"Token token={self.token}":
            return web.Response(status=401)
        if self.answer:
            return self.answer()
        limit, offset = int(query.get("limit", 25)), int(query.get("offset", 0))
        versioned = request.headers.get("Accept") == "application/vnd.pagerduty+json;version=2"
        if not versioned or query.keys() - _ARGUMENTS or not 0 < limit <= 100:
            return web.json_response(
                {"error": {"message": "Invalid Input Provided", "code": 2001}}, status=400
            )
        entries = [
            {
                "user": self._user(email, "users" in query.getall("include[]", ())),
                "schedule": {"id": schedule, "type": "schedule_reference"},
                "escalation_policy": {"id": f"PT{policy:05}", "type": "escalation_policy_reference"},
                "escalation_level": 1,
            }
            for schedule in query.getall("schedule_ids[]", self.shifts)
            for email in ([self.overrides[schedule]] if schedule in self.overrides else self.shifts[schedule])
            for policy in range(self.policies)
        ]
        page = {"limit": limit, "offset": offset, "more": offset + limit < len(entries), "total": None}
        return web.json_response({"oncalls": entries[offset : offset + limit], **page})

    @staticmethod
    def _user(email, whole):
        reference = {"id": f"P{email[:3].upper()}123", "type": "user_reference", "summary": email[:3].title()}
        return (
            reference | {"type": "user", "name": reference["summary"], "email": email} if whole else reference
        )
