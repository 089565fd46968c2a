"""OAuth towards upstreams. The flow is the MCP SDK's; its state lies sealed in the store."""

import asyncio
import importlib
from functools import cache, partial
from typing import TYPE_CHECKING, cast

if TYPE_CHECKING:
    from gateway.oauth.sdk import Sdk

_import_sdk = cache(partial(importlib.import_module, "gateway.oauth.sdk"))


async def load_sdk() -> "type[Sdk]":
    """The only way to `mcp`. Importing it takes half a second, which calls must not wait for."""
    return cast("type[Sdk]", (await asyncio.to_thread(_import_sdk)).Sdk)
