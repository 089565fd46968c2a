"""Serving the page's files. They hold no data, so they need no sign-in."""

import asyncio
from functools import cache
from pathlib import Path

from aiohttp import web

_FOLDER = Path(__file__).with_name("static")
# Our own table: on Windows, `mimetypes` reads the registry, which may call a script plain text.
_TYPES = {
    ".html": "text/html",
    ".js": "text/javascript",
    ".css": "text/css",
    ".svg": "image/svg+xml",
}
_POLICY = "; ".join(
    (
        "default-src 'none'",
        "script-src 'self'",
        "style-src 'self'",
        "img-src 'self'",
        "connect-src 'self'",
        "base-uri 'none'",
        "form-action 'none'",
        "frame-ancestors 'none'",
        # With no policy allowed, the browser refuses every way of turning text into markup.
        "require-trusted-types-for 'script'",
        "trusted-types 'none'",
    )
)


@cache
def _files() -> dict[str, tuple[bytes, str]]:
    """Read at first use, and all together, so that an upgrade cannot mix two versions."""
    return {
        path.relative_to(_FOLDER).as_posix(): (path.read_bytes(), _TYPES[path.suffix])
        for path in _FOLDER.rglob("*")
        if path.suffix in _TYPES
    }


async def serve_file(request: web.Request) -> web.Response:
    found = (await asyncio.to_thread(_files)).get(request.match_info.get("name", "index.html"))
    if found is None:
        raise web.HTTPNotFound
    headers = {"Content-Security-Policy": _POLICY}
    return web.Response(body=found[0], content_type=found[1], charset="utf-8", headers=headers)
