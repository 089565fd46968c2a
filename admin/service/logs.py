"""Reading the request log."""

import re
from collections.abc import Iterator
from itertools import islice

import msgspec

from admin.service.context import Context
from contract.api import Model, Page, PageQuery
from contract.errors import InvalidError
from contract.log_line import LogLine
from contract.rules import check_name, check_project
from contract.text import printable
from contract.times import parse_moment
from gateway.log_reader import LogFilter, newest_first


class LogQuery(PageQuery):
    client: str | None = None
    status: str | None = None
    """A status such as 424, a class such as 4xx, or `failed` for every kind of failure."""
    tool: str | None = None
    """Part of a tool's name."""
    since: str | None = None
    """An ISO 8601 time, or a duration before now such as `15m`."""


class LogView(Model):
    """docs/operations.md describes the fields. Those that do not apply are null or empty."""

    time: str
    event: str
    client: str | None
    project: str | None
    server: str | None
    server_project: str | None
    http_method: str | None
    method: str | None
    tool: str | None
    status: int | None
    upstream_status: int | None
    outcome: str | None
    duration_ms: float | None
    request_bytes: int | None
    response_bytes: int | None
    injected_headers: list[str]
    dropped_headers: list[str]
    redactions: int
    message: str | None


def log_filter(query: LogQuery, own_project: str | None = None) -> LogFilter:
    wanted = LogFilter(tool_part=query.tool and printable(query.tool))
    if project := check_project(query.project) or own_project:
        wanted.equal["project"] = project
    for field, name in (("server", query.server), ("client", query.client)):
        if name:
            wanted.equal[field] = check_name(name, field)
    if query.since:
        wanted.since = parse_moment(query.since, "since")
    status = (query.status or "").lower()
    if re.fullmatch(r"[1-5][0-9][0-9]", status):
        wanted.equal["status"] = int(status)
    elif re.fullmatch(r"[1-5]xx", status):
        wanted.status_class = int(status[0])
    elif status == "failed":
        wanted.only_failures = True
    elif status:
        raise InvalidError("status", "Give a status such as 424, a class such as 4xx, or failed.")
    return wanted


def lines(context: Context, query: LogQuery) -> Iterator[tuple[LogLine, str]]:
    """The matching lines that the actor may see, newest first, each with its cursor."""
    context.permit(check_project(query.project) or context.actor.project)
    wanted = log_filter(query, context.actor.project)
    return newest_first(context.settings.log_file, wanted, query.cursor)


def page(context: Context, query: LogQuery) -> Page[LogView]:
    found = list(islice(lines(context, query), query.limit + 1))
    shown = found[: query.limit]
    return Page[LogView](
        items=[LogView(**msgspec.structs.asdict(line)) for line, _ in shown],
        next_cursor=shown[-1][1] if len(found) > len(shown) else None,
    )
