"""Keeping a connection ready for origins in recent use, with a keyless `OPTIONS /`.

Only `https` origins are kept warm: plain `http` is always loopback, where connecting is free.
"""

import asyncio
import time
from collections import deque
from dataclasses import dataclass, field
from weakref import WeakKeyDictionary

from multidict import CIMultiDict

from gateway.header_rewriting import USER_AGENT
from gateway.network_errors import NETWORK_ERRORS
from gateway.pool import TICK_SECONDS, Origin, Pool
from gateway.wire import exchange

ACTIVE_SECONDS = 600  # since the last call; also the length of a pause after a 429
MAX_PER_MINUTE = 20
# A new connection is made this long after the last use, and the old one is left alone as a
# scout. While the scout lives, the younger one is known to be safe, with no further request.
_HEAD_START_SECONDS = 1.6
_RELEARN_SECONDS = 300  # the close that set the limit may have been a restart
_TIMEOUT_SECONDS = 5
_RETRY_SECONDS = 30
_MAX_BODY_BYTES = 2**20


@dataclass
class _State:
    sent_at: deque[float] = field(default_factory=lambda: deque(maxlen=MAX_PER_MINUTE))
    scouted_at: float = field(default_factory=time.time)
    paused_until: float = 0.0


class Warmer:
    def __init__(self, pool: Pool) -> None:
        self._pool = pool
        self._states: WeakKeyDictionary[Origin, _State] = WeakKeyDictionary()

    def tick(self) -> None:
        now = time.time()
        for origin in self._pool.origins.values():
            is_wanted = origin.key.is_ssl and now - origin.called_at < ACTIVE_SECONDS
            if is_wanted and origin.warming is None:
                state = self._states.setdefault(origin, _State())
                if self._is_welcome(origin, state, now) and self._is_due(origin, state, now):
                    state.sent_at.append(now)
                    origin.warming = asyncio.create_task(self._warm(origin, state))

    def _is_welcome(self, origin: Origin, state: _State, now: float) -> bool:
        if now < max(state.paused_until, origin.throttled_at + ACTIVE_SECONDS):
            return False
        return len(state.sent_at) < MAX_PER_MINUTE or now - state.sent_at[0] > 60

    def _is_due(self, origin: Origin, state: _State, now: float) -> bool:
        limit, idle = origin.limit, self._pool.idle(origin)
        refresh_at = limit.safe_seconds - 1.4 * TICK_SECONDS
        if limit.closes_at is not None and refresh_at < 60 / MAX_PER_MINUTE - 2 * TICK_SECONDS:
            # It closes too soon to be kept warm politely. Look again now and then.
            return now - state.scouted_at > _RELEARN_SECONDS / 10
        if not idle:  # all in use, or the last one was closed
            return now - max([origin.called_at, *state.sent_at]) > _HEAD_START_SECONDS
        return bool(now - idle[-1][1] > max(refresh_at, _HEAD_START_SECONDS))

    async def _warm(self, origin: Origin, state: _State) -> None:
        now = time.time()
        is_unsure = now - state.scouted_at > _RELEARN_SECONDS and origin.limit.closes_at is not None
        try:
            async with asyncio.timeout(_TIMEOUT_SECONDS):
                connection = None if is_unsure else self._pool.reuse(origin)
                if connection is None:
                    state.scouted_at = now
                    connection = await self._pool.open(origin)
                headers = CIMultiDict({"Host": origin.host_header, "User-Agent": USER_AGENT})
                reply = await exchange(connection, "OPTIONS / HTTP/1.1", headers, b"")
                try:
                    while await reply.read_some() and reply.content.total_bytes < _MAX_BODY_BYTES:
                        pass
                    is_kept = reply.content.at_eof() and not connection.closed
                    is_kept = is_kept and reply.headers.get("Connection", "").lower() != "close"
                finally:
                    reply.close()
            if reply.status == 429:
                origin.throttled_at = now
            elif not is_kept:  # asking again soon would gain nothing
                state.paused_until = now + 60
        except NETWORK_ERRORS:
            self._pool.drop_idle(origin)  # the network changed, so the others are dead too
            state.paused_until = now + _RETRY_SECONDS
        finally:
            origin.warming = None
