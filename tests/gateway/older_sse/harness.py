from tests.support.calls import rpc


def hello(capabilities=None):
    client = {"name": "tests", "version": "1"}
    params = {"protocolVersion": "2025-11-25", "capabilities": capabilities or {}}
    return rpc("initialize", params | {"clientInfo": client}, id=0)


async def begin(door, capabilities=None):
    """Shake hands, and return the headers of the session."""
    answer = await door.send(hello(capabilities))
    assert answer.status == 200, answer.body
    session = {"Mcp-Session-Id": answer.headers["Mcp-Session-Id"]}
    assert (await door.send(rpc("notifications/initialized", id=None), session)).status == 202
    return session
