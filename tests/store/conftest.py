"""Every test here that uses `hushgate` or `context` runs on both engines."""

import itertools
from contextlib import ExitStack

import pytest

from tests.support.hushgate import Hushgate
from tests.support.postgres import cluster  # noqa: F401


@pytest.fixture(params=["sqlite", "postgres"])
def engine(request):
    return request.param


@pytest.fixture
def new_hushgate(request, tmp_path):
    """Makes a home with a store of its own."""
    numbers = itertools.count()
    with ExitStack() as stack:

        def make(engine):
            program = stack.enter_context(Hushgate(tmp_path / f"machine-{next(numbers)}"))
            if engine == "postgres":
                url = request.getfixturevalue("cluster").new_database()
                program.env["HUSHGATE_DATABASE_URL"] = url
            return program

        yield make


@pytest.fixture
def hushgate(new_hushgate, engine):
    return new_hushgate(engine)
