"""Large replies and many open streams."""

import asyncio
import resource
import time

import aiohttp

from benchmarks import messages
from benchmarks.client import Client, WrongReply
from benchmarks.figures import Figure, ratios
from benchmarks.messages import KEY
from benchmarks.rig import resident_mb

STREAMS = 5000
SLOW_READER_MB_PER_SECOND = 100


def _download(client, megabytes, expected, after_each_mb=lambda: None):
    """MB a second. The upstream echoes the key in each MB, and `expected` must stand there."""
    began, reply = time.perf_counter(), client.send(messages.call(1, megabytes=megabytes))
    head = b""
    while not head.endswith(b'"text":"'):
        head += reply.read(1)
    block = (messages.filler(10**6 - len(KEY)) + expected).encode()
    for _ in range(megabytes):
        if reply.read(len(block)) != block:
            raise WrongReply("a large reply was changed, or held the key")
        after_each_mb()
    reply.read()
    return megabytes / (time.perf_counter() - began)


def _throughput(rig, client, url):
    relay = Client(rig.program("relay", "stream", url, KEY).url)
    pairs = [(_download(client, 100, "[redacted]"), _download(relay, 100, KEY)) for _ in range(7)]
    ours, bare = zip(*pairs, strict=True)
    yield Figure("100 MB reply, with 100 echoes redacted", ours, "MB/s", at_least=300)
    yield Figure("the same over the bare relay's, which redacts nothing", ratios(ours, bare), "x")


def _slow_reader(rig, client):
    sizes = [resident_mb(rig.pid)]

    def dawdle():
        time.sleep(1 / SLOW_READER_MB_PER_SECOND + (2 if len(sizes) == 100 else 0))
        sizes.append(resident_mb(rig.pid))

    _download(client, 1000, "[redacted]", dawdle)
    yield Figure("1 GB to a slow reader: memory growth", [max(sizes) - sizes[0]], "MB", at_most=10)


async def _with_open_streams(rig, client):
    """Memory for each stream, and the times of calls made beside them."""
    before = resident_mb(rig.pid)
    async with aiohttp.ClientSession(connector=aiohttp.TCPConnector(limit=0)) as http:

        async def listen():
            reply = await http.get(client.url, headers=client.headers)
            if await reply.content.readany() != b": open\n\n":
                raise WrongReply(f"a stream did not open: status {reply.status}")
            return reply

        streams = []
        while len(streams) < STREAMS:
            streams += await asyncio.gather(*(listen() for _ in range(100)))
        each_kb = (resident_mb(rig.pid) - before) * 1000 / len(streams)
        return each_kb, [client.echo(number) * 1000 for number in range(2000)]


def measure(rig):
    _, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (min(hard, 2 * STREAMS + 200), hard))
    url = rig.upstream().url
    rig.serve()
    client = rig.add_server("upstream", url)
    client.echo(1)
    yield from _slow_reader(rig, client)
    yield from _throughput(rig, client, url)

    fresh = rig.another("streams")  # memory that a large reply freed would hide the streams'
    fresh.serve()
    client = fresh.add_server("upstream", f"{url}?session").initialize()
    each_kb, calls_ms = asyncio.run(_with_open_streams(fresh, client))
    yield Figure(f"memory for each of {STREAMS:,} open streams", [each_kb], "kB", at_most=60)
    yield Figure("a call beside them", calls_ms, "ms")
