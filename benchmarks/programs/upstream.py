"""A cheap MCP server that demands a key, so that what stands before it is the bottleneck.

The query chooses its manner: `sse` answers with events, `delay=S` sends the result S seconds after
the reply's head, `session` opens sessions, and `tools=N` lists N tools of 2 kB each.
"""

import argparse
import asyncio
import functools
import os
import secrets
import ssl
import time

import msgspec
import uvloop
from aiohttp import web

from benchmarks.messages import KEY, PROTOCOL, SESSION, filler
from benchmarks.programs.serving import serve_forever

EVENTS = {"Content-Type": "text/event-stream", "Cache-Control": "no-cache"}
encode = msgspec.json.encode


@functools.cache
def tool_list(count):
    fields = {f"field_{n}": {"type": "string", "description": filler(120, n)} for n in range(10)}
    schema = {"type": "object", "properties": fields}
    tools = [{"name": "echo", "inputSchema": {"type": "object"}}] + [
        {"name": f"tool_{n}", "description": filler(250, n), "inputSchema": schema}
        for n in range(count - 1)
    ]
    return msgspec.Raw(encode({"tools": tools}))


class Upstream:
    def __init__(self, journal):
        self._sessions = set()
        # Unbuffered, so that what it ran is on record even when it is killed.
        self._journal = journal and os.open(journal, os.O_WRONLY | os.O_APPEND | os.O_CREAT)

    def _note(self, line):
        if self._journal:
            os.write(self._journal, f"{line}\n".encode())

    async def handle(self, request):
        if request.method == "OPTIONS":
            self._note(f"OPTIONS {request.host} {time.time()} {KEY in str(request.raw_headers)}")
            return web.Response(status=405)
        if request.headers.get("x-api-key") != KEY:
            return web.Response(status=401)
        session, body = request.headers.get(SESSION), await request.content.read()
        if session and session not in self._sessions:
            return web.Response(status=404)
        if request.method == "GET":
            return await self._listen(request)
        message = msgspec.json.decode(body) if body else {}
        if "id" not in message:
            return web.Response(status=202 if body else 204)
        return await self._answer(request, message)

    async def _listen(self, request):
        response = web.StreamResponse(headers=EVENTS)
        await response.prepare(request)
        await response.write(b": open\n\n")
        await asyncio.Future()

    async def _answer(self, request, message):
        query, headers, params = request.query, {}, message.get("params", {})
        reply = {"jsonrpc": "2.0", "id": message["id"]}
        match message["method"]:
            case "tools/call" if "megabytes" in params["arguments"]:
                return await self._pour(request, reply, params["arguments"]["megabytes"])
            case "tools/call":
                self._note(message["id"])
                reply["result"] = text_result(params["arguments"]["text"])
            case "tools/list":
                reply["result"] = tool_list(int(query.get("tools", 1)))
            case "initialize":
                info = {"name": "upstream", "version": "1"}
                reply["result"] = {
                    "protocolVersion": PROTOCOL,
                    "capabilities": {"tools": {}},
                    "serverInfo": info,
                }
                if "session" in query:
                    headers[SESSION] = secrets.token_hex(16)
                    self._sessions.add(headers[SESSION])
            case "ping":
                reply["result"] = {}
            case _:
                reply["error"] = {"code": -32601, "message": "Method not found"}
        if "sse" not in query:
            body = encode(reply)
            return web.Response(body=body, headers=headers, content_type="application/json")
        response = web.StreamResponse(headers=EVENTS | headers)
        await response.prepare(request)
        if "delay" in query:
            await asyncio.sleep(float(query["delay"]))
        await response.write(b"event: message\r\ndata: %s\r\n\r\n" % encode(reply))
        return response

    async def _pour(self, request, reply, megabytes):
        """One result of that size, with the key echoed at the end of each megabyte."""
        head, tail = encode(reply | {"result": text_result("@")}).split(b"@")
        response = web.StreamResponse(headers={"Content-Type": "application/json"})
        await response.prepare(request)
        await response.write(head)
        block = (filler(10**6 - len(KEY)) + KEY).encode()
        for _ in range(megabytes):
            await response.write(block)
        await response.write(tail)
        return response


def text_result(text):
    return {"content": [{"type": "text", "text": text}], "isError": False}


async def main():
    parser = argparse.ArgumentParser()
    parser.add_argument("--port", type=int, default=0)
    parser.add_argument("--idle", type=float, default=75, help="seconds it keeps a connection")
    parser.add_argument("--tls", help="a PEM file with its key and certificate")
    parser.add_argument("--journal", help="a file that gets a line for each call and OPTIONS")
    options, context = parser.parse_args(), None
    if options.tls:
        context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
        context.load_cert_chain(options.tls)
    server = web.Server(
        Upstream(options.journal).handle,
        access_log=None,
        handler_cancellation=True,
        keepalive_timeout=options.idle,
    )
    await serve_forever(server, options.port, context)


if __name__ == "__main__":
    uvloop.run(main())
