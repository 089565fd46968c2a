"""Stores and backups that earlier releases wrote must open, with every record as it was."""

import importlib
import re
import sqlite3
from contextlib import closing
from pathlib import Path

import psycopg
import pytest

from admin.service import keys
from store.kinds import Kind
from store.migrations import MIGRATIONS
from tests.store.formats import samples
from tests.store.helpers import PASSPHRASE
from tests.support.hushgate import fetch
from tests.support.parts import ROOT

FROZEN = sorted(path.parent for path in Path(samples.__file__).parent.glob("*/backup"))
each_release = pytest.mark.parametrize("folder", FROZEN, ids=lambda folder: folder.name)


def open_as_documented(folder):
    code = re.search(r"```python\n(.*?)```", (ROOT / "docs/keys-and-backup.md").read_text(), re.S)
    exec(code[1], defined := {})
    return defined["open_backup"]((folder / "backup").read_bytes(), PASSPHRASE)


def check_records(hushgate, folder):
    expected = {(kind.name, name): (kind, value) for kind, name, value in samples.RECORDS}
    with hushgate.context().store.read() as tx:
        for record in open_as_documented(folder)["records"]:
            kind, value = expected[record["kind"], record["name"]]
            assert tx.get(kind, record["name"]) == value
        assert tx.audit_trail(100, None, None, None)[-1][1] == samples.AUDIT


@each_release
def test_a_store_opens_serves_and_takes_writes(hushgate, engine, folder):
    script = (folder / f"{engine}.sql").read_text()
    hushgate.home.mkdir()
    if engine == "sqlite":
        with closing(sqlite3.connect(hushgate.home / "hushgate.db")) as connection:
            connection.executescript(script)
    else:
        with psycopg.connect(hushgate.env["HUSHGATE_DATABASE_URL"]) as connection:
            connection.execute(script)
    hushgate.env["HUSHGATE_KEY_FILE"] = str(folder / "test-key")
    check_records(hushgate, folder)

    served, bearer = hushgate.serve(), {"Authorization": f"Bearer {samples.CLIENT_TOKEN}"}
    assert {"name": "plain"} in fetch("GET", f"{served.url}/servers", headers=bearer).json["items"]
    assert served.api("GET", "/projects/web/servers/full", token=samples.ADMIN_TOKEN).status == 200
    served.add_server("new", "https://mcp.example.com/mcp")
    assert keys.rotate(hushgate.context()).damaged == []
    check_records(hushgate, folder)


@each_release
def test_a_backup_restores(hushgate, folder):
    hushgate.run("restore", folder / "backup", stdin=PASSPHRASE)
    check_records(hushgate, folder)


def declared_kinds():
    for package in ("store", "gateway", "admin"):
        for path in (ROOT / package).rglob("*.py"):
            if "= Kind(" in path.read_text():
                module = ".".join(path.relative_to(ROOT).with_suffix("").parts)
                values = vars(importlib.import_module(module)).values()
                yield from (value.name for value in values if isinstance(value, Kind))


def test_todays_format_and_every_kind_are_frozen():
    """If not: add to formats/samples.py, and run formats/freeze.py."""
    frozen = [open_as_documented(folder) for folder in FROZEN]
    assert len(MIGRATIONS) in {contents["storeFormat"] for contents in frozen}
    saved = {(record["kind"], record["name"]) for each in frozen for record in each["records"]}
    assert saved == {(kind.name, name) for kind, name, _ in samples.RECORDS}
    assert set(declared_kinds()) <= {kind for kind, _ in saved}
