"""What has happened and what is open: the log, sessions and the audit trail."""

import asyncio

from admin.api.endpoint import Call, Endpoint
from admin.service import audit, logs, sessions
from admin.service.logs import LogPage, LogQuery
from admin.service.sessions import SessionView
from contract.api import AuditView, Page, PageQuery
from gateway.sessions.registry import LiveSession


async def _logs(call: Call) -> LogPage:
    await call.gateway.log.settle()
    return await logs.read_page(call.context, call.query)


def _audit(call: Call) -> Page[AuditView]:
    return audit.audit_trail(call.context, call.query)


async def _sessions(call: Call) -> Page[SessionView]:
    streaming = call.gateway.open.session_ids()
    return await asyncio.to_thread(sessions.page, call.context, call.query, streaming)


async def _end_session(call: Call) -> None:
    record = await asyncio.to_thread(sessions.end, call.context, call.path["id"])
    await call.gateway.end_session(LiveSession(record))


ENDPOINTS = [
    Endpoint("GET", "/logs", "Read this process's log.", _logs, LogPage, query=LogQuery),
    Endpoint("GET", "/audit", "Read the audit trail.", _audit, Page[AuditView], query=PageQuery),
    Endpoint(
        "GET", "/sessions", "List MCP sessions.", _sessions, Page[SessionView], query=PageQuery
    ),
    Endpoint("DELETE", "/sessions/{id}", "End an MCP session.", _end_session),
]
