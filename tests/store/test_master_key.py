import os
import stat

import pytest

from contract.errors import KeyProblemError
from tests.store.helpers import fill, refusal, snapshot, sql, stored_keys

PROBLEMS = {
    "is missing": lambda key: None,
    "Cannot read": lambda key: key.mkdir(),  # root reads a file of any mode
    "is empty": lambda key: key.write_text("\n"),
    "too short": lambda key: key.write_text("hunter2"),
    "wrong key": lambda key: key.write_text("ab" * 32),
}


def test_first_use_makes_a_private_home_and_key(hushgate, context):
    assert stat.S_IMODE(hushgate.home.stat().st_mode) == 0o700
    assert {stat.S_IMODE(path.stat().st_mode) for path in hushgate.home.iterdir()} == {0o600}
    assert len(bytes.fromhex((hushgate.home / "key").read_text())) == 32


@pytest.mark.parametrize("cause", PROBLEMS)
def test_a_bad_key_stops_the_start_and_is_never_made_anew(hushgate, context, cause):
    expected, before, key = fill(context), snapshot(hushgate), hushgate.home / "key"
    original = key.rename(hushgate.folder / "original")
    PROBLEMS[cause](key)
    left = key.is_file() and key.read_bytes()

    message = refusal(hushgate.run("serve", status=1))
    assert cause in message and str(key) in message
    with pytest.raises(KeyProblemError, match=cause):
        context.store.check()
    assert (key.is_file() and key.read_bytes()) == left
    assert snapshot(hushgate) == before
    assert stored_keys(hushgate, HUSHGATE_KEY_FILE=str(original)) == expected


def test_a_named_key_file_must_exist_even_for_a_new_store(hushgate):
    path = hushgate.folder / "typo"
    with pytest.raises(KeyProblemError, match="is missing"):
        hushgate.context(HUSHGATE_KEY_FILE=str(path))
    assert not path.exists() and not (hushgate.home / "key").exists()


def test_a_key_file_saved_by_an_editor_still_opens_the_store(hushgate, context):
    expected, key = fill(context), hushgate.home / "key"
    key.write_bytes(b"\xef\xbb\xbf" + key.read_bytes().strip() + b"\r\n\r\n")
    assert stored_keys(hushgate) == expected


def test_a_key_of_raw_bytes_works(hushgate):
    path = hushgate.folder / "raw"
    path.write_bytes(os.urandom(32))
    hushgate.env["HUSHGATE_KEY_FILE"] = str(path)
    assert fill(hushgate.context()) == stored_keys(hushgate)


def test_lost_data_keys_are_not_made_anew_over_records(hushgate, context):
    fill(context)
    sql(hushgate, "DELETE FROM data_keys")
    with pytest.raises(KeyProblemError, match="lost its data key"):
        hushgate.context()
    assert sql(hushgate, "SELECT id FROM data_keys") == []


def test_a_running_process_outlives_its_key_file(hushgate, context):
    (hushgate.home / "key").rename(hushgate.folder / "moved")
    assert fill(context) == stored_keys(hushgate, HUSHGATE_KEY_FILE=str(hushgate.folder / "moved"))
