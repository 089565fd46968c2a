"""Telling which texts in a config are keys.

This takes more for a key than redaction does: a wrong guess here only seals a harmless value,
while a miss leaves a key in the file.
"""

import re
from collections.abc import Iterable, Iterator, Sequence
from itertools import pairwise
from urllib.parse import unquote

from contract.credentials import is_credential, looks_random

_IDENTIFIER = re.compile(r"(?i)(^|[-_.])(ids?|uuid|host(name)?|user(name)?|region|version|model)$")
_PATH = re.compile(r"(~|\.{1,2}|[A-Za-z]:)?[/\\][^+=]*")
_SWITCH = re.compile(r"(?i)true|false|yes|no|on|off|none|null|oauth2?|bearer|basic|[01]")
_AMOUNT = re.compile(r"(?i)(^|[-_])(max|min|limit|timeout|ttl|size|count)|tokens$")
_URL = re.compile(r"[A-Za-z][\w+.:-]{0,30}://(?:([^/?#\s]*)@)?[^/?#\s]*([^?#\s]*)\??([^#\s]*)")
_ASSIGNMENT = re.compile(r"""(?<![\w.-])([\w.-]+)["']?\s*[=:]\s*["']?((?:\w+ )?[^\s"',;&]+)""")
_SCHEME = re.compile(r"(?i)(bearer|basic|token|api-?key) +")
_FLAG = re.compile(r"--?[A-Za-z][\w-]*")
_SETTING = re.compile(
    r"(?i)(host|port|user|name|database|region|ur[il]|endpoint|level|mode|units|env|dir|_id"
    r"|version|model|timeout|org|project|workspace|team)$"
)
_STEERING = re.compile(r"(?i)hushgate|python|ld_|dyld_|xdg_|ssl_|tmpdir$|user(name)?$|logname$")
_ESCAPE = re.compile(rb"\\[nrt]|\\u00[0-7][0-9a-fA-F]|%[0-9a-fA-F]{2}")
_LETTERS_AND_DIGITS = bytes(byte if bytes([byte]).isalnum() else 32 for byte in range(256))
_WORD = re.compile(r"[\w+/=.~$#%-]{12,}")


def secrets_in(name: str, value: str) -> list[str]:
    """The keys in a header's, variable's or option's value: all of it, or parts of it."""
    value = value.strip()
    if urls := list(_URL.finditer(value)):
        found = [secret for url in urls for secret in url_secrets(url[0])]
        return found + list(_assigned_secrets(_URL.sub(" ", value)))
    if scheme := _SCHEME.match(value):
        return [value[scheme.end() :]]
    if not value or _is_option(name, value):
        return []
    if _is_key_name(name):
        is_file = _PATH.fullmatch(value) and not looks_random(value) and re.search(r"\.\w", value)
        return [] if is_file else [value]
    if assigned := list(_assigned_secrets(value)):
        return assigned
    if _IDENTIFIER.search(name) or _PATH.fullmatch(value):
        return []
    return [value] if is_credential(name, value) else []


def header_secrets(name: str, value: str) -> list[str]:
    """A header has few uses but to carry a key, so here a word with digits in it counts too."""
    if found := secrets_in(name, value):
        return found
    plain = _IDENTIFIER.search(name) or name.lower() in ("user-agent", "accept", "content-type")
    is_code = _WORD.fullmatch(value) and re.search(r"\d[A-Za-z]|[A-Za-z]\d", value)
    return [value] if is_code and not plain else []


def url_secrets(url: str) -> list[str]:
    match = _URL.match(url)
    if match is None:
        return []
    user_info, path, query = match.groups("")
    user, _, password = user_info.partition(":")
    found = [password] if password else [user] * (len(user) >= 16)
    segments = path.split("/")
    for before, segment in pairwise(segments):
        if is_credential(unquote(before), unquote(segment)):
            found.append(segment)
    for name, _, value in (pair.partition("=") for pair in query.split("&")):
        if header_secrets(unquote(name), unquote(value)) or (not value and looks_random(name)):
            found.append(value or name)
    return found


def argument_secrets(argv: Sequence[str]) -> list[str]:
    found = []
    for before, argument in pairwise(argv):
        if _FLAG.fullmatch(argument):
            continue
        if _FLAG.fullmatch(before):
            found += secrets_in(before.lstrip("-"), argument)
        elif re.fullmatch(r"@?[\w.-]+/[\w./-]+([@:].*)?", argument) is None:  # a package or image
            found += secrets_in("", argument)
    return found + [secret for command in argv for secret in _secrets_in_line(command)]


def _secrets_in_line(line: str) -> list[str]:
    """`sh -c` takes a whole command line as one argument."""
    words = line.split()
    return argument_secrets([word.strip("'\"") for word in words]) if len(words) > 1 else []


def _assigned_secrets(text: str) -> Iterator[str]:
    """`--token=…`, `Password=…;` and `{"Authorization": "Bearer …"}`."""
    for name, value in _ASSIGNMENT.findall(text):
        if _is_key_name(name) and not _is_option(name, value) and not _PATH.fullmatch(value):
            yield _SCHEME.sub("", value, count=1)


def _is_option(name: str, value: str) -> bool:
    return bool(_SWITCH.fullmatch(value) or (value.isdigit() and _AMOUNT.search(name)))


def _is_key_name(name: str) -> bool:
    return is_credential(name, "plain words")  # which only its name can make count


def is_plain_setting(name: str, value: str) -> bool:
    """Whether a variable is surely no key, and would not affect hushgate if it were set for it."""
    known = _SETTING.search(name) or _is_option(name, value)
    return bool(known) and not _STEERING.match(name) and not header_secrets(name, value)


def keys_in(data: bytes, keys: Iterable[str]) -> list[str]:
    """Those that occur in `data`, however it escapes them. Time is linear in both together."""
    words = set(_words(data))
    found = []
    for key in keys:
        own = _words(key.encode())
        # Short words can all be there by chance.
        if own and words.issuperset(own) and (max(map(len, own)) >= 12 or key.encode() in data):
            found.append(key)
    return found


def _words(data: bytes) -> list[bytes]:
    return _ESCAPE.sub(b" ", data).translate(_LETTERS_AND_DIGITS).split()
