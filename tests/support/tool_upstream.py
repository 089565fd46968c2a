"""An upstream with tools that a test can change, and calls to it through the gateway."""

from aiohttp import web

from tests.support.hushgate import fetch
from tests.support.upstream import Upstream, result, text_result

REVISION = "2025-11-25"


class ToolUpstream(Upstream):
    """`tools` maps names to descriptions. A call with the key "wrong" is refused."""

    def __init__(self):
        super().__init__()
        self.tools = {"search": "Find a page.", "get_page": "Read it.", "delete_page": "Erase it."}
        self.handler = self._answer

    async def _answer(self, request, seen):
        if seen.headers.get("x-api-key") == "wrong":
            return web.Response(status=401)
        if "id" not in seen.json:
            return web.Response(status=202)
        if seen.json["method"] == "initialize":
            hello = {"protocolVersion": REVISION, "capabilities": {"tools": {}}}
            return web.json_response(result(seen, hello), headers={"Mcp-Session-Id": "upstream-1"})
        if seen.json["method"] == "tools/list":
            tools = [
                {"name": name, "description": text, "inputSchema": {"type": "object"}}
                for name, text in self.tools.items()
            ]
            return web.json_response(result(seen, {"tools": tools}))
        if seen.json["method"] == "tools/call":
            return web.json_response(text_result(seen, "ok"))
        error = {"code": -32601, "message": "Method not found"}
        return web.json_response({"jsonrpc": "2.0", "id": seen.json["id"], "error": error})


def call(served, token, server, method="tools/call", headers=None, **params):
    body = {"jsonrpc": "2.0", "id": 1, "method": method, "params": params}
    sent = {
        "Authorization": f"Bearer {token}",
        "Accept": "application/json, text/event-stream",
        "MCP-Protocol-Version": REVISION,
    }
    return fetch("POST", f"{served.url}/mcp/{server}", body, sent | (headers or {}))
