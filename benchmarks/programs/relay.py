"""The baseline: a bare aiohttp + uvloop relay that adds one header, and checks and logs nothing.

Usage: relay whole|stream URL KEY
"""

import sys

import aiohttp
import uvloop
from aiohttp import web
from yarl import URL

from benchmarks.programs.serving import serve_forever

PASSED = ("Accept", "Content-Type", "Mcp-Session-Id", "Mcp-Protocol-Version")


def passed(headers):
    return {name: headers[name] for name in PASSED if name in headers}


async def whole(request, reply):
    return web.Response(status=reply.status, headers=passed(reply.headers), body=await reply.read())


async def stream(request, reply):
    response = web.StreamResponse(status=reply.status, headers=passed(reply.headers))
    await response.prepare(request)
    async for chunk in reply.content.iter_any():
        await response.write(chunk)
    await response.write_eof()
    return response


async def main(mode, url, key):
    answer, url = {"whole": whole, "stream": stream}[mode], URL(url)
    session = aiohttp.ClientSession(
        connector=aiohttp.TCPConnector(limit=0),
        cookie_jar=aiohttp.DummyCookieJar(),
        timeout=aiohttp.ClientTimeout(total=None),
    )

    async def handle(request):
        headers, body = passed(request.headers), await request.content.read()
        headers["x-api-key"] = key
        async with session.request(request.method, url, headers=headers, data=body) as reply:
            return await answer(request, reply)

    await serve_forever(web.Server(handle, access_log=None, handler_cancellation=True))


if __name__ == "__main__":
    uvloop.run(main(*sys.argv[1:]))
