"""A TLS upstream behind the slow link, and the record of what reached it."""

import itertools
import signal
import ssl
from collections import Counter

import trustme

from benchmarks.client import Client
from benchmarks.messages import KEY

_LANES = 40
_names = itertools.count()


class Authority:
    def __init__(self, folder):
        ca = trustme.CA()
        self.ca_file, self.server_file = str(folder / "ca.pem"), str(folder / "server.pem")
        ca.cert_pem.write_to_path(self.ca_file)
        ca.issue_cert("127.0.0.1").private_key_and_cert_chain_pem.write_to_path(self.server_file)
        self.trust = ssl.create_default_context(cafile=self.ca_file)


class FarSide:
    def __init__(self, rig, authority, idle_seconds):
        self.idle_seconds, self._trust = idle_seconds, authority.trust
        self._journal = rig.folder / f"far-{next(_names)}.journal"
        upstream = rig.program(
            "upstream",
            *("--idle", idle_seconds, "--tls", authority.server_file, "--journal", self._journal),
        )
        self._link = rig.program("slow_link", upstream.ports[0], _LANES)
        self._ports = iter(self._link.ports)
        self._direct_url = self.new_url()

    def new_url(self):
        """On an origin of its own, so that its calls warm no other's connections."""
        return f"https://127.0.0.1:{next(self._ports)}/mcp?session"

    def through(self, rig):
        return rig.add_server(f"far-{next(_names)}", self.new_url()).initialize()

    def direct(self):
        return Client(self._direct_url, {"x-api-key": KEY}, self._trust).initialize()

    def cut_silently(self):
        self._link.send_signal(signal.SIGUSR1)

    def _lines(self, *, options):
        lines = self._journal.read_text().splitlines()
        return [line for line in lines if line.startswith("OPTIONS") == options]

    def run_twice(self):
        return sum(count > 1 for count in Counter(self._lines(options=False)).values())

    def options_with_the_key(self):
        return sum(line.endswith("True") for line in self._lines(options=True))

    def options_times(self):
        """A list of times for each origin."""
        by_host = {}
        for _, host, at, _ in map(str.split, self._lines(options=True)):
            by_host.setdefault(host, []).append(float(at))
        return list(by_host.values())
