"""The forms in which common encoders write a text, as one regular expression over bytes.

Encoders leave ASCII letters and digits alone and disagree about everything else, so each other
character matches in any of its forms: as it is, escaped for JSON (also for JSON inside JSON, which
is how tools return it), percent-encoded once or twice, or as an HTML entity.
"""

import re

_BACKSLASHES = 8  # a backslash after three rounds of JSON encoding
_PIECES = re.compile(r"[A-Za-z0-9]+|\\+|.", re.DOTALL)
_ENTITIES = {"&": "amp", "<": "lt", ">": "gt", '"': "quot", "'": "apos"}

# Every byte that a form can hold, besides those of the text itself.
FORM_BYTES = b"\\%+&#;0123456789abcdefABCDEFuxX" + "".join(_ENTITIES.values()).encode()
FORM_STARTS = b"\\%+&"


def forms_pattern(text: str) -> bytes:
    return b"".join(map(_piece_pattern, _PIECES.findall(text)))


def longest_form(text: str) -> int:
    """No form of `text` has more bytes than this."""
    return sum(1 if _is_plain(char) else 2 * (_BACKSLASHES + 5) for char in text)


def anchor(text: str) -> bytes:
    """Bytes that every form holds, which a plain search finds far faster than the expression."""
    return max(re.findall(rb"[A-Za-z0-9]+", text.encode()), key=len, default=b"")[:64]


def _is_plain(piece: str) -> bool:
    return piece.isascii() and piece.isalnum()


def _piece_pattern(piece: str) -> bytes:
    if _is_plain(piece):
        return piece.encode()
    char, count = piece[0], len(piece)
    units = char.encode("utf-16-be").hex(" ", 2).split()
    entities = [f"#0{{0,2}}{ord(char)}", f"#x0{{0,2}}{ord(char):x}", _ENTITIES.get(char)]
    encoded = [
        "".join(f"%(?:25)?{byte:02x}" for byte in char.encode()),
        "".join(rf"\\{{1,{_BACKSLASHES}}}u{unit}" for unit in units),
        f"&(?:{'|'.join(filter(None, entities))});",
    ]
    if char == " ":
        encoded.append(r"\+")
    if char == "\\":  # the whole run at once, or the ways to divide it would multiply
        literal = rf"\\{{{count},{count * _BACKSLASHES}}}"
    elif char in "\"/'":
        literal = rf"\\{{0,{_BACKSLASHES - 1}}}{char}"
    else:
        literal = re.escape(char)
    return f"(?:(?i:{'|'.join(encoded)}){{{count}}}|{literal})".encode()
