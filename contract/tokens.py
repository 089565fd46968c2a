"""hushgate's own tokens. The prefix lets people and secret scanners recognise one."""

import hashlib
import secrets

from contract.secret import Secret

CLIENT_PREFIX = "hushgate_client_"
ADMIN_PREFIX = "hushgate_admin_"


def new_token(prefix: str) -> Secret:
    return Secret(prefix + secrets.token_hex(32))


def token_hash(token: str) -> str:
    """A fast hash is enough: a token has 256 random bits, so there is nothing to guess."""
    return hashlib.sha256(token.encode(errors="surrogateescape")).hexdigest()


def bearer_hash(authorization: str) -> str | None:
    """The hash of the token in an `Authorization` header, or None if it has no bearer token."""
    scheme, _, token = authorization.partition(" ")
    return token_hash(token.strip()) if scheme.lower() == "bearer" else None
