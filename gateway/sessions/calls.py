"""Sending a request that opens, uses or ends an MCP session."""

import asyncio
from contextlib import suppress

from msgspec.structs import replace
from multidict import CIMultiDict

from contract.errors import HushgateError
from gateway.exchange import Exchange
from gateway.rewriting import Rewrite
from gateway.sessions.registry import LiveSession, Sessions
from gateway.sessions.renewal import Renewals
from gateway.sessions.reset_notice import with_reset_notice
from gateway.upstream.own_calls import SESSION_HEADER
from gateway.upstream.upstreams import Upstreams
from gateway.upstream.wire import Reply, empty_reply


class SessionCalls:
    def __init__(self, sessions: Sessions, upstreams: Upstreams) -> None:
        self._sessions = sessions
        self._upstreams = upstreams
        self._renewals = Renewals(sessions, upstreams)
        self._saving: set[asyncio.Task[None]] = set()

    async def adopt(self, exchange: Exchange, reply: Reply) -> None:
        """Put a session that the upstream has just opened under an id of the gateway's own."""
        is_initialize = all(message.method == "initialize" for message in exchange.messages)
        if is_initialize and reply.status < 300 and exchange.request.method == "POST":
            exchange.session = await self._sessions.open(
                exchange.caller, exchange.route, reply.headers[SESSION_HEADER], exchange.body
            )

    async def send(
        self, exchange: Exchange, session: LiveSession, headers: CIMultiDict[str]
    ) -> Reply:
        route, method, used = exchange.route, exchange.request.method, session.record
        if method == "DELETE":
            await self._sessions.end(session)  # first, so that it stays ended whatever comes next
        # A session belongs to one URL, and its id is never sent to another.
        if used.binding == route.server.binding:
            reply = await self._send(exchange, session, headers)
            if reply.status != 404:
                return reply
            try:
                if method == "GET" and not await self._renewals.is_lost(route, headers):
                    return reply
            except BaseException:
                reply.close()
                raise
            reply.discard()
        if method == "DELETE":
            return empty_reply(204)
        # A 404 means that the upstream has not run the request, so it may be sent again.
        await self._renewals.renew(session, used, route, headers)
        if method == "POST" and not _holds_a_request(exchange):
            return empty_reply(202)  # it speaks of requests that died with the old session
        headers.popall("Last-Event-ID", None)
        return await self._send(exchange, session, headers)

    async def _send(
        self, exchange: Exchange, session: LiveSession, headers: CIMultiDict[str]
    ) -> Reply:
        headers[SESSION_HEADER] = session.record.upstream_id.reveal()
        if not headers[SESSION_HEADER]:  # renewed on a server that no longer has sessions
            del headers[SESSION_HEADER]
        return await self._upstreams.send(
            exchange.route,
            exchange.request.method,
            headers,
            exchange.body,
            is_lasting=exchange.is_lasting,
        )

    def reset_notice(self, session: LiveSession) -> Rewrite:
        """Tells the model, in the first tool result after a renewal, that state was lost."""

        def rewrite(message: bytes) -> bytes:
            untold = session.record
            noticed = with_reset_notice(message) if untold.reset else None
            if noticed is None:
                return message
            session.record = replace(untold, reset=False)

            async def save() -> None:
                with suppress(HushgateError):  # at worst the model is told twice
                    await self._sessions.swap(session, untold, replace(untold, reset=False))

            task = asyncio.create_task(save())
            self._saving.add(task)
            task.add_done_callback(self._saving.discard)
            return noticed

        return Rewrite(rewrite, is_required=False)


def _holds_a_request(exchange: Exchange) -> bool:
    """A body that could not be read counts as a request: dropping it could lose a call."""
    messages = exchange.messages
    return not messages or any(m.method is not None and m.id is not None for m in messages)
