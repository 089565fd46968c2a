"""The store's format, as the steps that lead to it. A released step never changes."""

from contract.errors import StoreError
from store.database import Database, Sql

MIGRATIONS: tuple[tuple[str, ...], ...] = (
    (
        """CREATE TABLE data_keys (
            id {name} PRIMARY KEY, wrapped {bytes} NOT NULL, active INTEGER NOT NULL)""",
        "CREATE TABLE spare_keys (wrapped {bytes} NOT NULL)",
        """CREATE TABLE records (
            kind {name} NOT NULL, name {name} NOT NULL, label TEXT NOT NULL,
            key_id {name} NOT NULL, sealed {bytes} NOT NULL, touched_at {name} NOT NULL,
            PRIMARY KEY (kind, name))""",
        """CREATE TABLE changes (
            revision BIGINT PRIMARY KEY, kind {name} NOT NULL, name {name} NOT NULL,
            stamp BIGINT NOT NULL)""",
        """CREATE TABLE audit (id {serial}, project {name}, server {name}, entry TEXT NOT NULL)""",
    ),
)


def migrate(database: Database) -> None:
    """Bring the store up to date in one transaction, which is safe beside other processes."""
    try:
        with database.transaction(write=False) as sql:
            found = stored_format(sql)
    except StoreError:
        found = 0  # a new store; if it is a broken one, the write below says so
    if found == len(MIGRATIONS):
        return
    with database.transaction(write=True) as sql:
        sql("CREATE TABLE IF NOT EXISTS formats (version INTEGER PRIMARY KEY)")
        found = stored_format(sql)
        refuse_newer(found, "store")
        for version, statements in enumerate(MIGRATIONS[found:], found + 1):
            for statement in statements:
                sql(statement.format_map(database.column_types))
            sql("INSERT INTO formats VALUES (?)", version)


def refuse_newer(found: int, what: str) -> None:
    if found > len(MIGRATIONS):
        raise StoreError(
            f"The {what} has format {found}, from a newer hushgate; this one reads up to "
            f"{len(MIGRATIONS)}. Upgrade hushgate. Nothing was changed."
        )


def stored_format(sql: Sql) -> int:
    return int(sql("SELECT COALESCE(MAX(version), 0) FROM formats")[0][0])
