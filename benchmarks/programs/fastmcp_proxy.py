"""FastMCP's proxy, run in its own environment. Usage: fastmcp_proxy.py PORT URL KEY

It shares one upstream session. FastMCP's default opens one for each call, and costs more.
"""

import asyncio
import sys

from fastmcp import Client
from fastmcp.client.transports import StreamableHttpTransport
from fastmcp.server import create_proxy


async def main(port, url, key):
    async with Client(StreamableHttpTransport(url, headers={"x-api-key": key})) as client:
        await create_proxy(client).run_http_async(
            host="127.0.0.1", port=int(port), json_response=True, show_banner=False
        )


asyncio.run(main(*sys.argv[1:]))
