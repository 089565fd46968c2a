"""The master key as an entry in the OS keyring. A note in the home says which entry it is."""

import os
import secrets
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING

import msgspec

from contract.errors import KeyProblemError
from store.files import write_private

if TYPE_CHECKING:
    from keyring.backend import KeyringBackend

SERVICE = "hushgate"
_BUS = "DBUS_SESSION_BUS_ADDRESS"


class _Note(msgspec.Struct):
    account: str  # random, so that each home has its own entry and can be moved
    bus: str | None = None  # harnesses start `hushgate stdio` with most variables removed


def note_path(home: Path) -> Path:
    return home / "key-in-keyring.json"


def load(home: Path) -> bytes:
    note = _read_note(home)
    with _keyring(note) as keyring:
        if text := keyring.get_password(SERVICE, note.account):
            return bytes.fromhex(text)
    raise KeyProblemError(
        f"The OS keyring has no entry {note.account!r} for {SERVICE!r}, and the store is sealed "
        f"under it. Put a copy of the key at {home / 'key'}, or restore a backup in a new home."
    )


def save(home: Path, content: bytes) -> None:
    """Returns only once the keyring has given the key back."""
    if note_path(home).exists():
        note = _read_note(home)
    else:
        note = _Note(f"master-key-{secrets.token_hex(8)}", os.environ.get(_BUS))
    with _keyring(note) as keyring:
        keyring.set_password(SERVICE, note.account, content.hex())
        if keyring.get_password(SERVICE, note.account) != content.hex():
            raise KeyProblemError("The OS keyring did not keep the key. Use a key file.")
    write_private(note_path(home), msgspec.json.encode(note))


def forget(home: Path) -> None:
    if note_path(home).exists():
        note = _read_note(home)
        with _keyring(note) as keyring:
            if keyring.get_password(SERVICE, note.account):
                keyring.delete_password(SERVICE, note.account)
        note_path(home).unlink()


def _read_note(home: Path) -> _Note:
    try:
        return msgspec.json.decode(note_path(home).read_bytes(), type=_Note)
    except (OSError, msgspec.DecodeError):
        raise KeyProblemError(
            f"Cannot read {note_path(home)}. It must hold "
            f'{{"account": "NAME"}}, with the name of the keyring\'s entry for {SERVICE!r}.'
        ) from None


@contextmanager
def _keyring(note: _Note) -> Iterator["KeyringBackend"]:
    import keyring.core  # slow, and most homes never need it

    if note.bus:
        os.environ.setdefault(_BUS, note.bus)
    try:
        # Backends that are not recommended include one that writes a plain file.
        keyring.core.init_backend(limit=keyring.core.recommended)
        if not keyring.core.recommended(backend := keyring.core.get_keyring()):
            raise KeyProblemError(
                "No OS keyring can be reached from here. It needs a login session: on Linux, "
                "one with D-Bus and GNOME Keyring or KWallet. Without one, use a key file."
            )
        yield backend
    except KeyProblemError:
        raise
    except Exception as error:  # each backend has errors of its own, whose text may hold the key
        raise KeyProblemError(
            f"The OS keyring failed: {type(error).__name__}. Unlock it, and try again."
        ) from None
