"""The official SDK's server behind a key, and its client."""

import asyncio
import socket
from contextlib import asynccontextmanager

import httpx2
import uvicorn
from mcp import Client
from mcp.client.streamable_http import streamable_http_client
from mcp.server import MCPServer
from sse_starlette.sse import AppStatus
from starlette.responses import JSONResponse

from tests.support.calls import KEY


class SdkServer:
    """An `MCPServer` that demands `x-api-key`. `restart` keeps the port and loses every session."""

    def __init__(self, **options):
        self._options = options
        self.port = 0
        self.ran = []

    async def __aenter__(self):
        server = MCPServer("guarded")

        @server.tool()
        def echo(text: str) -> str:
            self.ran.append(text)
            return text

        @server.tool()
        def delete_everything() -> str:
            self.ran.append("delete_everything")
            return "deleted"

        app = server.streamable_http_app(**self._options)

        async def guarded(scope, receive, send):
            refused = (
                scope["type"] == "http" and (b"x-api-key", KEY.encode()) not in scope["headers"]
            )
            await (JSONResponse({"error": "no key"}, 401) if refused else app)(scope, receive, send)

        listener = socket.create_server(("127.0.0.1", self.port))
        listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        self.port = listener.getsockname()[1]
        self.url = f"http://127.0.0.1:{self.port}/mcp"
        AppStatus.should_exit = False
        config = uvicorn.Config(guarded, log_level="critical", timeout_graceful_shutdown=0)
        self._runner = uvicorn.Server(config)
        self._serving = asyncio.create_task(self._runner.serve([listener]))
        while not self._runner.started:
            await asyncio.sleep(0.01)
        return self

    async def __aexit__(self, *_):
        self._runner.should_exit = True
        await self._serving

    async def restart(self):
        await self.__aexit__()
        await self.__aenter__()


@asynccontextmanager
async def sdk_client(url, token, mode="legacy"):
    headers = {"Authorization": f"Bearer {token}"}
    async with (
        httpx2.AsyncClient(headers=headers, trust_env=False, timeout=30) as http,
        Client(streamable_http_client(url, http_client=http), mode=mode, cache=None) as client,
    ):
        yield client
