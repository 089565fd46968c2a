"""Reading secret values without showing them."""

import sys
from collections.abc import Sequence

import click

from contract.errors import InvalidError
from contract.secret import Secret

_MAX_STDIN_BYTES = 2**24


def read_secrets(labels: Sequence[str]) -> list[Secret]:
    """One value for each label: from a hidden prompt, or one line each from stdin."""
    if not labels:
        return []
    if sys.stdin.isatty():
        return [Secret(click.prompt(label, hide_input=True, err=True)) for label in labels]
    text = sys.stdin.buffer.read(_MAX_STDIN_BYTES).decode("utf-8-sig", "surrogateescape")
    lines = [line.removesuffix("\r") for line in text.strip("\r\n").split("\n")]
    if not text.strip() or len(lines) != len(labels):
        raise InvalidError(
            "stdin",
            f"Expected one line for each value, in this order: {'; '.join(labels)}. "
            f"Got {len(lines) if text.strip() else 'none'}. A value cannot hold a line break.",
        )
    return [Secret(line) for line in lines]


def split_given(text: str, separator: str) -> tuple[str, Secret | None]:
    """Split `NAME: VALUE` at the first separator. A bare `NAME` has no value yet."""
    name, found, value = text.partition(separator)
    return name.strip(" "), Secret(value) if found else None
