"""What a tool policy and a secret reference cost, each against a gateway that has none."""

from benchmarks.client import Client, WrongReply
from benchmarks.figures import Figure, ratios
from benchmarks.load import Target, cpu_per_call
from benchmarks.messages import KEY

RULES = {
    "allow": [f"group_{n}_*" for n in range(48)] + ["tool_*", "ec*o"],
    "deny": [f"*_danger_{n}" for n in range(49)] + ["tool_*7"],
}


def _over(plain, other):
    ours, base = cpu_per_call([other, plain])
    return ratios(ours, base)


def _calls(rig, url):
    rig.serve()
    plain = Target(rig.pid, rig.add_server("plain", url))
    other = rig.another("other")
    other.serve()
    ruled = Target(other.pid, other.add_server("ruled", url, tools=RULES))
    yield Figure("CPU a call under 100 rules, over none", _over(plain, ruled), "x", at_most=1.1)

    (key_file := rig.folder / "key").write_text(KEY)
    other.served.add_server("referring", url)
    other.hushgate.run("header", "set", "referring", "x-api-key", "--from-file", key_file)
    referring = Target(other.pid, other.client("referring"))
    yield Figure("CPU a call with a reference, over a stored key", _over(plain, referring), "x")
    beside = Target(other.pid, other.add_server("beside", url))
    name = "CPU a call to a plain server beside that one, over one alone"
    yield Figure(name, _over(plain, beside), "x", at_most=1.05)


def _filtering(rig, url, count):
    """Added ms in each round. The rules hide a tenth of the tools."""
    url = f"{url}?tools={count}"
    direct = Client(url, {"x-api-key": KEY})
    ruled = rig.add_server(f"tools-{count}", url, tools=RULES)

    def list_ms(client, expected):
        if len(client.list_tools()) != expected:
            raise WrongReply("the list was not filtered as the rules say")
        return client.seconds * 1000

    return [list_ms(ruled, count * 9 // 10) - list_ms(direct, count) for _ in range(10)][1:]


def measure(rig):
    url = rig.upstream().url
    yield from _calls(rig, url)
    small, large = _filtering(rig, url, 1000), _filtering(rig, url, 10_000)
    yield Figure("filtering 1,000 tools (2 MB): added to a direct call", small, "ms", at_most=20)
    yield Figure("filtering 10,000 tools (20 MB): added", large, "ms")
    yield Figure("ten times the tools, over the first", ratios(large, small), "x", at_most=15)
