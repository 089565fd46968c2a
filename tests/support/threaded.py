"""An async test server for a test that blocks, as one that drives a browser does."""

from contextlib import contextmanager

from anyio.from_thread import start_blocking_portal


@contextmanager
def in_thread(server):
    with start_blocking_portal() as portal, portal.wrap_async_context_manager(server) as entered:
        yield entered
