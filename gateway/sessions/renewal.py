"""Opening a new upstream session when the old one is gone, since some harnesses never do."""

import asyncio
import logging
from contextlib import suppress

from msgspec.structs import replace
from multidict import CIMultiDict

from contract.errors import HushgateError
from contract.records import Session
from contract.secret import Secret
from gateway.route import Route
from gateway.sessions.registry import LiveSession, Sessions, unknown_session
from gateway.upstream.own_calls import (
    INITIALIZED,
    REVISION_HEADER,
    SESSION_HEADER,
    ask,
    end_upstream_session,
    post_headers,
)
from gateway.upstream.upstreams import Upstreams

log = logging.getLogger("hushgate")
_TIMEOUT_SECONDS = 30
_PING = b'{"jsonrpc":"2.0","id":"hushgate-ping","method":"ping"}'


class Renewals:
    def __init__(self, sessions: Sessions, upstreams: Upstreams) -> None:
        self._sessions = sessions
        self._upstreams = upstreams

    async def renew(
        self, session: LiveSession, lost: Session, route: Route, headers: CIMultiDict[str]
    ) -> None:
        """Replace the upstream session of `lost`, once however many wait, or raise 404."""
        if session.renewal is None and session.record.generation == lost.generation:
            session.renewal = asyncio.create_task(self._renew(session, lost, route, headers.copy()))
        if session.renewal:
            await asyncio.shield(session.renewal)  # one waiter's hang-up must not fail the others
        if session.is_ended or session.record.generation == lost.generation:
            raise unknown_session()

    async def is_lost(self, route: Route, headers: CIMultiDict[str]) -> bool:
        """Some servers answer 404 to every GET, so that alone does not show a lost session."""
        ping = post_headers(headers.get(SESSION_HEADER), headers.get(REVISION_HEADER))
        with suppress(HushgateError, TimeoutError):
            async with asyncio.timeout(_TIMEOUT_SECONDS):
                return (await ask(self._upstreams, route, ping, _PING)).status == 404
        return False

    async def _renew(
        self, session: LiveSession, lost: Session, route: Route, headers: CIMultiDict[str]
    ) -> None:
        try:
            async with asyncio.timeout(_TIMEOUT_SECONDS):
                await self._sessions.reload({lost.id})  # another replica may have renewed it
                if session.is_ended or session.record.generation != lost.generation:
                    return
                upstream_id = await self._initialize(route, lost, headers)
                new = replace(
                    lost,
                    upstream_id=Secret(upstream_id),
                    binding=route.server.binding,
                    generation=lost.generation + 1,
                    reset=True,
                )
                if await self._sessions.swap(session, session.record, new):
                    extra = {"event": "session_renewed", "server_key": route.key}
                    log.info("A session of the client %r was renewed.", lost.client, extra=extra)
                else:
                    await end_upstream_session(self._upstreams, route, upstream_id)
        except (HushgateError, TimeoutError) as error:
            log.warning(
                "A session on %r was not renewed: %s", route.name, str(error) or "timed out"
            )
        finally:
            session.renewal = None

    async def _initialize(self, route: Route, lost: Session, harness: CIMultiDict[str]) -> str:
        """Repeat the harness's handshake. Returns the new id; empty if the server now has none."""
        if not lost.initialize.reveal():
            raise HushgateError("its `initialize` request was not kept.")
        headers = post_headers()
        headers.extend(
            (name, value)
            for name, value in harness.items()
            if name not in headers and not name.lower().startswith(("mcp-", "last-", "content-"))
        )
        answer = await ask(self._upstreams, route, headers, lost.initialize.reveal().encode())
        if answer.result is None:
            raise HushgateError(f"`initialize` got status {answer.status} and no result.")
        revision = answer.result.get("protocolVersion")
        if revision != harness.get(REVISION_HEADER, revision):
            raise HushgateError("the server now speaks another protocol revision.")
        headers.update(post_headers(answer.session_id, harness.get(REVISION_HEADER)))
        if (await ask(self._upstreams, route, headers, INITIALIZED)).status >= 400:
            raise HushgateError("`notifications/initialized` was refused.")
        return answer.session_id or ""
