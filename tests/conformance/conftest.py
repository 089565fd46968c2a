from types import SimpleNamespace

import pytest

from tests.conformance.fixture.server import serving
from tests.support.hushgate import Hushgate

KEY = "canary-conformance-key-7f3a9c1e"


@pytest.fixture(scope="package")
def direct_url():
    with serving() as url:
        yield url


@pytest.fixture(scope="package")
def gated_url():
    with serving(KEY) as url:
        yield url


@pytest.fixture(scope="module")
def gateway(gated_url, tmp_path_factory):
    """The real gateway, in front of a fixture that answers only to the stored key."""
    with Hushgate(tmp_path_factory.mktemp("gateway")) as hushgate:
        served = hushgate.serve()
        served.add_server("fixture", gated_url, {"x-api-key": KEY})
        url = f"{served.url}/mcp/fixture"
        yield SimpleNamespace(url=url, token=served.add_client(), env=hushgate.env)
