"""The official conformance suite, against the fixture and against the gateway in front of it."""

import asyncio

import pytest

from tests.conformance.shim import adding_token
from tests.conformance.suite import run_suite

SCORED = {"2025-11-25": 30, "2026-07-28": 37}
# Not scored, but they are about what a proxy can break.
UNSCORED = {
    "2025-11-25": ["server-session-lifecycle", "server-sse-polling", "json-schema-2020-12"],
    "2026-07-28": ["http-header-validation", "http-custom-header-server-validation"],
}


@pytest.fixture(scope="module", params=SCORED)
def revision(request):
    return request.param


@pytest.fixture(scope="module")
def direct(revision, direct_url, tmp_path_factory):
    return run_suite(direct_url, revision, tmp_path_factory.mktemp("direct"))


@pytest.fixture(scope="module")
def through_gateway(revision, gateway, tmp_path_factory):
    async def run():
        async with adding_token(gateway.url, gateway.token) as url:
            folder = tmp_path_factory.mktemp("through")
            return await asyncio.to_thread(run_suite, url, revision, folder)

    return asyncio.run(run())


def assert_full_marks(run, revision):
    assert run.score == (SCORED[revision], SCORED[revision]), run.output
    assert run.exit_status == 0, run.output
    assert [name for name in UNSCORED[revision] if not run.passes(name)] == []


def test_the_fixture_passes_directly(direct, revision):
    assert_full_marks(direct, revision)


def test_the_gateway_passes(through_gateway, revision):
    assert_full_marks(through_gateway, revision)


def test_no_check_does_worse_through_the_gateway(direct, through_gateway):
    def worse(scenario):
        before, after = direct.with_status, through_gateway.with_status
        lost = before(scenario, "SUCCESS") - after(scenario, "SUCCESS")
        bad = ("FAILURE", "WARNING")
        return lost | (after(scenario, *bad) - before(scenario, *bad))

    assert through_gateway.checks.keys() == direct.checks.keys()
    assert {scenario: worse(scenario) for scenario in direct.checks if worse(scenario)} == {}
