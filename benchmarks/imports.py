"""`hushgate import` on ten configs with 200 servers, one a 5 MB file, and on ten times as much."""

import json

import tomlkit

from benchmarks.figures import Figure, ratios
from benchmarks.messages import KEY, filler
from benchmarks.rig import timed

JSON_CONFIGS = {
    ".gemini/settings.json": "mcpServers",
    ".config/opencode/opencode.json": "mcp",
    ".config/amp/settings.json": "amp.mcpServers",
    ".cursor/mcp.json": "mcpServers",
    ".config/Code/User/mcp.json": "servers",
    ".codeium/windsurf/mcp_config.json": "mcpServers",
    ".config/zed/settings.json": "context_servers",
}


def _entries(prefix, count, headers="headers", **fields):
    return {
        name: {"url": f"http://127.0.0.1:9/{name}", headers: {"x-api-key": KEY + name}, **fields}
        for name in (f"{prefix}-{n}" for n in range(count))
    }


def _claude_config(scale):
    history = [{"display": filler(85, n), "pastedContents": {}} for n in range(95)]
    projects = {f"/src/p{n}": {"history": history, "mcpServers": {}} for n in range(300 * scale)}
    for n in range(10 * scale):
        projects[f"/src/p{n}"]["mcpServers"] = _entries(f"p{n}", 1, type="http")
    return {"projects": projects, "mcpServers": _entries("claude", 10 * scale, type="http")}


def _configs(scale):
    count = 20 * scale
    yield ".claude.json", json.dumps(_claude_config(scale), indent=2)
    for n, (path, key) in enumerate(JSON_CONFIGS.items()):
        yield path, json.dumps({key: _entries(f"json{n}", count)}, indent=2)
    codex, vibe = (
        _entries("codex", count, "http_headers"),
        _entries("vibe", count, transport="http"),
    )
    yield ".codex/config.toml", tomlkit.dumps({"mcp_servers": codex})
    listed = [{"name": name, **entry} for name, entry in vibe.items()]
    yield ".vibe/config.toml", tomlkit.dumps({"mcp_servers": listed})


def _import_ms(rig, scale):
    """Beyond the time that it takes with nothing to import."""
    hushgate = rig.hushgate
    hushgate.env["HUSHGATE_MAX_SERVERS"] = "5000"
    rig.serve()
    start_up = timed(hushgate.run, "import", "--yes")
    for name, text in _configs(scale):
        path = hushgate.user_home / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(text)
    whole = timed(hushgate.run, "import", "--yes")
    assert len(hushgate.json("list", "--all")["items"]) == 200 * scale
    return whole - start_up


def measure(rig):
    usual, large = (
        [_import_ms(rig.another(f"{scale}-{n}"), scale) for n in range(3)] for scale in (1, 10)
    )
    yield Figure("200 servers, beyond start-up", usual, "ms", at_most=2000)
    yield Figure("2,000 servers and 50 MB, over that", ratios(large, usual), "x", at_most=15)
