import pytest

from tests.support.oauth_server import OAuthServer
from tests.support.postgres import cluster  # noqa: F401


@pytest.fixture
def provider():
    with OAuthServer() as server:
        yield server
