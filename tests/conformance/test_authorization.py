"""The conformance suite's client authorization scenarios, with hushgate as the client."""

import json
import shlex
import subprocess
import sys

import pytest

from tests.conformance.suite import NODE, PACKAGE
from tests.support.parts import ROOT, need

# Left out, as extensions that hushgate does not offer: dpop, dpop-nonce, wif-jwt-bearer and
# enterprise-managed-authorization.
SCENARIOS = {
    "2025-03-26": "2025-03-26-oauth-metadata-backcompat 2025-03-26-oauth-endpoint-fallback",
    "2025-11-25": "metadata-default scope-step-up client-credentials-basic client-credentials-jwt",
    "2026-07-28": """
        metadata-default metadata-var1 metadata-var2 metadata-var3 basic-cimd
        scope-from-www-authenticate scope-from-scopes-supported scope-omitted-when-undefined
        scope-step-up scope-retry-limit token-endpoint-auth-basic token-endpoint-auth-post
        token-endpoint-auth-none pre-registration resource-mismatch offline-access-scope
        offline-access-not-supported authorization-server-migration iss-supported
        iss-not-advertised iss-supported-missing iss-wrong-issuer iss-unexpected iss-normalized
        metadata-issuer-mismatch
    """,
}


@pytest.mark.parametrize(
    ("revision", "scenario"),
    [(revision, name) for revision, names in SCENARIOS.items() for name in names.split()],
)
def test_the_scenario_passes(revision, scenario, tmp_path):
    need(NODE.exists() and PACKAGE.exists(), "the MCP conformance suite", "conformance")
    client = shlex.join([sys.executable, "-m", "tests.conformance.oauth_client"])
    command = [NODE, PACKAGE / "dist/index.js", "client", "--command", client, "-o", tmp_path]
    command += ["--scenario", f"auth/{scenario}", "--timeout", "150000"]
    if not scenario.startswith("client-credentials"):
        command += ["--spec-version", revision]
    done = subprocess.run(command, cwd=ROOT, capture_output=True, text=True, timeout=170)
    said = "".join(path.read_text() for path in tmp_path.rglob("std*.txt"))
    [checks] = [json.loads(path.read_bytes()) for path in tmp_path.rglob("checks.json")]
    statuses = {check["id"]: check["status"] for check in checks if check["status"] != "INFO"}
    assert done.returncode == 0, said + done.stderr[-3000:]
    assert "SUCCESS" in statuses.values() and "Traceback" not in said, said
