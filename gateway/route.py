"""A stored server or client, with what the forwarding path needs of it worked out once."""

from collections.abc import Iterable
from datetime import datetime
from functools import cached_property

from multidict import CIMultiDict

from contract.credentials import header_credentials, is_long_enough, url_credentials
from contract.records import Client, Header, Server, ToolRules
from contract.secret import Secret
from contract.tool_rules import ToolMatcher
from gateway.redaction.redactor import Redactor


class Injection:
    """The headers to add to a request, and the redactor for their echoes."""

    __slots__ = ("credentials", "headers", "redactor")

    def __init__(self, url: Secret, headers: Iterable[Header], token: Secret | None) -> None:
        self.headers: CIMultiDict[str] = CIMultiDict()
        credentials = list(url_credentials(url))
        for header in headers:
            assert header.value is not None
            self.headers[header.name] = header.value.reveal()
            credentials += header_credentials(header)
        if token:
            self.headers["Authorization"] = f"Bearer {token.reveal()}"
            if is_long_enough(token.reveal()):
                credentials.append(token)
        self.credentials = credentials
        self.redactor = Redactor(credentials)


def _matcher(rules: ToolRules) -> ToolMatcher | None:
    return None if rules == ToolRules() else ToolMatcher(rules)


class Route:
    """A server that passes the rules. An edit makes a new route."""

    def __init__(self, server: Server) -> None:
        self.server = server
        self.name = server.name
        self.key = server.key
        self.has_policy = server.has_policy
        self.has_references = any(header.reference for header in server.headers)
        # Plain: `injection` is all that it needs, and one request is one HTTP exchange.
        self.is_plain = not (
            self.has_references or server.auth_type == "oauth" or server.transport == "sse"
        )

    @cached_property
    def url(self) -> Secret:
        assert self.server.url is not None
        return self.server.url

    @cached_property
    def origin(self) -> str:
        return self.server.host or ""

    @cached_property
    def target(self) -> Secret:
        """Path and query, for the request line."""
        target = self.url.reveal()[len(self.origin) :]
        return Secret(target if target.startswith("/") else f"/{target}")

    @cached_property
    def injected_names(self) -> tuple[str, ...]:
        signed_in = () if self.server.auth_type == "none" else ("Authorization",)
        return (*self.server.header_names, *signed_in)

    @cached_property
    def injection(self) -> Injection:
        return Injection(self.url, self.server.headers, self.server.token)

    @cached_property
    def tools(self) -> ToolMatcher | None:
        return _matcher(self.server.tools)


class Caller:
    """A client. An edit makes a new caller."""

    def __init__(self, client: Client) -> None:
        self.client = client
        self.name = client.name
        self.has_policy = client.tools != ToolRules() or client.calls_per_minute is not None
        self.servers = None if client.servers is None else frozenset(client.servers)
        self.expires_at = (
            datetime.fromisoformat(client.expires_at).timestamp() if client.expires_at else None
        )
        own = [f"{client.project}/"] if client.project else []
        self.scopes = tuple(own if client.project_only else [*own, "/"])  # key prefixes, in order

    @cached_property
    def tools(self) -> ToolMatcher | None:
        return _matcher(self.client.tools)
