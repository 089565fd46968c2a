"""The master key in GNOME Keyring, on a session bus of the test's own."""

import os
import shutil
import subprocess
import sys

import pytest

from tests.store.helpers import fill, home_bytes, refusal
from tests.support.hushgate import fetch, wait_for
from tests.support.parts import need

BUS = "DBUS_SESSION_BUS_ADDRESS"
# With no service folders, the bus starts nothing by itself, such as a second keyring or a prompt.
BUS_CONFIG = """<busconfig><type>session</type><listen>unix:tmpdir=/tmp</listen>
<policy context="default"><allow own="*"/><allow send_destination="*"/><allow receive_sender="*"/>
</policy></busconfig>"""
COLLECTION = "import secretstorage as s; c = s.get_default_collection(s.dbus_init()); "


class Keyring:
    def __init__(self, env):
        self._env = env

    def run(self, code):
        command = [sys.executable, "-c", COLLECTION + code]
        return subprocess.run(command, env=self._env, capture_output=True, text=True, timeout=60)

    def entries(self):
        done = self.run("print(*(item.get_secret().decode() for item in c.get_all_items()))")
        assert done.returncode == 0, done.stderr
        return done.stdout.split()


@pytest.fixture
def engine():
    return "sqlite"


@pytest.fixture
def keyring(hushgate):
    need(shutil.which("gnome-keyring-daemon"), "GNOME Keyring", "keyring")
    config = hushgate.folder / "bus.conf"
    config.write_text(BUS_CONFIG)
    command = ["dbus-daemon", f"--config-file={config}", "--print-address"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as bus:
        hushgate.env[BUS] = bus.stdout.readline().strip()
        env = hushgate.env | {"XDG_RUNTIME_DIR": str(hushgate.user_home)}
        command = ["gnome-keyring-daemon", "--foreground", "--unlock", "--components=secrets"]
        with subprocess.Popen(command, env=env, stdin=subprocess.PIPE) as daemon:
            try:
                daemon.stdin.write(b"login password")
                daemon.stdin.close()
                wait_for(lambda: Keyring(env).run("").returncode == 0, 60)
                yield Keyring(env)
            finally:
                daemon.kill()
                bus.terminate()


def names(hushgate, **env):
    return [server["name"] for server in hushgate.json("list", **env)["items"]]


def test_the_key_moves_into_the_keyring_and_back_under_a_running_gateway(hushgate, keyring):
    hushgate.run("add", "s0", "https://mcp.example.com/mcp", "--transport=http")
    served, key = hushgate.serve(), hushgate.home / "key"
    original = key.read_bytes()
    key.with_name(".key.left-by-a-crash").write_bytes(original)

    assert "OS keyring" in hushgate.run("key", "move", "keyring").stdout
    assert original.strip() not in home_bytes(hushgate)
    assert keyring.entries() == [original.hex()]
    assert fetch("GET", f"{served.url}/health").status == 200
    assert hushgate.json("key", "status")["keptIn"] == "keyring"

    hushgate.run("key", "replace")
    [replaced] = keyring.entries()
    assert replaced != original.hex() and not key.exists()
    assert fetch("GET", f"{served.url}/health").status == 200
    bus = hushgate.env.pop(BUS)  # as a harness starts `hushgate stdio`
    assert names(hushgate) == ["s0"]

    hushgate.run("key", "move", "file", **{BUS: bus})
    assert key.read_bytes().hex() == replaced and keyring.entries() == []
    assert names(hushgate) == ["s0"]


def test_a_key_of_raw_bytes_survives_both_moves(hushgate, keyring):
    hushgate.home.mkdir()
    (hushgate.home / "key").write_bytes(raw := b"\n" + os.urandom(30) + b" ")
    hushgate.run("key", "move", "keyring")
    hushgate.run("key", "move", "keyring")
    hushgate.run("key", "move", "file")
    assert (hushgate.home / "key").read_bytes() == raw


@pytest.mark.parametrize(
    ("trouble", "cause"),
    [("c.lock()", "Unlock it"), ("next(c.get_all_items()).delete()", "has no entry")],
)
def test_a_locked_or_emptied_keyring_stops_a_start_but_not_a_running_gateway(
    hushgate, context, keyring, trouble, cause
):
    fill(context)
    hushgate.run("key", "move", "keyring")
    served = hushgate.serve()
    assert keyring.run(trouble).returncode == 0
    assert cause in refusal(hushgate.run("list", status=1))
    assert not (hushgate.home / "key").exists()
    assert fetch("GET", f"{served.url}/health").status == 200


@pytest.mark.parametrize("backend", ["fail", "null"])
def test_without_a_keyring_the_file_stays(hushgate, context, backend):
    fill(context, 1)
    env = {"PYTHON_KEYRING_BACKEND": f"keyring.backends.{backend}.Keyring"}
    assert "No OS keyring" in refusal(hushgate.run("key", "move", "keyring", status=1, **env))
    assert hushgate.json("key", "status")["keptIn"] == "file"
    assert names(hushgate) == ["s0"]


def test_a_named_key_file_is_not_moved(hushgate, context):
    env = {"HUSHGATE_KEY_FILE": str(hushgate.home / "key")}
    assert "never changes" in refusal(hushgate.run("key", "move", "keyring", status=1, **env))
    assert (hushgate.home / "key").exists()
