"""An aiohttp server whose errors never quote the request, and that can drain."""

import asyncio
import errno
import os
import socket
import ssl
import sys
from collections.abc import Callable
from pathlib import Path
from typing import Any

from aiohttp import web

from contract.errors import HushgateError, describe_crash
from contract.settings import Address

MAX_FIELD_BYTES = 32 * 1024
MAX_FIELDS = 128
_BACKLOG = 2048

Refuse = Callable[[int, str], web.Response]
"""Makes the answer to a request that never reached a handler, from its status and cause."""


class _Connection(web.RequestHandler):
    listener: "Listener"

    def finish_response(
        self, request: web.BaseRequest, resp: web.StreamResponse, start_time: float | None
    ) -> Any:
        if self.listener.is_draining:
            resp.force_close()  # said in the reply, so that no request races the close
        return super().finish_response(request, resp, start_time)

    def handle_error(
        self,
        request: web.BaseRequest,
        status: int = 500,
        exc: BaseException | None = None,
        message: str | None = None,
    ) -> web.StreamResponse:
        """aiohttp's own answer and log line quote a bad header line, value included."""
        if request.writer.output_size > 0 or self.transport is None:
            raise ConnectionError("the reply had begun, or the client has left")
        cause = (
            f"The request is not valid HTTP, or has over {MAX_FIELDS} headers or one of over "
            f"{MAX_FIELD_BYTES} bytes."
            if status == 400
            else f"A fault in the gateway: {describe_crash(exc) if exc else 'a time-out'}"
        )
        response = self.listener.refuse(status, cause)
        response.force_close()
        return response


class Listener(web.Server):
    def __init__(self, handler: Any, refuse: Refuse, request_factory: Any = None) -> None:
        super().__init__(handler, request_factory=request_factory, handler_cancellation=True)
        self.refuse = refuse
        self.is_draining = False
        self._servers: list[asyncio.Server] = []

    def __call__(self) -> web.RequestHandler:
        connection = _Connection(
            self,
            loop=self._loop,
            access_log=None,  # type: ignore[arg-type]
            auto_decompress=False,
            max_line_size=MAX_FIELD_BYTES,
            max_field_size=MAX_FIELD_BYTES,
            max_headers=MAX_FIELDS,
        )
        connection.listener = self
        return connection

    async def listen(self, address: Address, tls: ssl.SSLContext | None, setting: str) -> Address:
        """Return the address as bound, with its real port."""
        try:
            server = await self._loop.create_server(
                self, address.host, address.port, ssl=tls, backlog=_BACKLOG
            )
        except OSError as error:
            cause = (
                "the port is in use. Another hushgate may be running (`hushgate status`)"
                if error.errno == errno.EADDRINUSE
                else os.strerror(error.errno)
                if error.errno and error.errno > 0
                else "no such host"
            )
            raise HushgateError(
                f"Cannot listen on {address}: {cause}. Set {setting} to another address."
            ) from None
        self._servers.append(server)
        return Address(f"{str(address).rpartition(':')[0]}:{server.sockets[0].getsockname()[1]}")

    async def listen_on_socket(self, path: Path) -> None:
        """Open to every user, like the loopback port: the token is the guard."""
        if sys.platform == "win32":
            raise HushgateError("HUSHGATE_SOCKET needs Unix sockets, which Windows lacks here.")
        try:
            with socket.socket(socket.AF_UNIX) as other:
                if other.connect_ex(str(path)) == 0:  # binding would silently take it over
                    raise OSError(errno.EADDRINUSE, os.strerror(errno.EADDRINUSE))
            server = await self._loop.create_unix_server(self, str(path), backlog=_BACKLOG)
            path.chmod(0o666)
        except OSError as error:
            cause = os.strerror(error.errno) if error.errno else "the path is too long"
            raise HushgateError(f"Cannot listen on {path} (HUSHGATE_SOCKET): {cause}.") from None
        self._servers.append(server)

    def is_accepting(self) -> bool:
        try:
            return all(
                server.is_serving() and all(map(_is_listening, server.sockets))
                for server in self._servers
            )
        except OSError:
            return False

    def stop_accepting(self) -> None:
        for server in self._servers:
            server.close()
        self.is_draining = True

    async def drain(self, seconds: float) -> None:
        """Close idle connections, and give the others `seconds` to finish."""
        deadline = self._loop.time() + seconds
        while self.connections and self._loop.time() < deadline:
            await asyncio.sleep(0.05)  # first, so that a request on its way is still answered
            for connection in self.connections:
                if connection._waiter:  # waiting for a request
                    connection.force_close()
        for connection in self.connections:
            if connection.transport:
                connection.transport.abort()
        await asyncio.sleep(0.02)  # the cancelled handlers log their lines


def _is_listening(sock: Any) -> bool:
    if sys.platform == "darwin":  # it cannot be asked for SO_ACCEPTCONN
        return bool(sock.fileno() >= 0)
    return bool(sock.getsockopt(socket.SOL_SOCKET, socket.SO_ACCEPTCONN))
