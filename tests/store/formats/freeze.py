"""Writes the samples, in today's format, to a new folder that the tests then hold releases to.

Usage: python -m tests.store.formats.freeze NAME
"""

import re
import sqlite3
import sys
import tempfile
from contextlib import closing
from pathlib import Path

from contract.secret import Secret
from contract.settings import load_settings
from store import backup
from store.master_key import new_master_key
from store.store import Store
from tests.store.formats.samples import AUDIT, RECORDS
from tests.store.helpers import PASSPHRASE
from tests.support.postgres import Cluster


def write_samples(**settings):
    with closing(Store(load_settings({}, **settings))) as store, store.write() as tx:
        for kind, name, value in RECORDS:
            tx.put(kind, name, value)
            tx.touch(kind, [name])
        tx.audit(AUDIT)
        return backup.collect(tx)


def freeze(folder, home):
    folder.mkdir()  # never over a folder that a release has written
    key = folder / "test-key"
    key.write_bytes(new_master_key().content)
    contents = write_samples(home=home, key_file=key)
    (folder / "backup").write_bytes(backup.encrypt(contents, Secret(PASSPHRASE)))
    with closing(sqlite3.connect(home / "hushgate.db")) as connection:
        (folder / "sqlite.sql").write_text("\n".join(connection.iterdump()) + "\n")
    with Cluster() as cluster:
        url = cluster.new_database()
        write_samples(home=home, key_file=key, database_url=url)
        dump = cluster.dump(url, "--inserts", "--no-owner").decode()
    # Comments, psql's own commands and session settings differ between versions of pg_dump.
    (folder / "postgres.sql").write_text(re.sub(r"(?m)^(--.*|\\.*|SET .*|)\n", "", dump))


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        freeze(Path(__file__).with_name(sys.argv[1]), Path(scratch))
