"""Finding out who calls the admin API."""

import hmac

from aiohttp import web

from admin.service.admin_tokens import OWNER, named_actor, owner_token
from admin.service.context import Actor
from contract.errors import UnauthorizedError
from contract.settings import Settings
from contract.tokens import bearer_hash, token_hash
from gateway.async_store import AsyncStore


class Authenticator:
    def __init__(self, settings: Settings, store: AsyncStore) -> None:
        self._store = store
        self._owner_hash = token_hash(owner_token(settings).reveal())

    async def actor(self, request: web.BaseRequest) -> Actor:
        if presented := bearer_hash(request.headers.get("Authorization", "")):
            if hmac.compare_digest(presented, self._owner_hash):
                return OWNER
            # Read for each request, so that a revocation holds at once on every replica.
            if actor := await self._store.read(
                lambda tx: named_actor(tx, presented), patient=False
            ):
                return actor
        raise UnauthorizedError(
            "Send `Authorization: Bearer` with an admin token: HUSHGATE_ADMIN_TOKEN if it is set, "
            "or else the file admin-token in hushgate's home."
        )
