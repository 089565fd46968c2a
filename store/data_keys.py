"""The keys that seal records. They live in the store, wrapped, so every replica finds them.

While the master key is being replaced, `spare_keys` holds the old one wrapped under the new one.
Either then opens the store, so replicas can be given the new file one by one.
"""

import os
import secrets
from contextlib import suppress

from contract.errors import DecryptionError, KeyProblemError
from contract.settings import Settings
from store.cipher import KEY_BYTES, Cipher
from store.database import Database, Sql
from store.master_key import MasterKey, is_in_keyring, key_place, load_master_key


class DataKeys:
    def __init__(self, settings: Settings, database: Database) -> None:
        self._settings = settings
        self._database = database
        self._ciphers: dict[str, Cipher] = {}
        with database.transaction(write=False) as sql:
            is_new = _is_new(sql)
        self._master = load_master_key(settings, store_is_new=is_new)
        if is_new:
            with database.transaction(write=True) as sql:
                if _is_new(sql):
                    _insert_key(sql, self._master.key)
        self.check()

    def active(self, sql: Sql) -> tuple[str, Cipher]:
        key_id, _ = _active_row(sql)
        return key_id, self.cipher(sql, key_id)

    def cipher(self, sql: Sql, key_id: str) -> Cipher:
        if (cipher := self._ciphers.get(key_id)) is None:
            rows = sql("SELECT wrapped FROM data_keys WHERE id = ?", key_id)
            if not rows:
                raise DecryptionError("It was sealed under a key that this store does not have.")
            cipher = Cipher(_unwrap(self._wrapping_key(sql), key_id, rows[0][0]))
            self._ciphers[key_id] = cipher
        return cipher

    def check(self) -> None:
        """Raise unless the key, as it is now, opens the store."""
        # A keyring is asked only when it must be: one that has locked since would prompt.
        master = self._master if is_in_keyring(self._settings) else None
        for _ in range(2):  # a replacement may come between reading the key and the store
            master = master or load_master_key(self._settings)
            with self._database.transaction(write=False) as sql:
                if _wrapping_key(sql, master):
                    self._master = master
                    return
            master = None
        raise self._wrong_key()

    def _wrapping_key(self, sql: Sql) -> bytes:
        """The key in memory goes on working without its file, until it has been replaced."""
        if key := _wrapping_key(sql, self._master):
            return key
        master = load_master_key(self._settings)
        if key := _wrapping_key(sql, master):
            self._master = master
            return key
        raise self._wrong_key()

    def _wrong_key(self) -> KeyProblemError:
        return KeyProblemError(
            f"The key in {key_place(self._settings)} is the wrong key for this store. Put the "
            "right key file there, or point HUSHGATE_KEY_FILE at it. Nothing was changed."
        )

    def add(self, sql: Sql) -> None:
        """Make a data key, and let it seal every write from now on."""
        _insert_key(sql, self._wrapping_key(sql))

    def accept(self, sql: Sql, spare: MasterKey) -> None:
        """Let another master key open the store too."""
        if _wrapping_key(sql, spare) is None:
            wrapped = Cipher(spare.key).seal(self._wrapping_key(sql), "master-key")
            sql("INSERT INTO spare_keys VALUES (?)", wrapped)

    def keep_only(self, sql: Sql, master: MasterKey) -> None:
        """Wrap the data keys under `master`, so that no other key opens the store."""
        old = _wrapping_key(sql, master)
        if old is None:
            raise self._wrong_key()
        for key_id, wrapped in sql("SELECT id, wrapped FROM data_keys"):
            with suppress(DecryptionError):  # a damaged one opens nothing either way
                anew = _wrap(master.key, key_id, _unwrap(old, key_id, wrapped))
                sql("UPDATE data_keys SET wrapped = ? WHERE id = ?", anew, key_id)
        sql("DELETE FROM spare_keys")
        self._master = master


def is_spare(sql: Sql, master: MasterKey) -> bool:
    return _wrapping_key(sql, master) not in (None, master.key)


def _wrapping_key(sql: Sql, master: MasterKey) -> bytes | None:
    """What the data keys are wrapped under, if `master` is that key or a spare for it."""
    active = _active_row(sql)
    with suppress(DecryptionError):
        _unwrap(master.key, *active)
        return master.key
    for (wrapped,) in sql("SELECT wrapped FROM spare_keys"):
        with suppress(DecryptionError):
            key = Cipher(master.key).open(wrapped, "master-key")
            _unwrap(key, *active)
            return key
    return None


def _is_new(sql: Sql) -> bool:
    return not sql("SELECT 1 FROM data_keys") and not sql("SELECT 1 FROM records LIMIT 1")


def _active_row(sql: Sql) -> tuple[str, bytes]:
    rows = sql("SELECT id, wrapped FROM data_keys WHERE active = 1")
    if not rows:
        raise KeyProblemError("The store has lost its data key. Restore a backup.")
    return rows[0][0], rows[0][1]


def _insert_key(sql: Sql, wrapping_key: bytes) -> None:
    key_id = secrets.token_hex(8)
    wrapped = _wrap(wrapping_key, key_id, os.urandom(KEY_BYTES))
    sql("UPDATE data_keys SET active = 0")
    sql("INSERT INTO data_keys VALUES (?, ?, 1)", key_id, wrapped)


def _wrap(wrapping_key: bytes, key_id: str, data_key: bytes) -> bytes:
    return Cipher(wrapping_key).seal(data_key, "data-key", key_id)


def _unwrap(wrapping_key: bytes, key_id: str, wrapped: bytes) -> bytes:
    return Cipher(wrapping_key).open(wrapped, "data-key", key_id)
