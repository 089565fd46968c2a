"""Telling the model that a server's session was opened anew."""

import json

RESET_NOTICE = (
    "Note from hushgate: the server lost this session, so a new one was opened. "
    "Any state that it kept from earlier calls has been reset."
)


def with_reset_notice(message: bytes) -> bytes | None:
    """A tool result with the notice as its last line; None for any other message."""
    try:
        parsed = json.loads(message)
        parsed["result"]["content"].append({"type": "text", "text": RESET_NOTICE})
    except (ValueError, LookupError, TypeError, AttributeError, RecursionError):
        return None
    return json.dumps(parsed, separators=(",", ":")).encode()
