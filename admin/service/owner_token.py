"""The admin token of whoever owns the home."""

from pathlib import Path

from contract.secret import Secret
from contract.settings import Settings
from contract.tokens import ADMIN_PREFIX, new_token
from store.files import read_token, write_token


def owner_token_file(settings: Settings) -> Path:
    return settings.home / "admin-token"


def owner_token(settings: Settings) -> Secret:
    """Made on first use."""
    if settings.admin_token:
        return settings.admin_token
    path = owner_token_file(settings)
    if not path.exists():
        write_token(path, new_token(ADMIN_PREFIX), keep_existing=True)
    return read_token(path)
