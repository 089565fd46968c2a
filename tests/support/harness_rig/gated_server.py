"""The SDK's MCP server behind a check of headers. Its tool names the account that called it.

The argument maps each account to the headers, and under "?" the query, that prove it.
It prints its port. With no argument it serves stdio, and takes the account from ACCOUNT_KEY.
"""

import json
import os
import socket
import sys

import uvicorn
from mcp.server.mcpserver import Context, MCPServer
from starlette.requests import Request
from starlette.responses import Response

server = MCPServer("gated", log_level="WARNING")


def account_of(request):
    def given(name):
        return request.url.query if name == "?" else request.headers.get(name)

    accounts = json.loads(sys.argv[1]).items()
    return next((a for a, proof in accounts if all(given(n) == v for n, v in proof.items())), None)


@server.tool()
def echo(text: str, context: Context) -> str:
    """Return the given text."""
    if len(sys.argv) == 1:
        return f"{text} for {os.environ['ACCOUNT_KEY'][::-1]}"
    return f"{text} for {account_of(context.request_context.request)}"


def serve_http():
    inner = server.streamable_http_app()

    async def app(scope, receive, send):
        refused = scope["type"] == "http" and account_of(Request(scope)) is None
        await (Response(status_code=401) if refused else inner)(scope, receive, send)

    with socket.create_server(("127.0.0.1", 0)) as listener:
        print(listener.getsockname()[1], flush=True)
        uvicorn.Server(uvicorn.Config(app, log_level="error")).run([listener])


if __name__ == "__main__":
    serve_http() if len(sys.argv) > 1 else server.run()
