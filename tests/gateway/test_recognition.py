"""What `add` and `test` find out about an upstream."""

import asyncio
import socket

import pytest
from aiohttp import web

from tests.support.calls import reason, rpc

METADATA = {
    "/.well-known/oauth-protected-resource/mcp": {"authorization_servers": ["https://a.example"]},
    "/.well-known/oauth-authorization-server": {"token_endpoint": "https://a.example/token"},
}


@pytest.mark.parametrize("published", [*METADATA, None])
async def test_a_bare_401_means_oauth_only_if_metadata_is_published(hushgate, upstream, published):
    async def handle(request, seen):
        if seen.target == published:
            return web.json_response(METADATA[published])
        return web.Response(status=401, headers={"WWW-Authenticate": 'Bearer realm="x"'})

    upstream.handler = handle
    added = await asyncio.to_thread(hushgate.run, "add", "a", upstream.url)
    tested = await asyncio.to_thread(hushgate.json, "test", "a", status=1)
    assert ("`hushgate login a`" in added.stdout) == bool(published)
    assert tested["failedStep"] == ("sign-in" if published else "key refused")


async def test_a_harness_hears_of_oauth_too(make_door, upstream):
    async def challenge(request, seen):
        header = f'Bearer resource_metadata="{upstream.origin}/metadata"'
        return web.Response(status=401, headers={"WWW-Authenticate": header})

    upstream.handler = challenge
    assert reason(await make_door(headers={}).send(rpc("ping"))) == (424, "login_needed")
    assert len(upstream.seen) == 1


def test_add_succeeds_when_the_upstream_is_silent_or_away(hushgate):
    with socket.socket() as place:
        place.bind(("127.0.0.1", 0))
        url = f"http://127.0.0.1:{place.getsockname()[1]}/mcp"
        assert not hushgate.run("add", "away", url).stderr
        place.listen()
        assert not hushgate.run("add", "silent", url).stderr


async def test_add_does_not_wait_for_a_name_lookup_that_hangs(hushgate, upstream, tmp_path):
    hang = "import socket, time; socket.getaddrinfo = lambda *_, **__: time.sleep(1000)"
    (tmp_path / "sitecustomize.py").write_text(hang)
    assert "Added" in hushgate.run("add", "a", upstream.url, PYTHONPATH=tmp_path).stdout


async def test_nothing_is_sent_when_the_transport_is_given(hushgate, upstream):
    await asyncio.to_thread(hushgate.run, "add", "a", upstream.url, "--transport", "http")
    assert upstream.seen == []
