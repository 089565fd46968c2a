import os

import aiohttp
import pytest
from hypothesis import HealthCheck, settings

from tests.support.calls import Door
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


@pytest.fixture(scope="session")
def shared_gateway(tmp_path_factory):
    """One gateway for the tests that only add servers and clients of their own."""
    with Hushgate(tmp_path_factory.mktemp("shared")) as program:
        yield program.serve(HUSHGATE_MAX_SERVERS="10000")


@pytest.fixture
async def http():
    connector = aiohttp.TCPConnector(limit=0)
    async with aiohttp.ClientSession(
        connector=connector, auto_decompress=False, skip_auto_headers=["User-Agent"]
    ) as session:
        yield session


@pytest.fixture
def make_door(shared_gateway, http, upstream):
    def make(url=None, *, served=shared_gateway, **options):
        return Door(served, http, url or upstream.url, **options)

    return make


@pytest.fixture
def door(make_door):
    """A server with the header `x-api-key: KEY` at `upstream`, and a client for it."""
    return make_door()
