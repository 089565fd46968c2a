"""The store, as the event loop uses it: always from another thread."""

import asyncio
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from typing import TypeVar

from contract.errors import StoreError
from contract.settings import Settings
from store.store import Store
from store.transaction import Transaction

T = TypeVar("T")

_WAIT_SECONDS = 12  # longer than either engine waits for a lock
_RESTART_SECONDS = 5  # how long a call waits for a database server that is restarting


class AsyncStore:
    """Reads have threads of their own, so writers that wait for a lock cannot starve them."""

    def __init__(self, store: Store, settings: Settings) -> None:
        self.store = store
        self._patience_seconds = _RESTART_SECONDS if settings.database_url else 0
        self._readers = ThreadPoolExecutor(3, "store-read")
        self._writers = ThreadPoolExecutor(2, "store-write")

    async def read(self, work: Callable[[Transaction], T], *, patient: bool = True) -> T:
        def run() -> T:
            with self.store.read() as tx:
                return work(tx)

        return await self._run(self._readers, run, patient)

    async def write(self, work: Callable[[Transaction], T], *, patient: bool = True) -> T:
        """`work` may run again after a commit whose answer was lost, so it must be idempotent."""

        def run() -> T:
            with self.store.write() as tx:
                return work(tx)

        return await self._run(self._writers, run, patient)

    async def check(self) -> None:
        await self._run(self._readers, self.store.check, patient=False)

    async def _run(self, threads: ThreadPoolExecutor, run: Callable[[], T], patient: bool) -> T:
        give_up_at = time.monotonic() + (self._patience_seconds if patient else 0)
        while True:
            try:
                async with asyncio.timeout(_WAIT_SECONDS):
                    return await asyncio.get_running_loop().run_in_executor(threads, run)
            except TimeoutError:
                raise StoreError("The store does not answer. Check that it runs.") from None
            except StoreError:
                if time.monotonic() >= give_up_at:
                    raise
            await asyncio.sleep(0.1)
