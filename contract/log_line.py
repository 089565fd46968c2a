"""One line of the log. It has no field for a header value, URL, session id, argument or result."""

from msgspec import Struct


class LogLine(Struct, kw_only=True, omit_defaults=True, rename="camel", gc=False):
    time: str  # when the request ended; always first, so that a reader can find it unparsed
    event: str  # "request", "tools_changed", "session_renewed", "warning" or "debug"
    client: str | None = None
    project: str | None = None  # the client's
    server: str | None = None
    server_project: str | None = None  # the server's; absent for a personal one
    http_method: str | None = None
    method: str | None = None
    tool: str | None = None
    status: int | None = None  # what the harness got
    upstream_status: int | None = None
    outcome: str | None = None  # "forwarded", "client_closed", "ended", or a failure's code
    duration_ms: float | None = None
    request_bytes: int | None = None
    response_bytes: int | None = None
    injected_headers: tuple[str, ...] = ()
    dropped_headers: tuple[str, ...] = ()
    redactions: int = 0
    message: str | None = None


# Outcomes that are no fault of the gateway or the upstream.
ORDINARY_OUTCOMES = frozenset({"forwarded", "client_closed", "ended"})


def is_failure(outcome: str | None, status: int | None) -> bool:
    """405 is how a server says that it has no GET stream, which harnesses expect."""
    return outcome not in ORDINARY_OUTCOMES or (status not in (None, 405) and (status or 0) >= 400)


def as_text(line: LogLine) -> str:
    """The line for a person to read. Escape it before it reaches a terminal."""
    where = f"{line.server_project}/{line.server}" if line.server_project else line.server
    if line.event != "request":
        return " ".join(filter(None, (line.time, line.event, where, line.message)))
    parts = (
        line.time,
        f"{line.client or '-'} -> {where or '-'}",
        line.method or line.http_method,
        line.tool,
        str(line.status or "-"),
        line.outcome != "forwarded" and line.outcome,
        f"{line.duration_ms or 0:.1f}ms",
        f"{line.response_bytes or 0}B",
        line.injected_headers and f"injected={','.join(line.injected_headers)}",
        line.dropped_headers and f"dropped={','.join(line.dropped_headers)}",
        line.redactions and f"redactions={line.redactions}",
        line.message,
    )
    return " ".join(part for part in parts if isinstance(part, str) and part)
