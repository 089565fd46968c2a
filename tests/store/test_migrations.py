import pytest

from contract.errors import StoreError
from store import migrations
from tests.store import workers
from tests.store.helpers import fill, refusal, snapshot, sql, stored_keys

TODAY = len(migrations.MIGRATIONS)


def with_next_step(monkeypatch, *statements):
    monkeypatch.setattr(migrations, "MIGRATIONS", (*migrations.MIGRATIONS, statements))


def test_a_later_step_runs_once_and_keeps_the_data(hushgate, context, monkeypatch):
    expected = fill(context)
    with_next_step(monkeypatch, "CREATE TABLE extra (id {name})", "INSERT INTO extra VALUES ('a')")
    assert stored_keys(hushgate) == stored_keys(hushgate) == expected
    assert sql(hushgate, "SELECT id FROM extra") == [("a",)]
    assert sql(hushgate, "SELECT MAX(version) FROM formats") == [(TODAY + 1,)]


def test_a_step_that_fails_changes_nothing(hushgate, context, monkeypatch):
    fill(context)
    before = snapshot(hushgate)
    with_next_step(monkeypatch, "DROP TABLE audit", "NOT EVEN SQL")
    with pytest.raises(StoreError):
        hushgate.context()
    assert snapshot(hushgate) == before


def test_a_newer_format_is_refused(hushgate, context):
    fill(context)
    sql(hushgate, "INSERT INTO formats VALUES (?)", TODAY + 1)
    before = snapshot(hushgate)
    message = refusal(hushgate.run("list", status=1))
    assert f"format {TODAY + 1}, from a newer hushgate" in message and "Upgrade" in message
    assert snapshot(hushgate) == before
    with pytest.raises(StoreError, match="newer hushgate"):
        context.store.check()


def test_processes_that_start_together_make_one_store(hushgate):
    barrier = workers.processes.Barrier(8)
    racing = [
        workers.start(workers.together, barrier, workers.add_own, hushgate.env) for _ in range(8)
    ]
    assert [workers.exit_code(process) for process in racing] == [0] * 8
    assert len(list(filter(None, stored_keys(hushgate).values()))) == 8
    assert sql(hushgate, "SELECT COUNT(*) FROM data_keys") == [(1,)]


def test_a_file_that_is_no_database_is_left_alone(new_hushgate):
    hushgate = new_hushgate("sqlite")
    hushgate.home.mkdir()
    (hushgate.home / "hushgate.db").write_text("not a database " * 100)
    assert "restore a backup" in refusal(hushgate.run("list", status=1))
    assert (hushgate.home / "hushgate.db").read_text() == "not a database " * 100
