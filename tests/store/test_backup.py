import hashlib
import os
import pty
import stat

import msgspec
import pytest

from admin.service import backups, clients, servers
from contract.api import ClientCreate
from contract.errors import HushgateError
from contract.secret import Secret
from store import backup
from store.kinds import CLIENTS, Kind
from tests.store import workers
from tests.store.helpers import PASSPHRASE, draft, fill, refusal, snapshot, sql, stored_keys
from tests.support.calls import Door, result_text, tool_call


def contents_of(context):
    with context.store.read() as tx:
        return backup.collect(tx)


@pytest.fixture(scope="module")
def small_backup():
    record = backup.SavedRecord("note", "a", "{}", "", '"text"')
    return backup.encrypt(backup.Contents(1, "", [record], []), Secret(PASSPHRASE))


@pytest.mark.parametrize("target_engine", ["sqlite", "postgres"])
def test_a_backup_carries_everything_to_a_new_home(hushgate, context, new_hushgate, target_engine):
    expected = fill(context)
    clients.add(context, ClientCreate(name="laptop"))
    with context.store.write() as tx:
        tx.put(Kind("from-a-later-feature", str), "x", "kept")
        tx.touch(CLIENTS, ["laptop"])
    before, file = contents_of(context), hushgate.folder / "all.backup"

    wrote = hushgate.run("backup", file, stdin=f"{PASSPHRASE}\n")
    assert "3 servers, 1 client, 1 other record" in wrote.stdout
    assert stat.S_IMODE(file.stat().st_mode) == 0o600
    for plain in (b"canary", b"example.com", b"x-api-key", b"laptop"):
        assert plain not in file.read_bytes()
    assert contents_of(context).audit[-1].action == "store.backup"

    target = new_hushgate(target_engine)
    restored = target.run("restore", file, stdin=f"\ufeff{PASSPHRASE}\r\n")
    assert "hushgate install" in restored.stdout
    after = contents_of(target.context())
    assert after.records == before.records
    assert after.audit[:-1] == before.audit and after.audit[-1].action == "store.restore"
    assert stored_keys(target) == expected
    assert (target.home / "key").read_bytes() != (hushgate.home / "key").read_bytes()


async def test_a_running_gateway_serves_what_is_restored(hushgate, new_hushgate, http, upstream):
    source = new_hushgate("sqlite")
    door = Door(source.serve(), http, upstream.url)
    served = hushgate.serve()
    backups.restore(hushgate.context(), contents_of(source.context()))
    answer = await door.send(tool_call(), url=f"{served.url}/mcp/{door.name}")
    assert result_text(answer) == "ok"


def resummed(data):
    return data[:-32] + hashlib.sha256(data[:-32]).digest()


@pytest.mark.parametrize(
    ("change", "passphrase", "cause"),
    [
        (lambda data: data, "another passphrase", "Wrong passphrase"),
        (lambda data: data, "", "Expected one line"),
        (lambda data: data[:-1], PASSPHRASE, "damaged or cut short"),
        (lambda data: data[:20], PASSPHRASE, "damaged or cut short"),
        (lambda data: data.replace(b"\n", b"\r\n"), PASSPHRASE, "damaged or cut short"),
        (lambda data: resummed(data[:60] + data[61:]), PASSPHRASE, "Wrong passphrase"),
        (lambda data: resummed(data.replace(b"-1\n", b"-2\n", 1)), PASSPHRASE, "newer hushgate"),
        (lambda data: b"", PASSPHRASE, "not a hushgate backup"),
        (lambda data: b"SQLite format 3\0" * 9, PASSPHRASE, "not a hushgate backup"),
    ],
)
def test_a_bad_file_or_passphrase_changes_nothing(
    new_hushgate, small_backup, change, passphrase, cause
):
    hushgate = new_hushgate("sqlite")
    file = hushgate.folder / "bad"
    file.write_bytes(change(small_backup))
    done = hushgate.run("restore", file, stdin=passphrase, status=None)
    assert done.returncode and cause in refusal(done)
    assert not hushgate.home.exists()


def test_a_backup_of_a_newer_store_is_refused():
    data = backup.encrypt(backup.Contents(99, "", [], []), Secret("caf\u00e9 au lait"))
    with pytest.raises(HushgateError, match="backup has format 99"):
        backup.decrypt(data, Secret("cafe\u0301 au lait"))  # the same words, typed elsewhere


def test_a_restore_never_overwrites(hushgate, context):
    fill(context)
    before = snapshot(hushgate)
    with pytest.raises(HushgateError, match="not empty"):
        backups.restore(context, contents_of(context))
    assert snapshot(hushgate) == before


def test_an_emptied_store_keeps_its_own_trail_after_the_restored_one(context):
    fill(context, 1)
    with context.store.write() as tx:
        tx.put(Kind("left-over", str), "x", "in both")
    saved = contents_of(context)
    servers.remove(context, None, "s0")
    backups.restore(context, saved)
    actions = [entry.action for entry in contents_of(context).audit]
    assert actions == ["server.add", "server.add", "server.remove", "store.restore"]


def test_a_restore_that_is_killed_loads_all_or_nothing(hushgate, new_hushgate):
    source = new_hushgate("sqlite").context()
    expected = fill(source)
    for _ in workers.kill_at_each_step(workers.restore, hushgate.env, contents_of(source)):
        assert stored_keys(hushgate) == {}
    assert stored_keys(hushgate) == expected


def test_a_damaged_project_server_still_hides_the_personal_one(hushgate, context, new_hushgate):
    fill(context, 1)
    servers.add(context, draft("s0", "web"))
    sql(hushgate, "UPDATE records SET sealed = ? WHERE name = 'web/s0'", b"x" * 60)
    saved, target = contents_of(context), new_hushgate("sqlite")
    assert saved.damaged == [("server", "web/s0")]
    backups.restore(
        target.context(), msgspec.json.decode(msgspec.json.encode(saved), type=type(saved))
    )
    assert stored_keys(target) == stored_keys(hushgate)


def test_a_backup_replaces_only_a_backup_and_only_when_told(new_hushgate, small_backup):
    hushgate = new_hushgate("sqlite")
    context, file = hushgate.context(), hushgate.folder / "old.backup"
    file.write_bytes(small_backup)
    for path, passphrase, force, cause in [
        (file, PASSPHRASE, False, "--force"),
        (file, PASSPHRASE, True, "has no server"),
        (file, "short", True, "at least 8"),
        (hushgate.home / "key", PASSPHRASE, True, "not a hushgate backup"),
        (hushgate.folder, PASSPHRASE, True, "not a hushgate backup"),
        (file / "below", PASSPHRASE, True, "no folder"),
    ]:
        with pytest.raises(HushgateError, match=cause):
            backups.write(context, path, Secret(passphrase), force=force)
    assert file.read_bytes() == small_backup
    fill(context)
    hushgate.run("backup", file, "--force", stdin=PASSPHRASE)
    assert file.read_bytes() != small_backup


@pytest.mark.parametrize("again", [PASSPHRASE, "a slip of the finger"])
def test_a_terminal_asks_twice_and_shows_nothing(new_hushgate, again):
    hushgate = new_hushgate("sqlite")
    file, (terminal, own) = hushgate.folder / "typed", pty.openpty()
    ends = dict.fromkeys(("stdin", "stdout", "stderr"), own)
    process = hushgate.start("backup", file, start_new_session=True, **ends)
    shown = b""
    for prompt, typed in ((b"Passphrase:", PASSPHRASE), (b"again:", again), (b".\r\n", "")):
        while prompt not in shown:
            shown += os.read(terminal, 1024)
        os.write(terminal, f"{typed}\n".encode())
    assert (process.wait(60) == 0) == file.exists() == (again == PASSPHRASE)
    assert PASSPHRASE.encode() not in shown
    os.close(terminal)
    os.close(own)
