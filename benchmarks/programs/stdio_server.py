"""The least that mcp-proxy can stand before: an MCP server on stdio with an `echo` tool."""

import json
import sys

for line in sys.stdin:
    message = json.loads(line)
    if "id" in message:
        params = message.get("params") or {}
        result = {
            "initialize": {
                "protocolVersion": params.get("protocolVersion"),
                "capabilities": {"tools": {}},
                "serverInfo": {"name": "stdio", "version": "1"},
            },
            "tools/list": {"tools": [{"name": "echo", "inputSchema": {"type": "object"}}]},
            "tools/call": {"content": [{"type": "text", **params.get("arguments", {})}]},
        }.get(message["method"], {})
        print(json.dumps({"jsonrpc": "2.0", "id": message["id"], "result": result}), flush=True)
