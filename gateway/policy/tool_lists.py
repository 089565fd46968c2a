"""Taking tools out of a `tools/list` result while every other byte stays as it was sent."""

import codecs
import json
import re
from collections.abc import Callable

import msgspec
from msgspec import Raw

Chooser = Callable[[list[bytes], bool], list[bytes]]
"""Given the JSON of each tool and whether this is the last page, returns the tools to keep."""


class _Result(msgspec.Struct, rename="camel"):
    tools: Raw = Raw()
    next_cursor: Raw = Raw(b"null")


class _Response(msgspec.Struct):
    result: _Result | list[Raw] | str | float | bool | None = None


_decode_response = msgspec.json.Decoder(_Response).decode
_decode_array = msgspec.json.Decoder(list[Raw]).decode
_PUBLIC_CACHE = re.compile(rb'("cacheScope"\s*:\s*)"public"')
_JSON_START = re.compile(rb"(?:\xef\xbb\xbf)?\s*([\[{])")


def filter_message(message: bytes, choose: Chooser, *, is_private: bool) -> bytes:
    """Filter a response or batch, known by its `result.tools`; other messages pass unchanged.

    Raises ValueError for JSON that may hold a list and cannot be read.
    """
    start = _JSON_START.match(message)
    if not start or not (b'"tools"' in message or b"\\u00" in message):
        return message
    try:
        return _filter(message, start[1] == b"[", choose, is_private)
    except (msgspec.DecodeError, RecursionError):
        # Harnesses accept a byte order mark, stray bytes and half a surrogate pair (a text that
        # was cut inside an emoji). Mend those, or such a list would be refused.
        try:
            parsed = json.loads(message.removeprefix(codecs.BOM_UTF8).decode(errors="replace"))
            mended = json.dumps(parsed, ensure_ascii=False).encode(errors="replace")
            return _filter(mended, start[1] == b"[", choose, is_private)
        except RecursionError:
            raise ValueError("nested too deep") from None


def _filter(message: bytes, is_batch: bool, choose: Chooser, is_private: bool) -> bytes:
    if is_batch:
        items = [bytes(item) for item in _decode_array(message)]
        filtered = [_filter(i, False, choose, is_private) if i[:1] == b"{" else i for i in items]
        return message if filtered == items else b"[%s]" % b",".join(filtered)
    result = _decode_response(message).result
    if not isinstance(result, _Result) or bytes(memoryview(result.tools)[:1]) != b"[":
        return message
    listed = bytes(result.tools)
    tools = [bytes(tool) for tool in _decode_array(listed)]
    kept = choose(tools, bytes(result.next_cursor) == b"null")
    if len(kept) == len(tools) and not is_private:
        return message
    around = message.split(listed)
    if is_private:  # the list now depends on who asks, so no shared cache may keep it
        around = [_PUBLIC_CACHE.sub(rb'\1"private"', part) for part in around]
    return (listed if len(kept) == len(tools) else b"[%s]" % b",".join(kept)).join(around)
