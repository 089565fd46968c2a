"""Steady MCP calls and edits, with a record of each for the fault test to judge."""

import asyncio
import itertools
import secrets
import time
from dataclasses import dataclass

import aiohttp
from aiohttp import web

from tests.support.calls import rpc, tool_call
from tests.support.hushgate import ADMIN_TOKEN
from tests.support.upstream import eventually, result, text_result
from tests.team.rig import REPLICA_HEADER

SERVERS = [f"s{number}" for number in range(4)]
CALLERS = 12
SESSION = "Mcp-Session-Id"


def key_for(server, version):
    return f"key-of-{server}-{version}"


@dataclass
class Sent:
    what: str
    began_at: float
    ended_at: float
    status: int
    tried: str
    body: str
    is_ok: bool


class Traffic:
    def __init__(self, front, upstream):
        self._front, self._upstream = front, upstream
        self._numbers = itertools.count(1)
        self._is_ending = False
        self._flowing = asyncio.Event()
        self._flowing.set()
        self._held = 0
        self.calls, self.edits = [], []
        self.acknowledged = {}  # for each server, the last version of its key that was
        self.attempted = {}
        upstream.handler = self._answer

    async def __aenter__(self):
        for name in SERVERS:
            headers = {"x-api-key": key_for(name, 0)}
            self._front.add_server(name, f"{self._upstream.url}/{name}", headers)
            self.acknowledged[name] = self.attempted[name] = 0
        self._token = self._front.add_client()
        connector = aiohttp.TCPConnector(limit=0, ssl=self._front.ssl or True)
        self._http = aiohttp.ClientSession(connector=connector)
        jobs = [self._call(SERVERS[number % len(SERVERS)]) for number in range(CALLERS)]
        self._jobs = asyncio.gather(*jobs, *map(self._edit, SERVERS))
        return self

    async def __aexit__(self, *_):
        self._is_ending = True
        self._flowing.set()
        try:
            await self._jobs
        finally:
            await self._http.close()

    async def flow(self):
        """Return once some more calls and edits have been made."""
        calls, edits = len(self.calls) + 150, len(self.edits) + 12
        await eventually(
            lambda: self._jobs.done() or (len(self.calls) > calls and len(self.edits) > edits), 60
        )

    async def hold(self):
        """Return once every caller has a request waiting at the upstream."""
        self._flowing.clear()
        await eventually(lambda: self._held >= CALLERS, 60)

    def release(self):
        self._flowing.set()

    async def _answer(self, request, seen):
        self._held += not self._flowing.is_set()
        await self._flowing.wait()
        server = seen.target.rpartition("/")[2]
        if seen.json.get("method") == "initialize":
            session = {SESSION: f"{server}:{secrets.token_hex(8)}"}
            return web.json_response(result(seen, {"capabilities": {}}), headers=session)
        if not seen.headers.get(SESSION, "").startswith(f"{server}:"):
            return web.Response(status=400, text="another server's session, or none")
        if "id" not in seen.json:
            return web.Response(status=202)
        await asyncio.sleep(0.02)
        return web.json_response(text_result(seen, f"ran {seen.json['id']}."))

    async def _send(self, log, method, url, headers, body, expected=""):
        began_at = time.monotonic()
        async with self._http.request(method, url, headers=headers, json=body) as reply:
            text = await reply.text()
        is_ok = reply.status < 300 and expected in text
        what = (body or {}).get("method", method)
        tried = reply.headers.get(REPLICA_HEADER, "")
        log.append(Sent(what, began_at, time.monotonic(), reply.status, tried, text, is_ok))
        return reply if is_ok else None

    async def _call(self, server):
        url = f"{self._front.url}/mcp/{server}"
        while not self._is_ending:
            headers = {"Authorization": f"Bearer {self._token}"}
            opening = rpc("initialize", {}, next(self._numbers))
            if reply := await self._send(self.calls, "POST", url, headers, opening, "capabilities"):
                headers[SESSION] = reply.headers[SESSION]
                for number in itertools.islice(self._numbers, 9):
                    call = tool_call(id=number)
                    await self._send(self.calls, "POST", url, headers, call, f"ran {number}.")
                await self._send(self.calls, "DELETE", url, headers, None)

    async def _edit(self, server):
        """Turn by turn, change this server's key and add a new server."""
        url = f"{self._front.admin_url}/api/v1/servers"
        while not self._is_ending:
            await self._write("PATCH", f"{url}/{server}", server, {})
            name = f"{server}-{next(self._numbers)}"
            await self._write("POST", url, name, {"name": name, "url": self._upstream.url})

    async def _write(self, method, url, server, fields):
        version = self.attempted[server] = next(self._numbers)
        body = fields | {"headers": [{"name": "x-api-key", "value": key_for(server, version)}]}
        headers = {"Authorization": f"Bearer {ADMIN_TOKEN}"}
        if await self._send(self.edits, method, url, headers, body):
            self.acknowledged[server] = version
        await asyncio.sleep(0.1)
