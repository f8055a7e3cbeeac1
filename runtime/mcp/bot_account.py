"""The one OAuth account that all calls to a server use: the bot's own client, or an admin's sign-in."""

import logging
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import replace

from mcp.client.oauth import (
    AuthContext,
    AuthorizationRequiredError,
    Challenge,
    InMemoryOAuthStore,
    OAuthApp,
    OAuthError,
    OAuthStore,
    PreRegistrationRequiredError,
    RegisteredClient,
    ServerSettings,
    StoreKey,
    Tokens,
    UserAuth,
    client_credentials,
)

from runtime.mcp import sign_ins
from runtime.mcp.sign_ins import KEY_VARIABLE, Attempt
from runtime.mcp.text import brief
from runtime.mcp.vault import ReadOnly, Vault, WrongKey, tokens_in
from runtime.secrets import Secrets
from runtime.settings import OAuthSettings
from runtime.store.transactions import Tx

log = logging.getLogger(__name__)

NOT_RENEWED = "it is signed in, but its access token is due for renewal, which only a running bot does"
_OWNER = "sayso"  # This is the SDK's `user_id`. The tokens belong to the bot as a whole.


class _Masking:
    """An `OAuthStore` that registers each token for masking, before it can be sent anywhere."""

    def __init__(self, store: OAuthStore, server: str, secrets: Secrets) -> None:
        self._store, self._server, self._secrets = store, server, secrets

    async def get(self, key: StoreKey, /) -> str | None:
        value = await self._store.get(key)
        self._learn(tokens_in(key, value))
        return value

    async def compare_and_set(
        self, key: StoreKey, expected: str | None, value: str | None, ttl: int | None, /
    ) -> bool:
        self._learn(tokens_in(key, value))
        return await self._store.compare_and_set(key, expected, value, ttl)

    def _learn(self, tokens: Tokens | None) -> None:
        if tokens:
            values = [
                tokens.access_token,
                tokens.refresh_token,
                tokens.client and tokens.client.client_secret,
            ]
            self._secrets.learn(f"mcp.{self._server}.oauth", [v for v in values if isinstance(v, str)])


class Account:
    def __init__(
        self, server: str, url: str, settings: OAuthSettings, secrets: Secrets, vault: Vault | None = None
    ) -> None:
        """Client credentials need no vault, since a restart can simply fetch another token."""
        self._server, self._url, self._secrets, self._vault = server, url, secrets, vault
        self._settings = _for_sdk(settings)
        self.auth = self._auth(vault or InMemoryOAuthStore())
        self.challenge: Challenge | None = None  # The server's last refusal names its metadata.

    def _auth(self, store: OAuthStore, redirect_uri: str | None = None) -> UserAuth:
        app = OAuthApp(
            "sayso",
            store=_Masking(store, self._server, self._secrets),
            redirect_uri=redirect_uri,
            server_settings={self._url: self._settings},
        )
        return app.auth(self._url, user_id=_OWNER)

    async def begin(self, redirect_uri: str, browser: str) -> str:
        """Return the address of the sign-in page, which works in that browser alone. Raises `OAuthError`."""
        assert self._vault
        auth = self._auth(self._vault, redirect_uri)
        return (await auth.start_authorization(self.challenge, session_id=browser)).url

    async def finish(self, callback_url: str, browser: str, attempt: Attempt) -> None:
        """Stores the tokens together with their audit entry. Raises `OAuthError`."""

        def record(tx: Tx, tokens: Tokens) -> None:
            sign_ins.succeeded(tx, attempt, [brief(scope, self._secrets, 200) for scope in tokens.scopes])

        assert self._vault
        auth = self._auth(replace(self._vault, on_new_tokens=record))
        await auth.finish_authorization(callback_url, session_id=browser)

    async def revoke(self, rows: Mapping[str, str]) -> None:
        """Asks the authorization server to revoke tokens whose rows have just been deleted."""
        assert self._vault
        key = StoreKey(kind="tokens", context=AuthContext(server_url=self._url, user_id=_OWNER))
        name, store = self._vault.row_name(key), InMemoryOAuthStore()
        with suppress(KeyError, WrongKey, OAuthError):
            await store.compare_and_set(key, None, self._vault.cipher.decrypt(name, rows[name]), None)
            if await self._auth(store).delete_tokens():
                return
        log.warning("MCP server %s: its tokens are deleted here, but were not revoked there", self._server)

    def explain(self, error: OAuthError) -> str:
        """Return a clause that says what is wrong and what to do."""
        table, login = f"[mcp.{self._server}.oauth]", f"!mcp login {self._server}"
        if isinstance(error.__cause__, ReadOnly):
            return NOT_RENEWED
        if isinstance(error.__cause__, WrongKey):
            return (
                f"its stored sign-in does not open with this {KEY_VARIABLE}. Put the earlier key back, "
                f"or have an admin send !mcp logout {self._server} and then {login}"
            )
        if isinstance(error, PreRegistrationRequiredError):
            text = (
                f"{error.issuer} does not register clients by itself. Register one there with the redirect "
                f"URI {error.redirect_uri}, and put its issuer, client_id and client_secret under {table}"
            )
        elif error.reason in ("insufficient_scope", "scope_not_granted"):
            wanted = " ".join(self.challenge.scopes) if self.challenge else ""
            text = f"it needs more scopes ({wanted or 'it does not say which'}). Add them under {table}"
            text += f", restart, and have an admin send {login}" if self._vault else ", and restart"
        elif isinstance(error, AuthorizationRequiredError) and self._vault:
            text = f"it needs a sign-in. An admin can send {login} in a direct chat with the bot"
        else:
            text = f"OAuth failed: {str(error).rstrip('.')}. If that lasts, check {table}"
        return brief(text, self._secrets, 600)


def _for_sdk(settings: OAuthSettings) -> ServerSettings:
    client = None
    if settings.issuer and settings.client_id:
        secret = settings.client_secret.get_secret_value() if settings.client_secret else None
        client = RegisteredClient(issuer=settings.issuer, client_id=settings.client_id, client_secret=secret)
    if settings.signs_in:
        return ServerSettings(client=client, issuer=settings.issuer, scopes=settings.scopes)
    return ServerSettings(client=client, grant=client_credentials, scopes=settings.scopes or [])
