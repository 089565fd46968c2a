import pytest

from tests.support.postgres import cluster  # noqa: F401
from tests.team.rig import Certificates, Team


@pytest.fixture
def certificates(tmp_path):
    return Certificates(tmp_path)


@pytest.fixture
def team(tmp_path, cluster):  # noqa: F811
    with Team(tmp_path, cluster.new_database()) as replicas:
        yield replicas
