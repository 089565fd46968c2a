import shutil

import pytest

from admin.service import keys, servers
from contract.errors import ConflictError, KeyProblemError
from store import rotation
from store.kinds import SERVERS, Kind
from tests.store import workers
from tests.store.helpers import draft, fill, home_bytes, key_of, refusal, sql, stored_keys


def key_ids(hushgate):
    """The data keys, which must be exactly those that the records name."""
    ids = {key_id for (key_id,) in sql(hushgate, "SELECT id FROM data_keys")}
    assert ids == {key_id for (key_id,) in sql(hushgate, "SELECT key_id FROM records")}
    return ids


def test_rotation_moves_every_kind_to_one_new_key(hushgate, context):
    expected, other = fill(context), Kind("from-a-later-feature", str)
    with context.store.write() as tx:
        tx.put(other, "x", "kept")
        revision = tx.revision()
    old = key_ids(hushgate)

    assert "Sealed 4 records" in hushgate.run("key", "rotate").stdout
    assert len(key_ids(hushgate) - old) == len(key_ids(hushgate)) == 1
    assert stored_keys(hushgate) == expected
    with context.store.read() as tx:  # opened before the rotation
        assert tx.get(other, "x") == "kept"
        assert tx.revision() == revision  # so no gateway loads anything again
        assert tx.audit_trail(1, None, None, None)[0][1].action == "key.rotate"


def test_the_old_key_and_ciphertexts_leave_the_sqlite_files(new_hushgate):
    hushgate = new_hushgate("sqlite")
    hushgate.serve()  # which keeps the write-ahead log alive
    hushgate.run("add", "a", "https://mcp.example.com/mcp", "--transport=http")
    old = sql(hushgate, "SELECT wrapped FROM data_keys UNION SELECT sealed FROM records")
    assert all(blob in home_bytes(hushgate) for (blob,) in old)
    hushgate.run("key", "rotate")
    assert not any(blob in home_bytes(hushgate) for (blob,) in old)


def test_rotation_can_be_killed_at_each_step_and_run_again(hushgate, context):
    expected, unfinished = fill(context, 5), []
    for _ in workers.kill_at_each_step(workers.rotate, hushgate.env):
        assert stored_keys(hushgate) == expected
        unfinished.append(keys.status(context).rotation_unfinished)
    assert any(unfinished) and not keys.status(context).rotation_unfinished
    assert len(key_ids(hushgate)) == 1


def test_a_rotation_that_is_overtaken_by_another_starts_over(hushgate, context, monkeypatch):
    expected, other = fill(context, 5), hushgate.context()
    pauses = iter([False, True])

    def between_batches(_):
        if next(pauses, False):
            with other.store.write() as tx:
                tx.keys.add(tx.sql)
            servers.add(other, draft("new"))

    monkeypatch.setattr(rotation, "BATCH_RECORDS", 2)
    monkeypatch.setattr(rotation.time, "sleep", between_batches)
    keys.rotate(context)
    assert stored_keys(hushgate) == expected | {"new": key_of("new")}
    assert len(key_ids(hushgate)) == 1


def test_a_reader_from_before_the_rotation_still_opens_its_rows(hushgate, context):
    fill(context)
    other = hushgate.context()
    other.store.database.erase_old_versions = lambda: None  # which would wait for this reader
    with context.store.read() as tx:
        assert tx.count(SERVERS) == 3
        keys.rotate(other)
        assert len(tx.values(SERVERS)) == 3


def test_a_damaged_row_is_named_and_does_not_stop_the_rotation(hushgate, context):
    expected = fill(context)
    sql(hushgate, "UPDATE records SET sealed = ? WHERE name = '/s1'", b"x" * 60)
    assert "server 's1' is damaged" in hushgate.run("key", "rotate").stderr
    assert stored_keys(hushgate) == expected | {"s1": None}


def test_replacing_the_key_locks_out_the_old_one(new_hushgate):
    hushgate = new_hushgate("sqlite")
    running = hushgate.context()
    expected, old_ids = fill(running), key_ids(hushgate)
    old = shutil.copy(hushgate.home / "key", hushgate.folder)

    hushgate.run("key", "replace")
    assert stored_keys(hushgate) == expected
    assert not key_ids(hushgate) & old_ids
    assert servers.get(running, None, "s0").name == "s0"
    with pytest.raises(KeyProblemError, match="wrong key"):
        hushgate.context(HUSHGATE_KEY_FILE=old)


def test_replacing_can_be_killed_at_each_step_and_run_again(new_hushgate):
    hushgate = new_hushgate("sqlite")
    running = hushgate.context()
    expected = fill(running)
    for _ in workers.kill_at_each_step(workers.replace, hushgate.env):
        assert stored_keys(hushgate) == expected
        running.store.check()
        keys.replace(running)
    assert len(key_ids(hushgate)) == 1 and keys.status(running).replacement is None


def test_replacements_that_race_leave_a_key_that_opens_the_store(new_hushgate):
    hushgate = new_hushgate("sqlite")
    expected, barrier = fill(hushgate.context()), workers.processes.Barrier(6)
    racing = [
        workers.start(workers.together, barrier, workers.replace, hushgate.env) for _ in range(6)
    ]
    assert [workers.exit_code(process) for process in racing] == [0] * 6
    assert stored_keys(hushgate) == expected


def test_a_key_that_may_be_shared_is_replaced_only_in_steps(hushgate, context, engine):
    key = hushgate.home / "key"
    before, env = key.read_bytes(), {"HUSHGATE_KEY_FILE": str(key)} if engine == "sqlite" else {}
    assert "--begin" in refusal(hushgate.run("key", "replace", status=1, **env))
    assert key.read_bytes() == before


def test_both_keys_work_between_begin_and_finish(hushgate, context):
    expected, new = fill(context), hushgate.folder / "new"
    with pytest.raises(ConflictError, match="No replacement"):
        keys.finish_replacement(context)
    with pytest.raises(ConflictError, match="in use"):
        keys.begin_replacement(context, hushgate.home / "key")
    keys.begin_replacement(context, new)
    replica = hushgate.context(HUSHGATE_KEY_FILE=str(new))
    keys.rotate(replica)
    assert stored_keys(hushgate) == stored_keys(hushgate, HUSHGATE_KEY_FILE=str(new)) == expected
    assert keys.status(context).replacement == "has-old-key"
    with pytest.raises(ConflictError, match="still holds the old key"):
        keys.finish_replacement(context)

    keys.finish_replacement(replica)
    assert stored_keys(hushgate, HUSHGATE_KEY_FILE=str(new)) == expected
    for use_of_old_key in (context.store.check, lambda: servers.add(context, draft("late"))):
        with pytest.raises(KeyProblemError, match="wrong key"):
            use_of_old_key()


def test_finishing_can_be_killed_at_each_step_and_run_again(hushgate, context):
    expected, new = fill(context), hushgate.folder / "new"
    keys.begin_replacement(context, new)
    new.replace(hushgate.home / "key")
    for _ in workers.kill_at_each_step(workers.finish, hushgate.env):
        assert stored_keys(hushgate) == expected
    assert len(key_ids(hushgate)) == 1 and keys.status(context).replacement is None


def test_cancelling_locks_out_the_new_key(hushgate, context):
    expected, new = fill(context), hushgate.folder / "new"
    keys.begin_replacement(context, new)
    with pytest.raises(ConflictError, match="holds the new key"):
        keys.cancel_replacement(hushgate.context(HUSHGATE_KEY_FILE=str(new)))
    hushgate.run("key", "replace", "--cancel")
    assert stored_keys(hushgate) == expected
    with pytest.raises(KeyProblemError, match="wrong key"):
        hushgate.context(HUSHGATE_KEY_FILE=str(new))
