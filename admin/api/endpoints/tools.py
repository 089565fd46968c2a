"""A server's tools. Its lists, pin and rate limit are fields of the server itself."""

import asyncio

from admin.api.endpoint import Call, Endpoint
from admin.service import tools
from admin.service.tools import Approval, ToolChanges, ToolView
from contract.api import Items


async def _list(call: Call) -> Items[ToolView]:
    await call.gateway.tool_watch.settle()
    views = await asyncio.to_thread(tools.list_tools, call.context, call.project, call.name)
    return Items[ToolView](items=views)


def _approve(call: Call) -> Items[ToolView]:
    tools.approve(call.context, call.project, call.name, call.body)
    return Items[ToolView](items=tools.list_tools(call.context, call.project, call.name))


def _changes(call: Call) -> Items[ToolChanges]:
    return Items[ToolChanges](items=tools.pending_changes(call.context))


_TOOLS = "/servers/{name}/tools"
ENDPOINTS = [
    Endpoint(
        "GET",
        _TOOLS,
        "List the tools seen so far; a test lists them anew.",
        _list,
        Items[ToolView],
        scoped=True,
    ),
    Endpoint(
        "POST",
        f"{_TOOLS}/approve",
        "Accept new or changed tools.",
        _approve,
        Items[ToolView],
        Approval,
        scoped=True,
    ),
    Endpoint(
        "GET",
        "/tool-changes",
        "List the servers with new or changed tools.",
        _changes,
        Items[ToolChanges],
    ),
]
