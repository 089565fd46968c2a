"""Rotating the data key, replacing the master key, and moving it to and from the OS keyring."""

from pathlib import Path
from typing import Literal

from filelock import FileLock

from admin.service.context import Context
from contract.api import Model
from contract.errors import ConflictError, HushgateError
from store import master_key
from store.data_keys import is_spare
from store.files import write_private
from store.master_key import MasterKey, load_master_key, new_master_key
from store.rotation import Resealed, key_state, reseal
from store.transaction import Transaction


class KeyStatus(Model):
    kept_in: Literal["file", "keyring"]
    path: str | None
    data_key_id: str
    records: int
    rotation_unfinished: bool
    replacement: Literal["has-old-key", "has-new-key"] | None
    """While the master key is being replaced: which of the two this machine has."""


def status(context: Context) -> KeyStatus:
    settings = context.settings
    master, in_keyring = load_master_key(settings), master_key.is_in_keyring(settings)
    with context.store.read() as tx:
        state, has_new_key = key_state(tx), is_spare(tx.sql, master)
    return KeyStatus(
        kept_in="keyring" if in_keyring else "file",
        path=None if in_keyring else str(master_key.key_path(settings)),
        data_key_id=state.data_key_id,
        records=state.records,
        rotation_unfinished=state.older_data_keys > 0,
        replacement="has-new-key" if has_new_key else "has-old-key" if state.spare_keys else None,
    )


def rotate(context: Context) -> Resealed:
    with context.store.write() as tx:
        tx.keys.add(tx.sql)
        context.audit(tx, "key.rotate")
    return reseal(context.store)


def replace(context: Context) -> Resealed:
    """All three steps at once, for a key that only this home uses."""
    settings = context.settings
    if settings.database_url or settings.key_file:
        raise HushgateError(
            "With PostgreSQL or HUSHGATE_KEY_FILE, others may share this key, so replace it in "
            "steps. Start with `hushgate key replace --begin NEW_FILE`."
        )
    with _key_lock(context):
        new = new_master_key()
        with context.store.write() as tx:
            tx.keys.accept(tx.sql, new)
        master_key.save_master_key(settings, new)
        with context.store.write() as tx:
            _switch_to(context, tx, new)
    return reseal(context.store)


def begin_replacement(context: Context, path: Path) -> bool:
    """Let the key in `path` open the store too. Returns whether the file had to be made."""
    if is_made := not path.exists():
        write_private(path, new_master_key().content, keep_existing=True)
    new = master_key.read_key_file(path, "Name another.")
    if new.key == load_master_key(context.settings).key:
        raise ConflictError(f"{path} holds the key that is in use. Name a new file.")
    with context.store.write() as tx:
        tx.keys.accept(tx.sql, new)
        context.audit(tx, "key.replace.begin")
    return is_made


def finish_replacement(context: Context) -> Resealed:
    with _key_lock(context):
        master = load_master_key(context.settings)
        with context.store.write() as tx:
            state = key_state(tx)
            if is_spare(tx.sql, master):
                _switch_to(context, tx, master)
            elif state.spare_keys:
                raise ConflictError(
                    f"{master_key.key_place(context.settings)} still holds the old key. Put the "
                    "new key file there, and on every replica, first. Nothing was changed."
                )
            elif not state.older_data_keys:  # else an earlier finish was cut short
                raise _not_begun()
    return reseal(context.store)


def cancel_replacement(context: Context) -> None:
    with _key_lock(context):
        master = load_master_key(context.settings)
        with context.store.write() as tx:
            if not key_state(tx).spare_keys:
                raise _not_begun()
            if is_spare(tx.sql, master):
                raise ConflictError(
                    f"{master_key.key_place(context.settings)} holds the new key. Put the old "
                    "key file back there, and on every replica, first. Nothing was changed."
                )
            tx.keys.keep_only(tx.sql, master)
            context.audit(tx, "key.replace.cancel")
    context.store.database.erase_old_versions()


def move(context: Context, to: str) -> None:
    settings = context.settings
    if settings.key_file:
        raise HushgateError(
            "HUSHGATE_KEY_FILE is set, and hushgate never changes that file. Move it to "
            f"{settings.home / 'key'} and unset the variable first."
        )
    with _key_lock(context):
        (master_key.move_to_keyring if to == "keyring" else master_key.move_to_file)(settings)
    with context.store.write() as tx:
        context.audit(tx, "key.move", detail=to)


def _switch_to(context: Context, tx: Transaction, master: MasterKey) -> None:
    tx.keys.keep_only(tx.sql, master)
    # The old master key and any old copy of the store would still give the old data key.
    tx.keys.add(tx.sql)
    context.audit(tx, "key.replace")


def _key_lock(context: Context) -> FileLock:
    """Two commands that both change the home's key could leave one that opens nothing."""
    return FileLock(context.settings.home / "key.lock", mode=0o600)


def _not_begun() -> ConflictError:
    return ConflictError(
        "No replacement is under way. Start one with `hushgate key replace --begin NEW_FILE`."
    )
