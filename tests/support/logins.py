"""Signing in as a user does, on the command line or through the API."""

import subprocess
from contextlib import contextmanager

from tests.support.hushgate import fetch
from tests.support.oauth_server import consent

_PIPES = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "stderr": subprocess.STDOUT}


@contextmanager
def started_login(hushgate, *arguments, secret=None):
    """Yields the process, and the address that it printed (None if it ended first)."""
    with hushgate.start("login", *arguments, text=True, **_PIPES) as process:
        try:
            if secret:
                process.stdin.write(secret)
                process.stdin.close()
            process.said = ""
            for line in process.stdout:
                process.said += line
                if line.startswith("http"):
                    break
            else:
                line = ""
            yield process, line.strip() or None
            process.said += process.stdout.read()
        except BaseException:
            process.kill()
            raise


def login(hushgate, *arguments, status=0, secret=None):
    """Returns all that the command said."""
    with started_login(hushgate, *arguments, secret=secret) as (process, url):
        if url:
            fetch("GET", consent(url))
    assert status in (None, process.returncode), process.said
    return process.said


def api_login(served, name, finisher=None, **fields):
    body = {"redirectOrigin": served.admin_url, **fields}
    started = served.api("POST", f"/servers/{name}/login", body)
    assert started.status == 200, started.body
    callback = {"callbackUrl": consent(started.json["authorizationUrl"])}
    finished = (finisher or served).api("POST", "/logins/finish", callback)
    assert finished.status == 200, finished.body
