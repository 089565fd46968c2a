"""hushgate as the suite's client under test: the real commands, and a user who does as told.

The suite runs this with the upstream's URL, and names the scenario in the environment.
"""

import json
import os
import sys
import tempfile
from pathlib import Path

from tests.support.calls import rpc, tool_call
from tests.support.hushgate import Hushgate, fetch
from tests.support.logins import login

PATIENCE = 3  # how often the user signs in
REVISION = "2026-07-28"
META = {
    "io.modelcontextprotocol/protocolVersion": REVISION,
    "io.modelcontextprotocol/clientInfo": {"name": "tests", "version": "1"},
    "io.modelcontextprotocol/clientCapabilities": {},
}


def login_options(scenario, given, folder):
    if scenario == "auth/basic-cimd":
        return ["--client-metadata-url", "https://conformance-test.local/client-metadata.json"]
    options = ["--client-id", given["client_id"]] if "client_id" in given else []
    if "private_key_pem" in given:
        (folder / "key.pem").write_text(given["private_key_pem"])
        options += ["--private-key", folder / "key.pem"]
        options += ["--signing-algorithm", given["signing_algorithm"]]
    options += ["--client-secret"] * ("client_secret" in given)
    return options + ["--client-credentials"] * ("client-credentials" in scenario)


def work(url, token):
    """What a harness does. Returns the text of the replies."""
    headers = {"Authorization": f"Bearer {token}", "Accept": "application/json, text/event-stream"}
    hello = {
        "protocolVersion": "2025-11-25",
        "capabilities": {},
        "clientInfo": {"name": "t", "version": "1"},
    }
    messages = [rpc("tools/list", {}), tool_call("test-tool"), rpc("tools/list", {})]
    is_stateless = os.environ.get("MCP_CONFORMANCE_PROTOCOL_VERSION") == REVISION
    said = ""
    for message in messages if is_stateless else [rpc("initialize", hello), *messages]:
        if is_stateless:
            message["params"]["_meta"] = META
            headers |= {"MCP-Protocol-Version": REVISION, "Mcp-Method": message["method"]}
        name = {"Mcp-Name": "test-tool"} if message["method"] == "tools/call" else {}
        said += fetch("POST", url, message, headers | name).body.decode()
        if "hushgate login" in said:
            break
    return said


def main(url):
    scenario = os.environ["MCP_CONFORMANCE_SCENARIO"]
    given = json.loads(os.environ.get("MCP_CONFORMANCE_CONTEXT", "{}"))
    with tempfile.TemporaryDirectory() as name, Hushgate(Path(name)) as hushgate:
        served = hushgate.serve()
        hushgate.run("add", "suite", url)
        token, options = served.add_client(), login_options(scenario, given, Path(name))
        for attempt in range(PATIENCE + 1):
            print(said := work(f"{served.url}/mcp/suite", token))
            if "hushgate login" not in said or attempt == PATIENCE:
                return
            secret = given.get("client_secret")
            print(said := login(hushgate, "suite", *options, secret=secret, status=None))
            if "Signed in" not in said:
                sys.exit(1)


if __name__ == "__main__":
    main(sys.argv[-1])
