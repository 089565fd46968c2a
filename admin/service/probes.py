"""Testing a server: speak MCP to its upstream, and say which step failed."""

import asyncio
import time
from collections.abc import Callable, Sequence

from admin.service.context import Context
from contract.api import Model
from contract.errors import HushgateError, InvalidError
from contract.records import Server
from contract.server_rules import check_server
from contract.text import count_of
from gateway.probe import Listing, list_tools
from gateway.route import Route
from gateway.tool_watch import remember
from gateway.upstreams import Upstreams

_AT_ONCE = 32
_STEPS = {
    "upstream_lookup": "name lookup",
    "upstream_connect": "connect",
    "upstream_timeout": "connect",
    "upstream_proxy": "proxy",
    "upstream_tls": "TLS",
    "key_refused": "key refused",
    "upstream_redirect": "redirect",
    "not_mcp": "not an MCP endpoint",
    "invalid": "settings",
}


class TestResult(Model):
    name: str
    project: str | None
    ok: bool
    failed_step: str | None = None
    message: str
    tool_count: int | None = None
    tool_names: list[str] = []
    revision: str | None = None
    duration_ms: int


async def test(context: Context, upstreams: Upstreams, server: Server) -> TestResult:
    """A disabled server can be tested too. The tools found are remembered, as in any listing."""
    context.permit(server.project, write=True)
    began_at = time.monotonic()
    try:
        if server.transport == "stdio":
            raise InvalidError("transport", "A local server has no upstream to test.")
        listing = await list_tools(upstreams, Route(check_server(server, context.settings)))
    except HushgateError as error:
        step = _STEPS.get(error.code, "reply")
        found: dict[str, object] = {"ok": False, "failed_step": step, "message": str(error)}
    else:
        await asyncio.to_thread(_remember, context, server, listing)
        found = {
            "ok": True,
            "message": f"Found {count_of(len(listing.tools), 'tool')} (MCP {listing.revision}).",
            "tool_count": len(listing.tools),
            "tool_names": [name for name, _ in listing.tools],
            "revision": listing.revision,
        }
    duration_ms = round((time.monotonic() - began_at) * 1000)
    known = {"name": server.name, "project": server.project, "duration_ms": duration_ms}
    return TestResult.model_validate(known | found)


def _remember(context: Context, server: Server, listing: Listing) -> None:
    with context.store.write() as tx:
        remember(tx, server.key, listing.tools, listing.revision, is_last_page=True)


def test_many(
    context: Context,
    servers: Sequence[Server],
    on_result: Callable[[TestResult], None] = lambda result: None,
) -> list[TestResult]:
    """Test side by side with no gateway running. `on_result` hears of each as it ends."""

    async def run() -> list[TestResult]:
        upstreams, slots = Upstreams(context.settings), asyncio.Semaphore(_AT_ONCE)

        async def one(server: Server) -> TestResult:
            async with slots:
                result = await test(context, upstreams, server)
            on_result(result)
            return result

        try:
            return await asyncio.gather(*map(one, servers))
        finally:
            await upstreams.close()

    return asyncio.run(run())
