"""The key that wraps the data keys. It lives outside the store."""

import codecs
import hmac
import secrets
from pathlib import Path

from contract.errors import KeyProblemError
from contract.settings import Settings
from store.cipher import KEY_BYTES, Cipher
from store.files import write_private

_MAX_FILE_BYTES = 4096


def key_path(settings: Settings) -> Path:
    return settings.key_file or settings.home / "key"


def load_master_key(settings: Settings, *, store_is_new: bool = False) -> Cipher:
    """A key is made only in the home and only for a new store, never over data."""
    path = key_path(settings)
    try:
        if store_is_new and settings.key_file is None and not path.exists():
            write_private(path, f"{secrets.token_hex(KEY_BYTES)}\n".encode(), keep_existing=True)
        with path.open("rb") as file:
            content = file.read(_MAX_FILE_BYTES)
    except FileNotFoundError:
        fix = (
            "Make it with `openssl rand -hex 32`, or unset HUSHGATE_KEY_FILE."
            if store_is_new
            else "The store is sealed under it: put it back, or point HUSHGATE_KEY_FILE at it."
        )
        raise KeyProblemError(f"The key file {path} is missing. {fix}") from None
    except OSError as error:
        raise KeyProblemError(
            f"Cannot read the key file {path}: {error.strerror}. Check its owner and mode."
        ) from None
    # An editor may have added a byte order mark or changed the line end.
    material = content.removeprefix(codecs.BOM_UTF8).strip()
    if len(content) < KEY_BYTES or len(material) < KEY_BYTES * 3 // 4:
        raise KeyProblemError(
            f"The key file {path} is {'too short' if material else 'empty'}. Put the original "
            f"back; a new one holds at least {KEY_BYTES} random bytes (`openssl rand -hex 32`)."
        )
    return Cipher(hmac.digest(b"hushgate master key", material, "sha256"))
