"""One HTTP exchange on a pooled connection, with aiohttp's own writer and parser.

`ClientSession` is left out. All that it adds (redirects, cookies, default headers, URL
normalising, a silent second try) would have to be turned off, and it doubles the cost of a call.
"""

import asyncio
from typing import Any

from aiohttp import ClientOSError, ServerDisconnectedError, StreamReader
from aiohttp.connector import Connection
from aiohttp.http import StreamWriter
from aiohttp.streams import EMPTY_PAYLOAD
from multidict import CIMultiDict, CIMultiDictProxy

from gateway.redaction.redactor import Redactor

MAX_FIELD_BYTES = 64 * 1024
MAX_FIELDS = 128
NO_REDACTION = Redactor(())


class Reply:
    """An upstream's answer, whose body is still to be read. It must be closed."""

    __slots__ = ("_connection", "content", "headers", "is_decompressed", "redactor", "status")

    def __init__(
        self,
        status: int,
        headers: CIMultiDictProxy[str],
        content: StreamReader,
        connection: Connection | None = None,
        is_decompressed: bool = False,
    ) -> None:
        self.status = status
        self.headers = headers
        self.content = content
        self.is_decompressed = is_decompressed
        self.redactor = NO_REDACTION
        self._connection = connection

    @property
    def is_event_stream(self) -> bool:
        return self.headers.get("Content-Type", "")[:17].lower() == "text/event-stream"

    async def read_some(self) -> bytes:
        """The next bytes of the body; empty at its end. Raises if the body was cut off."""
        protocol = self._connection and self._connection.protocol
        if protocol is None or protocol.connected:
            chunk = await self.content.readany()
        else:  # aiohttp refuses to wait on a closed connection
            chunk = self.content.read_nowait()
            if not chunk and not self.content.is_eof():
                raise ServerDisconnectedError
        # A body with no stated length ends with its connection, and aiohttp takes even a reset
        # for that end.
        if protocol is not None and isinstance(error := protocol.exception(), ClientOSError):
            is_framed = "Content-Length" in self.headers or "Transfer-Encoding" in self.headers
            if not is_framed:
                raise error
        return chunk

    def close(self) -> None:
        """Free the connection. Closing it mid-reply is how MCP cancels a call."""
        if connection := self._connection:
            self._connection = None
            transport = connection.transport
            if self.content.at_eof() and transport and not transport.get_write_buffer_size():
                connection.release()
            else:
                _abandon(connection)

    def discard(self) -> None:
        """Close a reply whose body is of no interest, keeping the connection if it has all come."""
        if self.content.is_eof() and not self.content.exception():
            self.content.read_nowait()
        self.close()


def empty_reply(status: int) -> Reply:
    """For what the gateway answers in an upstream's place."""
    return Reply(status, CIMultiDictProxy(CIMultiDict()), EMPTY_PAYLOAD)


async def exchange(
    connection: Connection, request_line: str, headers: CIMultiDict[str], body: bytes
) -> Reply:
    protocol: Any = connection.protocol
    try:
        protocol.set_response_params(
            read_until_eof=True,
            max_line_size=MAX_FIELD_BYTES,
            max_field_size=MAX_FIELD_BYTES,
            max_headers=MAX_FIELDS,
        )
        writer = StreamWriter(protocol, asyncio.get_running_loop())
        await writer.write_headers(request_line, headers)
        # No waiting for the body to drain: an upstream may answer before it has read it all.
        await writer.write(body, drain=False)
        message, content = await protocol.read()
        while message.code < 200 and message.code != 101:
            message, content = await protocol.read()
    except BaseException:
        _abandon(connection)
        raise
    return Reply(message.code, message.headers, content, connection, bool(message.compression))


def _abandon(connection: Connection) -> None:
    """`close` alone would first try to send what is buffered, to a peer that may never read."""
    if connection.protocol:
        connection.protocol.abort()
    connection.close()
