"""500,000 mixed calls, while an upstream is killed, callers hang up and servers are edited."""

import asyncio
import itertools
import json
import random
import statistics
from collections import Counter
from contextlib import suppress

import aiohttp
import psutil
import uvloop

from benchmarks import messages
from benchmarks.client import decode
from benchmarks.figures import Figure
from benchmarks.messages import KEY
from benchmarks.rig import resident_mb

CALLS = 500_000
CALLERS = 32
RESTART_EVERY = CALLS // 10
EDIT_EVERY = 1000
HANG_UP_SHARE = 0.002
DEADLINE_SECONDS = 1200
QUERIES = ("", "session", "sse", "sse&session")
SIZES = [20] * 90 + [2000] * 9 + [50_000]


class Soak:
    """Servers on the steady upstream may never fail. Those on the other may, if they say so."""

    def __init__(self, rig):
        self._rig = rig
        self.journal = rig.folder / "journal"
        steady, self._shaky = (rig.upstream("--journal", self.journal) for _ in range(2))
        self._clients = [
            rig.add_server(f"{kind}-{number}", f"{upstream.url}?{query}").initialize()
            for kind, upstream in (("steady", steady), ("shaky", self._shaky))
            for number, query in enumerate(QUERIES)
        ]
        self._slow = rig.add_server("slow", f"{steady.url}?sse&delay=0.05")
        self._numbers = itertools.count(1)
        self._random = random.Random(1)
        self.outcomes, self.answered = Counter(), []
        self.memory, self.descriptors = [], []

    async def run(self):
        connector = aiohttp.TCPConnector(limit=0)
        async with (
            asyncio.timeout(DEADLINE_SECONDS),
            aiohttp.ClientSession(connector=connector) as http,
        ):
            await asyncio.gather(*(self._keep_calling(http) for _ in range(CALLERS)))

    async def _keep_calling(self, http):
        while (number := next(self._numbers)) <= CALLS:
            if number % RESTART_EVERY == RESTART_EVERY // 2:
                await asyncio.to_thread(self._restart)
            elif number % EDIT_EVERY == 0:
                await asyncio.to_thread(self._edit_and_look, number)
            if self._random.random() < HANG_UP_SHARE:
                await self._hang_up(http, number)
            else:
                self.outcomes[await self._call(http, number)] += 1

    async def _call(self, http, number):
        client = self._random.choice(self._clients)
        text = f"{number} {messages.filler(self._random.choice(SIZES))}"
        failure = "failed in a restart" if "shaky" in client.url else "wrong"
        body = json.dumps(messages.call(number, text=f"{text} {KEY}"))
        try:
            async with http.post(client.url, data=body, headers=client.headers) as reply:
                answer = decode(await reply.read())
        except aiohttp.ClientPayloadError:  # cut off, and visibly so
            return failure
        if answer.get("id") != number:
            return "wrong"
        if "error" in answer or answer["result"]["isError"]:
            return failure
        self.answered.append(number)
        return (
            "right" if answer["result"]["content"][0]["text"] == f"{text} [redacted]" else "wrong"
        )

    async def _hang_up(self, http, number):
        body = json.dumps(messages.call(number, text="unheard"))
        with suppress(TimeoutError):
            async with (
                asyncio.timeout(self._random.uniform(0, 0.02)),
                http.post(self._slow.url, data=body, headers=self._slow.headers) as reply,
            ):
                await reply.read()
        self.outcomes["hung up"] += 1

    def _restart(self):
        self._shaky.kill()
        self._shaky.wait()
        self._shaky = self._rig.upstream("--journal", self.journal, "--port", self._shaky.ports[0])

    def _edit_and_look(self, number):
        name = self._clients[number // EDIT_EVERY % len(self._clients)].url.rpartition("/")[2]
        headers = [{"name": "x-api-key"}, {"name": "x-edit", "value": str(number)}]
        answer = self._rig.served.api("PATCH", f"/servers/{name}", {"headers": headers})
        assert answer.status == 200, answer.body
        self.memory.append(resident_mb(self._rig.pid))
        self.descriptors.append(psutil.Process(self._rig.pid).num_fds())


def _growth(samples):
    """From the second fifth of the run, when all is warm, to the last."""
    fifth = len(samples) // 5
    return statistics.median(samples[-fifth:]) - statistics.median(samples[fifth : 2 * fifth])


def measure(rig):
    rig.serve()
    soak = Soak(rig)
    uvloop.run(soak.run())
    runs, outcomes = Counter(map(int, soak.journal.read_text().split())), soak.outcomes
    yield Figure("answered rightly", [outcomes["right"]], at_least=CALLS * 0.9)
    yield Figure("hung up by the caller", [outcomes["hung up"]])
    yield Figure(
        "failed with an error while their upstream was down", [outcomes["failed in a restart"]]
    )
    unrun = sum(number not in runs for number in soak.answered)
    yield Figure("wrong, crossed or failed without cause", [outcomes["wrong"] + unrun], at_most=0)
    yield Figure("run twice", [sum(count > 1 for count in runs.values())], at_most=0)
    yield Figure("memory growth, second fifth to last", [_growth(soak.memory)], "MB", at_most=3)
    yield Figure("growth in open files", [_growth(soak.descriptors)], at_most=CALLERS / 2)
