"""The SDK's authorization server, in front of its MCP server. The user consents at once."""

import asyncio
import secrets
import time
from urllib.parse import urlsplit

from mcp.server.auth.provider import (
    AccessToken,
    AuthorizationCode,
    AuthorizeError,
    RefreshToken,
    construct_redirect_uri,
)
from mcp.server.auth.settings import AuthSettings, ClientRegistrationOptions, RevocationOptions
from mcp.shared.auth import OAuthClientInformationFull, OAuthToken
from starlette.responses import PlainTextResponse

from tests.support.hushgate import fetch
from tests.support.sdk_server import SdkServer


def consent(authorization_url):
    """Where the user's browser is sent on to."""
    answer = fetch("GET", authorization_url)
    assert answer.status == 302, answer.body
    return answer.headers["Location"]


class OAuthServer(SdkServer):
    """The methods from `get_client` on are the SDK's provider. A refresh token works once."""

    def __init__(self, transport="http", lifetime_seconds=3600, can_register=True):
        super().__init__(transport)
        self.lifetime_seconds, self.can_register = lifetime_seconds, can_register
        self.clients, self.codes, self.access, self.refresh = {}, {}, {}, {}
        self.issued = []  # every token, as canaries
        self.refreshes = 0
        self.refresh_seconds = 0
        self.is_consenting = True
        self.is_token_endpoint_down = False
        self.needed_scope = None

    def options(self):
        auth = AuthSettings(
            issuer_url=self.origin,
            resource_server_url=self.url,
            validate_token_resource=True,
            required_scopes=["read"],
            client_registration_options=ClientRegistrationOptions(enabled=self.can_register),
            revocation_options=RevocationOptions(enabled=True),
        )
        return {"auth": auth, "auth_server_provider": self}

    def gate(self, path, headers):
        if path == "/token" and self.is_token_endpoint_down:
            return PlainTextResponse("Down.", 503)
        token = self.access.get(headers.get("authorization", "").removeprefix("Bearer "))
        is_short = token and self.needed_scope and self.needed_scope not in token.scopes
        if is_short and path == urlsplit(self.url).path:
            challenge = f'Bearer error="insufficient_scope", scope="{self.needed_scope}"'
            return PlainTextResponse("More.", 403, {"WWW-Authenticate": challenge})
        return super().gate(path, headers) if path == urlsplit(self.url).path else None

    def add_client(self, client_id, secret, redirect_uri):
        self.clients[client_id] = OAuthClientInformationFull(
            client_id=client_id,
            client_secret=secret,
            redirect_uris=[redirect_uri],
            token_endpoint_auth_method="client_secret_post",
            scope="read",
        )

    def withdraw_consent(self):
        self.access.clear()
        self.refresh.clear()

    def _issue(self, client, scopes, resource):
        access, refresh = (f"canary-{kind}-{secrets.token_hex(16)}" for kind in ("at", "rt"))
        self.issued += [access, refresh]
        known = {"client_id": client.client_id, "scopes": scopes, "resource": resource}
        expires_at = int(time.time()) + self.lifetime_seconds + 1
        self.access[access] = AccessToken(token=access, expires_at=expires_at, **known)
        self.refresh[refresh] = RefreshToken(token=refresh, **known)
        return OAuthToken(
            access_token=access,
            refresh_token=refresh,
            expires_in=self.lifetime_seconds,
            scope=" ".join(scopes),
        )

    async def get_client(self, client_id):
        return self.clients.get(client_id)

    async def register_client(self, client_info):
        self.clients[client_info.client_id] = client_info

    async def authorize(self, client, params):
        if not self.is_consenting:
            raise AuthorizeError("access_denied")
        code = secrets.token_hex(16)
        self.codes[code] = AuthorizationCode(
            code=code,
            client_id=client.client_id,
            expires_at=time.time() + 300,
            **params.model_dump(exclude={"state"}),
        )
        return construct_redirect_uri(str(params.redirect_uri), code=code, state=params.state)

    async def load_authorization_code(self, client, authorization_code):
        return self.codes.pop(authorization_code, None)

    async def exchange_authorization_code(self, client, authorization_code):
        return self._issue(client, authorization_code.scopes, authorization_code.resource)

    async def load_refresh_token(self, client, refresh_token):
        return self.refresh.get(refresh_token)

    async def exchange_refresh_token(self, client, refresh_token, scopes):
        self.refreshes += 1
        del self.refresh[refresh_token.token]
        await asyncio.sleep(self.refresh_seconds)
        return self._issue(client, scopes, refresh_token.resource)

    async def load_access_token(self, token):
        return self.access.get(token)

    async def revoke_token(self, token):
        self.withdraw_consent()
