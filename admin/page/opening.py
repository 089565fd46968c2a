"""Handing a sign-in link to the user's browser."""

import html
import os
import sys
import webbrowser

from contract.errors import InvalidError
from contract.rules import check_url, url_host
from contract.secret import Secret
from contract.settings import Settings
from store.files import write_private

_SIGNS_OF_A_BROWSER = ("BROWSER", "DISPLAY", "WAYLAND_DISPLAY")


def page_origin(url: str) -> str:
    """The rule for upstreams serves here too: no plain http beyond this machine."""
    checked = check_url(Secret(url), "--url")
    if checked.reveal().rstrip("/") != url_host(checked):
        raise InvalidError("--url", "Give only scheme, host and port: the page is at the root.")
    return url_host(checked)


def open_in_browser(settings: Settings, link: str) -> bool:
    """Any user can read a process's arguments, so the browser gets a private redirecting file."""
    if not _has_desktop():
        return False
    path = settings.home / "sign-in.html"
    refresh = f'<meta http-equiv="refresh" content="0;url={html.escape(link)}">'
    write_private(path, f"<!doctype html><title>hushgate</title>{refresh}".encode())
    return webbrowser.open(path.as_uri())


def _has_desktop() -> bool:
    """Without one, `webbrowser` picks a text browser, which cannot run the page."""
    is_at_the_screen = sys.platform in ("darwin", "win32") and "SSH_CONNECTION" not in os.environ
    return is_at_the_screen or any(map(os.environ.get, _SIGNS_OF_A_BROWSER))
