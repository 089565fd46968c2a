"""The rules for names, URLs and headers. `rules.json` holds them as data, with examples.

Each `check_*` returns the value as it is stored, or raises `InvalidError` without quoting it.
"""

import json
import re
from pathlib import Path
from typing import Any
from urllib.parse import quote, urlsplit

from contract.errors import InvalidError
from contract.secret import Secret

RULES: dict[str, Any] = json.loads(Path(__file__).with_name("rules.json").read_bytes())
DEFAULT_LIMITS: dict[str, int] = RULES["limits"]
RESERVED_HEADERS = frozenset(RULES["headerName"]["reserved"])
NAME_RULE = "1 to 32 of a-z, 0-9 and hyphens, with no hyphen at either end"

_NAME = re.compile(RULES["name"]["pattern"])
_HEADER_NAME = re.compile(RULES["headerName"]["pattern"])
_RESERVED_PREFIXES = tuple(RULES["headerName"]["reservedPrefixes"])
_HOST = re.compile(r"[a-z0-9_.-]+|[0-9a-f:.]+")
# Surrogates stand for bytes that were not UTF-8, which cannot be sent as they were given.
_CONTROL = re.compile(r"[\x00-\x1f\x7f-\x9f\ud800-\udfff]")
PRINTABLE_ASCII = "".join(map(chr, range(0x21, 0x7F)))


def check_name(text: str, field: str = "name") -> str:
    """A server, project, client or admin token name."""
    name = text.strip()
    # ASCII first: lower() turns the Kelvin sign into "k".
    if not (name.isascii() and _NAME.fullmatch(name.lower())):
        raise InvalidError(field, f"Use {NAME_RULE}.")
    return name.lower()


def check_project(text: str | None) -> str | None:
    """None is the personal scope."""
    return None if text is None else check_name(text, "project")


def check_url(url: Secret, field: str = "url") -> Secret:
    """Path and query stay byte for byte; only what HTTP cannot carry is encoded or cut off."""
    text = url.reveal().strip()
    if _CONTROL.search(text) or " " in text:
        raise InvalidError(field, "The URL holds a space or a control character. Encode it.")
    try:
        parts = urlsplit(text)
        port = parts.port
        host = _ascii_host(parts.hostname or "")
    except ValueError:
        raise InvalidError(field, "The URL's host or port is not valid.") from None
    if "@" in parts.netloc:
        raise InvalidError(
            field, "The URL holds a user name or password. Use an Authorization header instead."
        )
    if parts.scheme not in ("http", "https") or not _HOST.fullmatch(host) or port == 0:
        raise InvalidError(field, "Give a whole URL, such as https://mcp.example.com/mcp.")
    if parts.scheme == "http" and host not in RULES["url"]["plainHttpHosts"]:
        raise InvalidError(
            field, "Plain http would expose the keys. Use https, or localhost, 127.0.0.1 or [::1]."
        )
    origin = f"{parts.scheme}://[{host}]" if ":" in host else f"{parts.scheme}://{host}"
    if port not in (None, 443 if parts.scheme == "https" else 80):
        origin += f":{port}"
    target = text[len(f"{parts.scheme}://{parts.netloc}") :].partition("#")[0]
    stored = origin + quote(target, safe=PRINTABLE_ASCII)
    if len(stored) > DEFAULT_LIMITS["maxUrlBytes"]:
        raise InvalidError(field, f"The URL is over {DEFAULT_LIMITS['maxUrlBytes']} bytes.")
    return Secret(stored)


def _ascii_host(host: str) -> str:
    if host.isascii():
        return host.encode("idna").decode()  # refuses empty and overlong labels
    # The standard codec is IDNA 2003, which maps some names (faß.de) to another owner's host.
    import idna

    return idna.encode(host, uts46=True).decode()


def url_host(url: Secret) -> str:
    """Scheme, host and port of a checked URL: the only part that is ever shown."""
    parts = urlsplit(url.reveal())
    return f"{parts.scheme}://{parts.netloc}"


def check_header_name(name: str, field: str = "header") -> str:
    if not _HEADER_NAME.fullmatch(name):
        raise InvalidError(field, "A header name is 1 to 64 of A-Z, a-z, 0-9, _ and -.")
    lower = name.lower()
    if lower in RESERVED_HEADERS or lower.startswith(_RESERVED_PREFIXES):
        raise InvalidError(field, f"{name} is reserved: the transport sets it. Leave it out.")
    return name


def check_header_value(value: Secret, max_bytes: int, field: str = "value") -> Secret:
    text = value.reveal().strip()
    if not text:
        raise InvalidError(field, "The value is empty.")
    if _CONTROL.search(text):
        raise InvalidError(
            field,
            "The value holds a line break, another control character or bytes that are not "
            "UTF-8. Give it as one line of text.",
        )
    if len(text.encode()) > max_bytes:
        raise InvalidError(
            field, f"The value is over {max_bytes} bytes (HUSHGATE_MAX_HEADER_VALUE_BYTES)."
        )
    return Secret(text)
