import asyncio
import shlex
import subprocess

import pytest
from aiohttp import web

from tests.admin.harnesses.helpers import KEY, URL, commit_all, store, write
from tests.support.hushgate import PROGRAM
from tests.support.upstream import result

ANY_PORT = {"HUSHGATE_LISTEN": "127.0.0.1:0"}


@pytest.fixture
def healthy(hushgate, context, home, closed_port):
    """A running gateway and an installed harness."""
    served = hushgate.serve(**ANY_PORT)
    hushgate.run("add", "demo", closed_port, "-H", f"x-api-key: {KEY}")
    hushgate.run("install", "cursor")
    return served


def problems(hushgate, check=None, **options):
    report = hushgate.json("doctor", status=None, **options)
    assert KEY not in str(report)
    found = [each for each in report["items"] if each["status"] == "problem"]
    assert report["ok"] == (not found) and all(each["fix"] for each in found)
    return [each for each in found if check in (None, each["check"])]


def assert_fixed_by_its_command(hushgate, check, **env):
    (finding,) = problems(hushgate, check, **env)
    command = finding["fix"].replace("hushgate ", f"{shlex.quote(PROGRAM)} ", 1)
    subprocess.run(command, shell=True, env=hushgate.env | env, input=b"y\n", check=True)
    assert problems(hushgate, check, **env) == []


def test_a_sound_set_up_passes_and_a_stopped_gateway_does_not(hushgate, home):
    served = hushgate.serve(**ANY_PORT)
    hushgate.run("install", "cursor")
    assert "All is well" in hushgate.run("doctor").stdout
    served.stop()
    assert "hushgate service install" in hushgate.run("doctor", status=1).stdout


@pytest.mark.parametrize(
    "name", ["hushgate-home", "hushgate-home/key", "hushgate-home/clients/cursor.token"]
)
def test_an_open_file_or_home(hushgate, healthy, name):
    (hushgate.folder / name).chmod(0o755)
    assert_fixed_by_its_command(hushgate, "permissions")


def test_each_fault_of_an_installed_config_is_fixed_by_its_command(
    hushgate, healthy, home, closed_port
):
    path = home / ".cursor/mcp.json"
    assert problems(hushgate, "config") == []
    path.chmod(0o644)
    assert_fixed_by_its_command(hushgate, "permissions")
    for spoil in (
        lambda: write(path, path.read_text().replace("/mcp/demo", "/mcp/typo")),
        path.unlink,
        lambda: healthy.add_server("by-api", closed_port),
        lambda: (healthy.stop(), hushgate.serve(**ANY_PORT)),
        lambda: commit_all(home),
    ):
        spoil()
        assert_fixed_by_its_command(hushgate, "config")
    hushgate.run("client", "revoke", "cursor")
    assert_fixed_by_its_command(hushgate, "config")


def test_a_proxy_that_would_get_the_token(hushgate, healthy, closed_port):
    proxy = {"HTTP_PROXY": closed_port}
    assert len(problems(hushgate, "proxy", **proxy)) == 2
    assert problems(hushgate, "proxy", NO_PROXY="127.0.0.1", **proxy) == []
    hushgate.run("install", "--repair", **proxy)
    assert problems(hushgate, "proxy", **proxy) == []


def test_a_plaintext_key(hushgate, home):
    entry = {"command": "server", "env": {"API_KEY": KEY}}
    write(home / ".gemini/settings.json", {"mcpServers": {"demo": entry}})
    assert_fixed_by_its_command(hushgate, "plaintext")


@pytest.mark.parametrize(
    ("harness", "name", "text"),
    [
        ("codex", ".codex/config.toml", f'[mcp_servers.demo]\nurl = "{URL}"'),
        ("opencode", "opencode.json", {"mcp": {"demo": {"type": "remote", "url": URL}}}),
    ],
)
def test_a_project_entry_that_would_inherit_the_token(
    hushgate, healthy, project, harness, name, text
):
    hushgate.run("install", harness)
    write(project / name, text)
    (finding,) = problems(hushgate, "inheritance", cwd=project)
    assert "headers.Authorization" in finding["message"]


def test_a_lost_key_does_not_stop_the_other_checks(hushgate, context, home):
    (hushgate.home / "key").unlink()
    write(home / ".cursor/mcp.json", "{")
    assert [each["check"] for each in problems(hushgate)] == ["store", "plaintext"]


async def test_upstreams_are_tested_side_by_side_and_changed_tools_show(
    hushgate, context, upstream
):
    tool = {"name": "find", "inputSchema": {"type": "object"}}
    keys, both = set(), asyncio.Event()

    async def answer(request, seen):
        keys.add(seen.headers["x-api-key"])
        if len(keys) == 2:
            both.set()
        await both.wait()
        if seen.headers["x-api-key"] != KEY:
            return web.Response(status=401)
        if "id" not in seen.json:
            return web.Response(status=202)
        if seen.json["method"] == "server/discover":
            return web.Response(status=400)
        server = {"protocolVersion": "2025-06-18", "serverInfo": {"name": "a", "version": "1"}}
        return web.json_response(
            result(seen, {**server, "capabilities": {"tools": {}}, "tools": [tool]})
        )

    upstream.handler = answer
    store(context, "good", upstream.url)
    store(context, "bad", upstream.url, headers={"x-api-key": "wrong"}, project="shop")
    done = await asyncio.to_thread(hushgate.run, "doctor", status=1)
    assert "2 of 2" in done.stderr and "good: Found 1 tool" in done.stdout
    assert "hushgate header set bad --project shop x-api-key" in done.stdout
    tool["description"] = "Now it says something else."
    (finding,) = await asyncio.to_thread(problems, hushgate, "tools")
    assert "good has new or changed tools: find" in finding["message"]
