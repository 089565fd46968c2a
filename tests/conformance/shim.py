"""Adds the client token, for which the suite has no option, and changes nothing else."""

from contextlib import asynccontextmanager

import aiohttp
from aiohttp import web

FRAMING = {"connection", "content-length", "keep-alive", "transfer-encoding"}


def unframed(headers):
    return [(name, value) for name, value in headers.items() if name.lower() not in FRAMING]


@asynccontextmanager
async def adding_token(url, token):
    """Yields a URL that stands for `url`. `Host` and `Origin` reach the gateway as they came."""

    async def forward(request):
        headers = [*unframed(request.headers), ("Authorization", f"Bearer {token}")]
        body = await request.read() or None
        async with http.request(request.method, url, headers=headers, data=body) as reply:
            stream = web.StreamResponse(status=reply.status, headers=unframed(reply.headers))
            await stream.prepare(request)
            async for chunk in reply.content.iter_any():
                await stream.write(chunk)
        return stream

    runner = web.ServerRunner(web.Server(forward, handler_cancellation=True), shutdown_timeout=0.1)
    async with aiohttp.ClientSession(
        connector=aiohttp.TCPConnector(limit=0),
        skip_auto_headers=("Accept", "Accept-Encoding", "Content-Type"),
        auto_decompress=False,
    ) as http:
        await runner.setup()
        await web.TCPSite(runner, "127.0.0.1", 0).start()
        try:
            yield f"http://127.0.0.1:{runner.addresses[0][1]}/mcp"
        finally:
            await runner.cleanup()
