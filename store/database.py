"""The seam between the store and an SQL engine. Statements are written once, with `?`."""

import threading
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from typing import Any, ClassVar

from contract.errors import StoreError
from contract.settings import Settings

Sql = Callable[..., Sequence[Any]]
"""Runs one statement with its parameters and returns its rows."""


class Database(ABC):
    """One connection a thread. Write transactions run one at a time, across all processes."""

    column_types: ClassVar[dict[str, str]]
    begin_read: ClassVar[tuple[str, ...]]
    begin_write: ClassVar[tuple[str, ...]]
    driver_error: ClassVar[type[Exception]]
    description: str

    def __init__(self) -> None:
        self._local = threading.local()
        self._connections: list[Any] = []

    @abstractmethod
    def connect(self) -> Any:
        """A DB-API connection in autocommit mode."""

    @abstractmethod
    def execute(self, connection: Any, statement: str, parameters: Sequence[object]) -> list[Any]:
        """Run one statement and return its rows."""

    @abstractmethod
    def explain(self, error: Exception) -> str:
        """The cause and the fix, with no password in them."""

    @contextmanager
    def transaction(self, *, write: bool) -> Iterator[Sql]:
        try:
            connection = self._begin(self.begin_write if write else self.begin_read)
            try:
                yield lambda statement, *values: self.execute(connection, statement, values)
            except BaseException:
                connection.rollback()
                raise
            connection.commit()
        except self.driver_error as error:
            self._disconnect()
            raise StoreError(self.explain(error)) from None

    def _begin(self, statements: tuple[str, ...]) -> Any:
        connection = getattr(self._local, "connection", None)
        is_kept = connection is not None
        if connection is None:
            connection = self._local.connection = self.connect()
            self._connections.append(connection)
        try:
            for statement in statements:
                self.execute(connection, statement, ())
        except self.driver_error:
            if not (is_kept and getattr(connection, "closed", False)):
                raise
            # The server restarted while this connection was idle. Nothing has run yet.
            self._disconnect()
            return self._begin(statements)
        return connection

    def _disconnect(self) -> None:
        if connection := vars(self._local).pop("connection", None):
            with suppress(self.driver_error, ValueError):
                self._connections.remove(connection)
                connection.close()

    def close(self) -> None:
        """Call once no thread is in a transaction."""
        while self._connections:
            self._connections.pop().close()


def open_database(settings: Settings) -> Database:
    if settings.database_url is None:
        from store.sqlite import Sqlite

        return Sqlite(settings.home / "hushgate.db")
    if not settings.database_url.reveal().startswith(("postgresql://", "postgres://")):
        raise StoreError(
            "HUSHGATE_DATABASE_URL must start with postgresql://. Unset it to use SQLite."
        )
    try:
        from store.postgres import Postgres
    except ImportError:
        raise StoreError(
            "PostgreSQL needs psycopg. Install hushgate again with the extra: '.[postgres]'."
        ) from None
    return Postgres(settings.database_url)
