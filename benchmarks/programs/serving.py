"""The start that the aiohttp programs share."""

import asyncio
import logging

from aiohttp import web


def _is_news(record):
    """wrk hangs up at the end of each round, and printing that would count as the relay's work."""
    return not (record.exc_info and isinstance(record.exc_info[1], ConnectionError))


async def serve_forever(server, port=0, ssl=None):
    logging.getLogger("aiohttp.server").addFilter(_is_news)
    runner = web.ServerRunner(server)
    await runner.setup()
    await web.TCPSite(runner, "127.0.0.1", port, ssl_context=ssl, backlog=4096).start()
    print(runner.addresses[0][1], flush=True)
    await asyncio.Future()
