"""AES-256-GCM under a fresh nonce, bound to what the ciphertext is for."""

import os

from cryptography.exceptions import InvalidTag
from cryptography.hazmat.primitives.ciphers.aead import AESGCM

from contract.errors import DecryptionError

KEY_BYTES = 32
_NONCE_BYTES = 12
_FORMAT = "hushgate-sealed-1"


class Cipher:
    def __init__(self, key: bytes) -> None:
        self._aes = AESGCM(key)

    def seal(self, plain: bytes, *purpose: str) -> bytes:
        nonce = os.urandom(_NONCE_BYTES)
        return nonce + self._aes.encrypt(nonce, plain, _associated(purpose))

    def open(self, sealed: bytes, *purpose: str) -> bytes:
        """Fails unless the key and the purpose are those of `seal`."""
        try:
            nonce, body = sealed[:_NONCE_BYTES], sealed[_NONCE_BYTES:]
            return self._aes.decrypt(nonce, body, _associated(purpose))
        except (InvalidTag, ValueError, TypeError):
            raise DecryptionError("It is damaged, or was sealed under another key.") from None


def _associated(purpose: tuple[str, ...]) -> bytes:
    return "\0".join((_FORMAT, *purpose)).encode()
