"""What the benchmarks send."""

import functools
import random
import string

KEY = "sk-bench-Zq3v8LmT1xWc7RbN5yKd2HsF9gPe4UaJ"
PROTOCOL = "2025-11-25"
SESSION = "Mcp-Session-Id"
HEADERS = {
    "Accept": "application/json, text/event-stream",
    "Content-Type": "application/json",
    "Mcp-Protocol-Version": PROTOCOL,
    "User-Agent": "benchmark/1",
}
INITIALIZED = {"jsonrpc": "2.0", "method": "notifications/initialized"}


def request(number, method, **params):
    return {"jsonrpc": "2.0", "id": number, "method": method, "params": params}


def initialize():
    info = {"name": "benchmark", "version": "1"}
    return request(0, "initialize", protocolVersion=PROTOCOL, capabilities={}, clientInfo=info)


def call(number, tool="echo", **arguments):
    return request(number, "tools/call", name=tool, arguments=arguments)


@functools.lru_cache(maxsize=32)
def filler(size, seed=0):
    """Text that needs no escaping. It is random, since a search runs too fast over one letter."""
    alphabet = (string.ascii_letters + string.digits + " -").encode() * 4
    return random.Random(seed).randbytes(size).translate(alphabet).decode()
