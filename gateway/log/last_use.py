"""Noting in the store when clients and sessions were last used, at most twice a minute each."""

import time
from contextlib import suppress

from contract.errors import HushgateError
from gateway.async_store import AsyncStore
from gateway.log.request_log import RequestLog
from store.kinds import CLIENTS, SESSIONS
from store.transaction import Transaction

_INTERVAL_SECONDS = 30


class LastUse:
    def __init__(self, store: AsyncStore, log: RequestLog) -> None:
        self._store = store
        self._log = log
        self._noted: set[str] = set()  # the clients written in this interval
        self._interval_began_at = time.monotonic()

    async def save(self, *, everything: bool = False) -> None:
        """A client's first call shows at once; later ones wait for the end of the interval."""
        log, sessions = self._log, set[str]()
        if everything or time.monotonic() - self._interval_began_at > _INTERVAL_SECONDS:
            self._noted, self._interval_began_at = set(), time.monotonic()
            sessions, log.used_sessions = log.used_sessions, set()
        clients = log.used_clients - self._noted
        log.used_clients -= clients
        self._noted |= clients

        def write(tx: Transaction) -> None:
            tx.touch(CLIENTS, clients)
            tx.touch(SESSIONS, sessions)

        if clients or sessions:
            with suppress(HushgateError):  # a missed note is not worth a failure
                await self._store.write(write, patient=False)
