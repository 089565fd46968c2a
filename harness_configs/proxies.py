"""Whether a harness would send a call to loopback, and its token, through a proxy."""

import re
from collections.abc import Mapping
from urllib.parse import urlsplit

from contract.settings import is_loopback

# Some harnesses use HTTPS_PROXY for plain http too.
_PROXIES = ("HTTP_PROXY", "HTTPS_PROXY", "ALL_PROXY")


def proxy_in_the_way(url: str, environ: Mapping[str, str]) -> str | None:
    """The name of the variable that would take a call to `url` off this machine."""
    host = urlsplit(url).hostname or ""
    proxies = [name for name, value in environ.items() if name.upper() in _PROXIES and value]
    if not proxies or not is_loopback(host):
        return None
    # Harnesses differ in which spelling wins, so each one that is set must name the host.
    lists = [value for name, value in environ.items() if name.upper() == "NO_PROXY" and value]
    exempt = [each.strip() == "*" or host in re.split(r"[\s,\[\]]+", each) for each in lists]
    return None if exempt and all(exempt) else min(proxies)
