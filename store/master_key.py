"""The key that wraps the data keys. It lives outside the store: in a file, or in the OS keyring."""

import codecs
import hmac
import secrets
from pathlib import Path

from contract.errors import KeyProblemError
from contract.settings import Settings
from store import os_keyring
from store.cipher import KEY_BYTES
from store.files import write_private

_MAX_FILE_BYTES = 4096


class MasterKey:
    """`content` is what its file holds; `key` is the AES key that follows from that."""

    def __init__(self, content: bytes, place: str) -> None:
        # An editor may have added a byte order mark or changed the line end.
        material = content.removeprefix(codecs.BOM_UTF8).strip()
        if len(content) < KEY_BYTES or len(material) < KEY_BYTES * 3 // 4:
            raise KeyProblemError(
                f"The key in {place} is {'too short' if material else 'empty'}. Put the original "
                f"back; a new one holds at least {KEY_BYTES} random bytes (`openssl rand -hex 32`)."
            )
        self.content = content
        self.key = hmac.digest(b"hushgate master key", material, "sha256")


def new_master_key() -> MasterKey:
    return MasterKey(f"{secrets.token_hex(KEY_BYTES)}\n".encode(), "memory")


def key_path(settings: Settings) -> Path:
    return settings.key_file or settings.home / "key"


def is_in_keyring(settings: Settings) -> bool:
    """The file wins, so a move that was cut short, or a copy that was put back, just works."""
    return (
        settings.key_file is None
        and not key_path(settings).exists()
        and os_keyring.note_path(settings.home).exists()
    )


def key_place(settings: Settings) -> str:
    return "the OS keyring" if is_in_keyring(settings) else str(key_path(settings))


def load_master_key(settings: Settings, *, store_is_new: bool = False) -> MasterKey:
    """A key is made only in the home and only for a new store, never over data."""
    if is_in_keyring(settings):
        return MasterKey(os_keyring.load(settings.home), "the OS keyring")
    path = key_path(settings)
    if store_is_new and settings.key_file is None and not path.exists():
        write_private(path, new_master_key().content, keep_existing=True)
    if store_is_new:
        return read_key_file(
            path, "Make it with `openssl rand -hex 32`, or unset HUSHGATE_KEY_FILE."
        )
    return read_key_file(
        path, "The store is sealed under it: put it back, or point HUSHGATE_KEY_FILE at it."
    )


def read_key_file(path: Path, fix_if_missing: str) -> MasterKey:
    try:
        with path.open("rb") as file:
            return MasterKey(file.read(_MAX_FILE_BYTES), str(path))
    except FileNotFoundError:
        raise KeyProblemError(f"The key file {path} is missing. {fix_if_missing}") from None
    except OSError as error:
        raise KeyProblemError(
            f"Cannot read the key file {path}: {error.strerror}. Check its owner and mode."
        ) from None


def save_master_key(settings: Settings, master: MasterKey) -> None:
    """Put another key in the place of the present one."""
    if is_in_keyring(settings):
        os_keyring.save(settings.home, master.content)
    else:
        # A link is followed: the key may be kept on an encrypted volume.
        write_private(key_path(settings).resolve(), master.content)


def move_to_keyring(settings: Settings) -> None:
    os_keyring.save(settings.home, load_master_key(settings).content)
    # A process that was killed while it wrote the key has left a scratch copy.
    for path in (*settings.home.glob(".key.*"), key_path(settings)):
        path.unlink(missing_ok=True)


def move_to_file(settings: Settings) -> None:
    write_private(key_path(settings), load_master_key(settings).content, keep_existing=True)
    os_keyring.forget(settings.home)
