"""A store with 10,000 servers and 10,000 clients, beside one with one of each."""

import time

from admin.service import clients, servers
from benchmarks.figures import Figure, ratios
from benchmarks.load import Target, cpu_per_call
from benchmarks.messages import KEY
from benchmarks.rig import ALL_CORES, pin, resident_mb, timed
from contract.api import ClientCreate
from contract.records import Header, Server
from contract.secret import Secret
from tests.support.hushgate import fetch, wait_for

MANY = 10_000
PASSPHRASE = "a benchmark's passphrase"


def fill(context, url):
    headers = (Header(name="x-api-key", value=Secret(KEY)),)
    with context.store.write() as tx:
        for number in range(MANY):
            name, project = f"n{number}", f"p{number // 200}"
            server = Server(name=name, project=project, url=Secret(url), headers=headers)
            servers.insert(context, tx, server)
            clients.insert(context, tx, ClientCreate(name=name, project=project))


def edit(rig):
    assert rig.served.api("PATCH", "/servers/measured", {"enabled": True}).status == 200


def revocation_delay(rig, context, number):
    """Milliseconds until a gateway that is not told refuses a token."""
    token = rig.served.add_client(f"doomed-{number}")
    url, headers = f"{rig.served.url}/mcp/measured", {"Authorization": f"Bearer {token}"}
    time.sleep(number / 37)  # at another point between two of its looks at the store
    clients.revoke(context, f"doomed-{number}")
    return timed(wait_for, lambda: fetch("POST", url, {}, headers).status == 401)


def measure(rig):
    upstream, small = rig.upstream(), rig.another("small")
    context = rig.hushgate.context()
    fill(context, upstream.url)
    starts = timed(rig.serve), timed(small.serve)
    many, one = cpu_per_call(
        [Target(r.pid, r.add_server("measured", upstream.url).initialize()) for r in (rig, small)]
    )
    yield Figure("CPU a call, over that with one server", ratios(many, one), "x", at_most=1.1)

    for each in (rig, small):
        pin(each.pid, ALL_CORES)
    edits = [timed(edit, rig) / timed(edit, small) for _ in range(50)]
    yield Figure("An edit's time, over that with one server", edits, "x", at_most=1.5)
    delays = [revocation_delay(rig, context, number) for number in range(10)]
    yield Figure("A revocation by another process holds after", delays, "ms", at_most=1000)
    yield Figure("Start time, over that with an empty store", [starts[0] / starts[1]], "x")
    yield Figure("Memory", [resident_mb(rig.pid)], "MB")

    file, run = rig.folder / "backup", rig.hushgate.run
    yield Figure("key rotate", [timed(run, "key", "rotate")], "ms")
    yield Figure("backup", [timed(run, "backup", file, stdin=PASSPHRASE)], "ms")
    restore = rig.another("restored").hushgate.run
    yield Figure("restore", [timed(restore, "restore", file, stdin=PASSPHRASE)], "ms")
