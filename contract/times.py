"""Timestamps: UTC text with milliseconds, of one length, so that text order is time order."""

import re
import time
from datetime import UTC, datetime, timedelta

from contract.errors import InvalidError

_DURATION = re.compile(r"(\d{1,6})([smhdw])", re.ASCII | re.IGNORECASE)
_UNIT_SECONDS = {"s": 1, "m": 60, "h": 3600, "d": 86_400, "w": 604_800}


def timestamp(moment: datetime) -> str:
    return moment.astimezone(UTC).isoformat(timespec="milliseconds").replace("+00:00", "Z")


def from_epoch(seconds: float) -> str:
    return timestamp(datetime.fromtimestamp(seconds, UTC))


def now() -> str:
    return from_epoch(time.time())


def after(previous: str) -> str:
    """Now, or just past `previous` when the clock stands still or went back."""
    return max(now(), timestamp(datetime.fromisoformat(previous) + timedelta(milliseconds=1)))


def parse_moment(text: str, field: str, *, ahead: bool = False) -> str:
    """An ISO 8601 time (local, unless it has a zone), or a duration before or `ahead` of now."""
    try:
        if duration := _DURATION.fullmatch(text.strip()):
            seconds = int(duration[1]) * _UNIT_SECONDS[duration[2].lower()]
            return from_epoch(time.time() + (seconds if ahead else -seconds))
        return timestamp(datetime.fromisoformat(text.strip()))
    except (ValueError, OverflowError, OSError):
        raise InvalidError(
            field, "Give a duration such as 30m, 12h or 7d, or a time such as 2030-01-31T12:00Z."
        ) from None
