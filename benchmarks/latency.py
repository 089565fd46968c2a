"""What the gateway adds to a call at one connection. The ways to the upstream take turns."""

import statistics

from benchmarks.client import Client
from benchmarks.figures import Figure
from benchmarks.messages import KEY

# The size of the argument and of the result, calls a round, and the goal in ms.
SIZES = {"200 B": (200, 1000, 0.3), "10 MB": (10**7, 3, None)}


def added_ms(direct, others, size, calls, rounds=5):
    """For each of the others, the median time that it added in each round."""
    added = []
    for _ in range(rounds):
        turns = [[client.echo(n, size) for client in (direct, *others)] for n in range(calls)]
        base, *medians = map(statistics.median, zip(*turns, strict=True))
        added.append([(median - base) * 1000 for median in medians])
    return zip(*added, strict=True)


def measure(rig):
    upstream = rig.upstream()
    rig.serve()
    for kind, mode, query in (("JSON", "whole", "session"), ("SSE", "stream", "session&sse")):
        url = f"{upstream.url}?{query}"
        direct = Client(url, {"x-api-key": KEY}).initialize()
        gateway = rig.add_server(mode, url).initialize()
        relay = Client(rig.program("relay", mode, url, KEY).url).initialize()
        for name, (size, calls, goal) in SIZES.items():
            ours, bare = added_ms(direct, [gateway, relay], size, calls)
            yield Figure(f"{kind}, {name} each way: added", ours, "ms", at_most=goal)
            yield Figure(f"{kind}, {name} each way: added by the bare relay", bare, "ms")
