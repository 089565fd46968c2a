"""Calling a real gateway as a harness does."""

import asyncio
import itertools
import json
from urllib.parse import urlsplit

from tests.support.hushgate import Answer
from tests.support.upstream import eventually

KEY = "sk-canary-7Hq2mX9dLk40vBZp81"
_numbers = itertools.count()


def rpc(method, params=None, id=1):
    message = {"jsonrpc": "2.0", "id": id, "method": method, "params": params}
    return {name: value for name, value in message.items() if value is not None}


def tool_call(name="echo", id=1, **arguments):
    return rpc("tools/call", {"name": name, "arguments": arguments}, id)


def result_text(answer):
    return "\n".join(item["text"] for item in answer.json["result"]["content"])


def reason(answer):
    return answer.status, answer.json["error"]["data"]["reason"]


class Door:
    """A new server and a new client on a running gateway."""

    def __init__(self, served, http, url, headers=None, client=None, **fields):
        self.served, self.http = served, http
        self.name = f"s{next(_numbers)}"
        served.add_server(
            self.name, url, {"x-api-key": KEY} if headers is None else headers, **fields
        )
        self.token = served.add_client(self.name, **(client or {}))
        self.url = f"{served.url}/mcp/{self.name}"

    def open(self, method="POST", body=None, headers=None, url=None):
        sent = {
            "Authorization": f"Bearer {self.token}",
            "Content-Type": "application/json",
            "Accept": "application/json, text/event-stream",
            **(headers or {}),
        }
        if isinstance(body, dict | list):
            body = json.dumps(body).encode()
        sent = {name: value for name, value in sent.items() if value is not None}
        return self.http.request(method, url or self.url, data=body, headers=sent)

    async def send(self, body=None, headers=None, method="POST", url=None):
        async with self.open(method, body, headers, url) as reply:
            return Answer(reply.status, reply.headers, await reply.read())

    async def raw(self, head, body=b""):
        """Open a connection and write a request by hand. `head` is its extra header lines."""
        address = urlsplit(self.url)
        reader, writer = await asyncio.open_connection(address.hostname, address.port)
        start = f"POST {address.path} HTTP/1.1\r\nHost: localhost\r\n"
        start += f"Authorization: Bearer {self.token}\r\nConnection: close\r\n"
        writer.write(start.encode() + head + b"\r\n" + body)
        return reader, writer

    def edit(self, **fields):
        answer = self.served.api("PATCH", f"/servers/{self.name}", fields)
        assert answer.status == 200, answer.body

    async def log_lines(self, count=1, event="request"):
        def mine():
            lines = [n for n in self.served.log_lines(event) if n.get("server") == self.name]
            return lines if len(lines) >= count else None

        return await eventually(mine)
