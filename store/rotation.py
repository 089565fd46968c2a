"""Moving every record to a new data key, in short transactions beside other readers and writers.

A row names its key, and a key stays until no row needs it. The store is therefore whole after
each step, wherever the process dies.
"""

import time
from dataclasses import dataclass, field

from contract.errors import DecryptionError
from store.store import Store
from store.transaction import Transaction

BATCH_RECORDS = 200
_NEXT_BATCH = (
    "SELECT kind, name, key_id, sealed FROM records WHERE (kind, name) > (?, ?) AND key_id <> ? "
    "ORDER BY kind, name LIMIT ?"
)


@dataclass
class Resealed:
    key_id: str = ""
    records: int = 0
    damaged: list[tuple[str, str]] = field(default_factory=list)  # kinds and names
    last: tuple[str, str] = ("", "")


@dataclass(frozen=True)
class KeyState:
    data_key_id: str
    records: int
    older_data_keys: int
    spare_keys: int


def key_state(tx: Transaction) -> KeyState:
    tables = ("records", "data_keys WHERE active = 0", "spare_keys")
    counts = (int(tx.sql(f"SELECT COUNT(*) FROM {table}")[0][0]) for table in tables)
    return KeyState(tx.keys.active(tx.sql)[0], *counts)


def reseal(store: Store) -> Resealed:
    """Seal every record under the active data key, then destroy the other keys."""
    done = Resealed()
    while True:
        with store.write() as tx:
            began_at = time.monotonic()
            key_id, _ = tx.keys.active(tx.sql)
            if key_id != done.key_id:  # the first batch, or another rotation has begun since
                done = Resealed(key_id)
            if not _reseal_batch(tx, done):
                tx.sql("DELETE FROM data_keys WHERE active = 0")
                break
        # SQLite's waiting writers only poll for the lock, so it must be free half of the time.
        time.sleep(time.monotonic() - began_at)
    store.database.erase_old_versions()
    return done


def _reseal_batch(tx: Transaction, done: Resealed) -> bool:
    batch = tx.sql(_NEXT_BATCH, *done.last, done.key_id, BATCH_RECORDS)
    for kind, name, key_id, sealed in batch:
        done.last = kind, name
        try:
            anew = tx.seal(kind, name, tx.unseal(kind, name, key_id, sealed))
        except DecryptionError:
            done.damaged.append((kind, name))
            continue
        statement = "UPDATE records SET key_id = ?, sealed = ? WHERE kind = ? AND name = ?"
        tx.sql(statement, *anew, kind, name)
        done.records += 1
    return bool(batch)
