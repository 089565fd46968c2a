"""Reading the request log."""

import asyncio
import re
from collections.abc import AsyncIterator, Iterator
from contextlib import ExitStack, asynccontextmanager

import msgspec

from admin.service.context import Context
from contract.api import Model, Page, PageQuery
from contract.errors import InvalidError
from contract.log_line import LogLine, is_failure
from contract.rules import check_name, check_project
from contract.text import printable
from contract.times import parse_moment
from gateway.log.log_reader import Block, LogFilter, newest_first, open_log


class LogChoice(Model):
    """Which lines are wanted."""

    project: str | None = None
    server: str | None = None
    client: str | None = None
    status: str | None = None
    """A status such as 424, a class such as 4xx, or `failed` for every kind of failure."""
    tool: str | None = None
    """Part of a tool's name."""
    since: str | None = None
    """An ISO 8601 time, or a duration before now such as `15m`."""
    after: str | None = None
    """The `endCursor` of an earlier reply, to read only what was written since."""


class LogQuery(LogChoice, PageQuery):
    pass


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
    failed: bool
    """Whether the filter `status=failed` finds it."""


class LogPlace(Model):
    end_cursor: str | None
    """Pass as `after` to read only newer lines."""
    continues: bool
    """Whether this goes on from `after`; if not, it starts anew from the whole log."""


class LogPage(LogPlace, Page[LogView]):
    """Newest first."""


def log_filter(query: LogChoice, own_project: str | None = None) -> LogFilter:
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


def _permitted_filter(context: Context, query: LogChoice) -> LogFilter:
    context.permit(check_project(query.project) or context.actor.project)
    return log_filter(query, context.actor.project)


@asynccontextmanager
async def reading(
    context: Context, query: LogChoice, before: str | None = None
) -> AsyncIterator[tuple[AsyncIterator[Block], LogPlace]]:
    """The part of the log that is asked for and that the actor may see, newest first."""
    wanted = _permitted_filter(context, query)
    with ExitStack() as stack:
        log = await asyncio.to_thread(stack.enter_context, open_log(context.settings.log_file))
        continues = query.after is not None and log.holds(query.after)
        blocks = log.after(query.after).before(before).between_calls(wanted)
        yield blocks, LogPlace(end_cursor=log.end, continues=continues)


def lines(context: Context, query: LogQuery) -> Iterator[tuple[LogLine, str]]:
    """The matching lines that the actor may see, newest first, each with its cursor."""
    return newest_first(context.settings.log_file, _permitted_filter(context, query), query.cursor)


async def read_page(context: Context, query: LogQuery) -> LogPage:
    found: list[tuple[LogView, str]] = []
    async with reading(context, query, query.cursor) as (blocks, place):
        async for block in blocks:
            found += ((view_of(line), cursor) for line, cursor in block.with_cursors())
            if len(found) > query.limit:
                break
    shown = found[: query.limit]
    return LogPage(
        items=[view for view, _ in shown],
        next_cursor=shown[-1][1] if len(found) > len(shown) else None,
        **dict(place),
    )


def view_of(line: LogLine) -> LogView:
    failed = line.event == "request" and is_failure(line.outcome, line.status)
    return LogView(failed=failed, **msgspec.structs.asdict(line))
