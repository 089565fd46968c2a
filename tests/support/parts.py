"""Test parts that pip cannot install. Each has a script in .ci/parts."""

import os
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[2]
TOOLS = Path(os.environ.get("HUSHGATE_TEST_TOOLS") or Path.home() / ".cache/hushgate-test-tools")


def need(present, what, script):
    """Skip unless `present`. With HUSHGATE_TEST_NO_SKIPS set, as in CI, a skip is a failure."""
    if not present:
        pytest.skip(f"needs {what}: run `bash .ci/parts/{script}.sh`")
