"""An OAuth 2.1 authorization server that refuses what RFCs 6749, 7009, 7591, 7636 and 8707 let one refuse.

Codes work once, refresh tokens rotate, and reusing an old one ends the whole grant.
"""

import base64
import hashlib
import json
from dataclasses import dataclass, field
from secrets import token_urlsafe

from aiohttp import web
from yarl import URL

SCOPES = {"tickets", "admin"}


@dataclass
class Grant:
    user: str
    client: str
    scopes: list
    resource: str
    refresh_tokens: list = field(default_factory=list)
    revoked: bool = False


def refusal(error, kind=web.HTTPBadRequest):
    return kind(text=json.dumps({"error": error}), content_type="application/json")


def require(condition, error="invalid_request"):
    if not condition:
        raise refusal(error)


class AuthorizationServer:
    ROBOT, ROBOT_SECRET = "robot", "marker-client-secret-0123456789"

    def __init__(self):
        self.clients = {self.ROBOT: {"client_secret": self.ROBOT_SECRET, "redirect_uris": []}}
        self.resource = ""  # the one server that it issues tokens for
        self.user = "dee@example.com"  # who is at the browser; None declines
        self.registers, self.lifetime = True, 3600
        self.access, self.issued, self.grant_types, self.grants = {}, [], [], []
        self._codes = {}

    async def __aenter__(self):
        app = web.Application()
        app.router.add_get("/.well-known/oauth-authorization-server", self._metadata)
        app.router.add_get("/authorize", self._authorize)
        for name in ("register", "token", "revoke"):
            app.router.add_post(f"/{name}", getattr(self, f"_{name}"))
        self._runner = web.AppRunner(app, access_log=None, shutdown_timeout=0.1)
        await self._runner.setup()
        await web.TCPSite(self._runner, "127.0.0.1", 0).start()
        self.url = f"http://127.0.0.1:{self._runner.addresses[0][1]}"
        return self

    async def __aexit__(self, *error):
        await self._runner.cleanup()

    def grant_of(self, token):
        grant = self.access.get(token)
        return grant if grant and not grant.revoked else None

    async def _metadata(self, request):
        return web.json_response(
            {
                "issuer": self.url,
                "authorization_endpoint": f"{self.url}/authorize",
                "token_endpoint": f"{self.url}/token",
                "revocation_endpoint": f"{self.url}/revoke",
                "response_types_supported": ["code"],
                "grant_types_supported": ["authorization_code", "refresh_token", "client_credentials"],
                "token_endpoint_auth_methods_supported": ["none", "client_secret_basic"],
                "code_challenge_methods_supported": ["S256"],
                "authorization_response_iss_parameter_supported": True,
            }
            | ({"registration_endpoint": f"{self.url}/register"} if self.registers else {})
        )

    async def _register(self, request):
        asked = await request.json()
        require(self.registers and asked.get("redirect_uris"), "invalid_client_metadata")
        client = asked | {"client_id": token_urlsafe(8), "token_endpoint_auth_method": "none"}
        self.clients[client["client_id"]] = client
        return web.json_response(client, status=201)

    async def _authorize(self, request):
        asked = dict(request.query)
        require(asked.get("redirect_uri") in self.clients.get(asked.get("client_id"), {})["redirect_uris"])
        require(asked.get("response_type") == "code" and asked.get("state"))
        require(asked.get("code_challenge_method") == "S256" and asked.get("code_challenge"))
        grant = self._grant(self.user, asked["client_id"], asked)
        self._codes[code := token_urlsafe(16)] = grant, asked
        outcome = {"code": code} if self.user else {"error": "access_denied"}
        raise web.HTTPFound(
            URL(asked["redirect_uri"]).with_query(state=asked["state"], iss=self.url, **outcome)
        )

    def _grant(self, user, client, asked):
        scopes = asked.get("scope", "tickets").split()
        require(asked.get("resource") == self.resource, "invalid_target")
        require(set(scopes) <= SCOPES, "invalid_scope")
        self.grants.append(Grant(user, client, scopes, self.resource))
        return self.grants[-1]

    def _client(self, request, form):
        name, secret = form.get("client_id"), None
        if basic := request.headers.get("Authorization", "").removeprefix("Basic "):
            name, _, secret = base64.b64decode(basic).decode().partition(":")
        if name not in self.clients or self.clients[name].get("client_secret") != secret:
            raise refusal("invalid_client", web.HTTPUnauthorized)
        return name

    async def _token(self, request):
        require(request.content_type == "application/x-www-form-urlencoded")
        form = await request.post()
        client, kind = self._client(request, form), form.get("grant_type")
        require(form.get("resource") == self.resource, "invalid_target")
        if kind == "authorization_code":
            require(form.get("code") in self._codes, "invalid_grant")
            grant, asked = self._codes.pop(form["code"])
            proof = base64.urlsafe_b64encode(hashlib.sha256(form["code_verifier"].encode()).digest())
            require(proof.decode().rstrip("=") == asked["code_challenge"], "invalid_grant")
            require(form.get("redirect_uri") == asked["redirect_uri"], "invalid_grant")
        elif kind == "refresh_token":
            grant = next((g for g in self.grants if form["refresh_token"] in g.refresh_tokens), None)
            require(grant, "invalid_grant")
            grant.revoked |= form["refresh_token"] != grant.refresh_tokens[-1]
        else:
            require(kind == "client_credentials" and client == self.ROBOT, "unauthorized_client")
            grant = self._grant(client, client, form)
        require(grant.client == client and not grant.revoked, "invalid_grant")
        tokens = {"access_token": f"access-{token_urlsafe(24)}"}
        if kind != "client_credentials":
            tokens["refresh_token"] = f"refresh-{token_urlsafe(24)}"
            grant.refresh_tokens.append(tokens["refresh_token"])
        self.access[tokens["access_token"]] = grant
        self.issued += tokens.values()
        self.grant_types.append(kind)
        about = {"token_type": "Bearer", "expires_in": self.lifetime, "scope": " ".join(grant.scopes)}
        return web.json_response(tokens | about)

    async def _revoke(self, request):
        form = await request.post()
        client = self._client(request, form)
        for grant in self.grants:
            grant.revoked |= grant.client == client and form["token"] in grant.refresh_tokens
        return web.Response()
