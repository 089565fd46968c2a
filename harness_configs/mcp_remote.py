"""Recognising a command that only bridges to a URL through mcp-remote."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

_PROGRAM = re.compile(r"(?i)(.*[/\\])?mcp-remote(@[^/\\]+|\.cmd|\.exe)?")
_LAUNCHER = re.compile(
    r"(?i)(.*[/\\])?(cmd|npx|npm|bunx|bun|pnpx|pnpm|yarn|node)(\.cmd|\.exe)?"
    r"|/[cds]|dlx|exec|x|--?[a-z-]*"
)
# Flags that mean nothing once the gateway makes the call. The number is a port for OAuth.
_IDLE = re.compile(r"--(allow-http|debug|silent|no-oauth|enable-proxy)|\d+")


@dataclass(repr=False)
class McpRemote:
    url: str = ""
    headers: list[str] = field(default_factory=list)
    transport: str | None = None


def parse_mcp_remote(argv: Sequence[str], env: Mapping[str, str]) -> McpRemote | None:
    """None also when it is told to do more, such as hide tools. It is then sealed as it is."""
    programs = [index for index, word in enumerate(argv) if _PROGRAM.fullmatch(word)]
    if not programs or not all(map(_LAUNCHER.fullmatch, argv[: programs[0]])):
        return None
    if any(name.upper().startswith(("NODE_EXTRA_CA", "NODE_TLS", "HTTPS_PROXY")) for name in env):
        return None
    found = McpRemote()
    words = iter(argv[programs[0] + 1 :])
    for word in words:
        if word == "--header" and ":" in (line := next(words, "")):
            found.headers.append(line)
        elif word == "--transport":
            found.transport = next(words, None)
        elif not found.url and word.startswith(("http://", "https://", "${")):
            found.url = word
        elif not _IDLE.fullmatch(word):
            return None
    return found if found.url else None
