import pytest

from tests.support.oauth_server import OAuthServer


@pytest.fixture
def provider():
    with OAuthServer() as server:
        yield server
