"""A link with an 80 ms round trip before a port on loopback. Usage: slow_link PORT LANES

It listens on LANES ports, each an origin of its own. On loopback `connect` returns at once, so the
TCP handshake's round trip is charged to a connection's first bytes. A close travels as slowly as
data, and so can cross a request. After SIGUSR1 the connections of that moment carry nothing.
"""

import asyncio
import signal
import sys
from contextlib import suppress

ROUND_TRIP_SECONDS = 0.08


class Link:
    def __init__(self, port):
        self._port = port
        self._cut_at = 0.0
        self._never = asyncio.Event()  # holds the cut connections, which would close if freed
        self._now = asyncio.get_running_loop().time

    def cut(self):
        self._cut_at = self._now()

    async def accept(self, reader, writer):
        opened_at = self._now()
        await asyncio.sleep(ROUND_TRIP_SECONDS)
        far_reader, far_writer = await asyncio.open_connection("127.0.0.1", self._port)
        await asyncio.gather(
            self._carry(reader, far_writer, opened_at), self._carry(far_reader, writer, opened_at)
        )

    async def _carry(self, reader, writer, opened_at):
        under_way = asyncio.Queue()

        async def take():
            with suppress(OSError):
                while data := await reader.read(2**16):
                    under_way.put_nowait((self._now(), data))
            under_way.put_nowait((self._now(), b""))

        async def deliver():
            data = True
            while data:
                sent_at, data = await under_way.get()
                await asyncio.sleep(sent_at + ROUND_TRIP_SECONDS / 2 - self._now())
                if opened_at < self._cut_at:
                    await self._never.wait()
                writer.write(data)
            writer.close()

        await asyncio.gather(take(), deliver())


async def main(port, lanes):
    link = Link(port)
    asyncio.get_running_loop().add_signal_handler(signal.SIGUSR1, link.cut)
    servers = [await asyncio.start_server(link.accept, "127.0.0.1", 0) for _ in range(lanes)]
    print(*(server.sockets[0].getsockname()[1] for server in servers), flush=True)
    await asyncio.Future()


if __name__ == "__main__":
    asyncio.run(main(*map(int, sys.argv[1:])))
