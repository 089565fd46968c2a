import os

import pytest
from hypothesis import HealthCheck, settings

from tests.support.hushgate import Hushgate
from tests.support.upstream import Upstream

settings.register_profile(
    "seeded", derandomize=True, deadline=None, database=None, suppress_health_check=HealthCheck
)
settings.load_profile("seeded")


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport(item, call):
    report = yield
    if report.skipped and os.environ.get("HUSHGATE_TEST_NO_SKIPS"):
        report.outcome = "failed"
    return report


@pytest.fixture
def hushgate(tmp_path):
    """The real program on a scratch home. Nothing runs until `serve()`."""
    with Hushgate(tmp_path) as program:
        yield program


@pytest.fixture
def context(hushgate):
    """The service layer, in this process, on the same home."""
    return hushgate.context()


@pytest.fixture
async def upstream():
    async with Upstream() as server:
        yield server
