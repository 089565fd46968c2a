"""Client credentials. The SDK's server lacks this grant; the conformance suite's has it too."""

import asyncio
import ssl
from urllib.parse import parse_qs

import pytest
import trustme
from aiohttp import web

from tests.support.calls import result_text, tool_call
from tests.support.upstream import Upstream, text_result

SECRET = "canary-machine-secret-3c9a1f"


class Issuer:
    def __init__(self, upstream):
        self.upstream, self.grants, self.valid = upstream, [], set()
        upstream.handler = self._handle

    async def _handle(self, request, seen):
        origin = self.upstream.origin
        if "oauth-protected-resource" in seen.target:
            return web.json_response(
                {"resource": self.upstream.url, "authorization_servers": [origin]}
            )
        if "oauth-authorization-server" in seen.target:
            return web.json_response({"issuer": origin, "token_endpoint": f"{origin}/token"})
        if seen.target == "/token":
            if SECRET not in seen.body.decode():
                return web.json_response({"error": "invalid_client"}, status=401)
            self.grants.append(parse_qs(seen.body.decode()))
            self.valid = {token := f"canary-token-{len(self.grants)}"}
            return web.json_response({"access_token": token, "expires_in": 3600})
        if seen.headers.get("Authorization", "").removeprefix("Bearer ") not in self.valid:
            return web.Response(status=401)
        return web.json_response(text_result(seen, SECRET))


async def test_a_machine_gets_a_new_token_by_itself(hushgate, make_door, upstream):
    issuer, door = Issuer(upstream), make_door(served=hushgate.serve())
    options = ["--client-credentials", "--client-id", "ci", "--scope", "read write"]
    await asyncio.to_thread(hushgate.run, "login", door.name, *options, stdin=f"{SECRET}\n")
    issuer.valid = set()
    answers = await asyncio.gather(*(door.send(tool_call()) for _ in range(20)))
    assert {result_text(answer) for answer in answers} == {"[redacted]"}
    asked = [(g["grant_type"], g["scope"], g["resource"]) for g in issuer.grants]
    assert asked == [(["client_credentials"], ["read write"], [upstream.url])] * 2
    assert not any("x-api-key" in s.headers for s in upstream.seen if s.target != "/mcp")


async def test_oauth_requests_trust_the_servers_ca_and_no_proxy_on_loopback(hushgate, tmp_path):
    async def run(*arguments, status=0):
        env = {"HTTPS_PROXY": proxy.origin, "stdin": SECRET, "status": status}
        return await asyncio.to_thread(hushgate.run, *arguments, **env)

    authority, tls = trustme.CA(), ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    authority.issue_cert("localhost").configure_cert(tls)
    authority.cert_pem.write_to_path(tmp_path / "ca.pem")
    login = ["login", "a", "--client-credentials", "--client-id", "ci"]
    async with Upstream(tls) as upstream, Upstream() as proxy:
        issuer = Issuer(upstream)
        await run("add", "a", upstream.url)
        assert "--ca-file" in (await run(*login, status=1)).stderr
        await run("edit", "a", "--ca-file", tmp_path / "ca.pem")
        await run(*login)
    assert (len(issuer.grants), proxy.seen) == (1, [])


@pytest.mark.parametrize(
    "options",
    [
        ["--client-credentials"],
        ["--client-id", "a", "--redirect-uri", "http://example.com/"],
        ["--client-id", "a", "--client-metadata-url", "https://a.example/client.json"],
        ["--client-metadata-url", "https://a.example"],
        ["--scope", 'a"b'],
        ["--client-id", "a", "--issuer", "{origin}", "--private-key", "-"],
    ],
)
def test_options_that_cannot_work_are_refused(hushgate, provider, options):
    hushgate.run("add", "a", provider.url, "--transport", "http")
    options = [option.format(origin=provider.origin) for option in options]
    assert SECRET not in hushgate.run("login", "a", *options, stdin=SECRET, status=2).stderr
