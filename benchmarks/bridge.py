"""`hushgate stdio` beside mcp-remote, each between a client and the same gateway and server.

Ready is the time from starting the process to the answer to its first `tools/list`. Memory is its
resident set at that moment. mcp-remote runs as installed, without npx and without its OAuth probe.
"""

import json
import os
import statistics
import subprocess
import tempfile
import time
from pathlib import Path

import psutil

from contract.secret import Secret
from store.files import write_token
from tests.conformance.fixture.server import serving
from tests.support.hushgate import PROGRAM, Hushgate
from tests.support.parts import TOOLS

MCP_REMOTE = TOOLS / "harnesses/bin/mcp-remote"
HELLO = {
    "protocolVersion": "2025-11-25",
    "capabilities": {},
    "clientInfo": {"name": "benchmark", "version": "1"},
}


def _send(process, method, **members):
    process.stdin.write(json.dumps({"jsonrpc": "2.0", "method": method, **members}) + "\n")
    process.stdin.flush()


def _ask(process, method, number, **params):
    _send(process, method, id=number, params=params)
    reply = json.loads(process.stdout.readline())
    assert reply["id"] == number and "result" in reply, reply


def _run_once(command, env, calls):
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "stderr": subprocess.DEVNULL}
    started = time.perf_counter()
    with subprocess.Popen(command, env=env, encoding="utf-8", **pipes) as process:
        try:
            _ask(process, "initialize", 0, **HELLO)
            _send(process, "notifications/initialized")
            _ask(process, "tools/list", 1)
            ready = time.perf_counter()
            resident = psutil.Process(process.pid).memory_info().rss
            for number in range(2, calls + 2):
                _ask(process, "tools/call", number, name="echo", arguments={"text": "hello"})
            return {
                "ready_ms": (ready - started) * 1000,
                "memory_mib": resident / 2**20,
                "call_ms": (time.perf_counter() - ready) * 1000 / calls,
            }
        finally:
            process.terminate()


def measure(rounds=11, calls=50):
    """Medians for each program, and hushgate's over mcp-remote's. The two take turns."""
    if not MCP_REMOTE.exists():
        raise SystemExit("This needs mcp-remote: run `bash .ci/parts/harnesses.sh`.")
    with (
        tempfile.TemporaryDirectory() as folder,
        Hushgate(Path(folder)) as hushgate,
        serving() as url,
    ):
        served = hushgate.serve()
        served.add_server("fixture", url)
        token = served.add_client("bench")
        write_token(hushgate.context().settings.client_token_file("bench"), Secret(token))
        path = f"{MCP_REMOTE.parent}{os.pathsep}{os.environ['PATH']}"
        env = hushgate.env | {"PATH": path, "AUTH": f"Bearer {token}"}
        commands = {
            "hushgate": [PROGRAM, "stdio", "fixture", "--client", "bench"],
            "mcp-remote": [
                MCP_REMOTE, f"{served.url}/mcp/fixture",
                "--header", "Authorization:${AUTH}", "--no-oauth", "--transport", "http-only",
            ],
        }  # fmt: skip
        runs = [
            {name: _run_once(command, env, calls) for name, command in commands.items()}
            for _ in range(rounds)
        ]
    figures = {
        name: {key: statistics.median(run[name][key] for run in runs) for key in runs[0][name]}
        for name in commands
    }
    ours, theirs = figures.values()
    return figures | {"ratio": {key: ours[key] / theirs[key] for key in ours}}


if __name__ == "__main__":
    for name, row in measure().items():
        print(f"{name:12}", "  ".join(f"{key} {value:7.2f}" for key, value in row.items()))
