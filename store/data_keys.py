"""The keys that seal records. They live in the store, wrapped, so every replica finds them."""

import os
import secrets

from contract.errors import DecryptionError, KeyProblemError
from contract.settings import Settings
from store.cipher import KEY_BYTES, Cipher
from store.database import Database, Sql
from store.master_key import key_path, load_master_key


class DataKeys:
    def __init__(self, settings: Settings, database: Database) -> None:
        self._settings = settings
        self._ciphers: dict[str, Cipher] = {}
        with database.transaction(write=False) as sql:
            is_new = not sql("SELECT 1 FROM data_keys") and not sql("SELECT 1 FROM records LIMIT 1")
        self._master = load_master_key(settings, store_is_new=is_new)
        with database.transaction(write=is_new) as sql:
            if is_new and not sql("SELECT 1 FROM data_keys"):
                self.add(sql)
            self.active(sql)

    def add(self, sql: Sql) -> str:
        """Make a data key, and let it seal every write from now on."""
        key_id = secrets.token_hex(8)
        wrapped = self._master.seal(os.urandom(KEY_BYTES), "data-key", key_id)
        sql("UPDATE data_keys SET active = 0")
        sql("INSERT INTO data_keys VALUES (?, ?, 1)", key_id, wrapped)
        return key_id

    def active(self, sql: Sql) -> tuple[str, Cipher]:
        key_id, wrapped = self._active_row(sql)
        if key_id not in self._ciphers:
            self._ciphers[key_id] = self._unwrap(self._master, key_id, wrapped)
        return key_id, self._ciphers[key_id]

    def cipher(self, sql: Sql, key_id: str) -> Cipher:
        if key_id not in self._ciphers:
            rows = sql("SELECT wrapped FROM data_keys WHERE id = ?", key_id)
            if not rows:
                raise DecryptionError("It was sealed under a key that this store does not have.")
            self._ciphers[key_id] = self._unwrap(self._master, key_id, rows[0][0])
        return self._ciphers[key_id]

    def check(self, sql: Sql) -> None:
        """Raise unless a start would succeed with the key as it is now."""
        self._unwrap(load_master_key(self._settings), *self._active_row(sql))

    def _active_row(self, sql: Sql) -> tuple[str, bytes]:
        rows = sql("SELECT id, wrapped FROM data_keys WHERE active = 1")
        if not rows:
            raise KeyProblemError("The store has lost its data key. Restore a backup.")
        return rows[0][0], rows[0][1]

    def _unwrap(self, master: Cipher, key_id: str, wrapped: bytes) -> Cipher:
        try:
            return Cipher(master.open(wrapped, "data-key", key_id))
        except DecryptionError:
            raise KeyProblemError(
                f"The key in {key_path(self._settings)} is the wrong key for this store. Put the "
                "original key file back, or point HUSHGATE_KEY_FILE at it. Nothing was changed."
            ) from None
