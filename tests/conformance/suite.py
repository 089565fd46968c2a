"""Runs the official conformance suite and reads its results."""

import json
import re
import subprocess
from dataclasses import dataclass

import yaml

from tests.support.parts import TOOLS, need

NODE = TOOLS / "conformance/node/bin/node"
PACKAGE = TOOLS / "conformance/suite/node_modules/@modelcontextprotocol/conformance"


@dataclass
class Run:
    exit_status: int
    output: str
    scored: list[str]
    checks: dict[str, list[dict]]  # by scenario

    def with_status(self, scenario, *statuses):
        return {check["id"] for check in self.checks[scenario] if check["status"] in statuses}

    def passes(self, scenario):
        return self.with_status(scenario, "SUCCESS") and not self.with_status(scenario, "FAILURE")

    @property
    def score(self):
        return sum(bool(self.passes(scenario)) for scenario in self.scored), len(self.scored)


def run_suite(url, revision, folder):
    need(NODE.exists() and PACKAGE.exists(), "the MCP conformance suite", "conformance")
    command = [NODE, PACKAGE / "dist/index.js", "server", "--url", url]
    done = subprocess.run(
        [*command, "--requirements", revision, "-o", folder],
        capture_output=True,
        text=True,
        timeout=170,
    )
    checks = {
        re.fullmatch(r"server-(.+)-\d{4}-\d\d-\d\dT.+", path.parent.name)[1]: json.loads(
            path.read_bytes()
        )
        for path in folder.glob("*/checks.json")
    }
    required = yaml.safe_load((PACKAGE / f"requirements/{revision}.yaml").read_bytes())
    return Run(done.returncode, done.stdout + done.stderr, required["server"], checks)
