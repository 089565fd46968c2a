import os
import stat

import pytest

from harness_configs.document import ConfigError
from harness_configs.files import MAX_FILE_BYTES, ChangedMeanwhileError, ConfigFile


def add_key(file, **options):
    file.replace(file.document.edited({("a",): 1}), **options)


@pytest.mark.parametrize(("private", "mode"), [(False, 0o640), (True, 0o600)])
def test_a_link_a_byte_order_mark_and_the_mode_are_kept(tmp_path, private, mode):
    target, link = tmp_path / "target.json", tmp_path / "link.json"
    target.write_bytes(b'\xef\xbb\xbf{"b": 2}')
    target.chmod(0o640)
    link.symlink_to(target.name)
    add_key(ConfigFile.read(link, "json"), private=private)
    assert link.is_symlink() and target.read_bytes() == b'\xef\xbb\xbf{"b": 2, "a": 1}'
    assert stat.S_IMODE(target.stat().st_mode) == mode


@pytest.mark.parametrize("existed", [True, False])
def test_a_file_that_changed_since_it_was_read_is_not_overwritten(tmp_path, existed):
    path = tmp_path / "config.json"
    if existed:
        path.write_text("{}")
    file = ConfigFile.read(path, "json")
    path.write_text('{"theirs": 1}')
    with pytest.raises(ChangedMeanwhileError):
        add_key(file)
    assert path.read_text() == '{"theirs": 1}' and list(tmp_path.iterdir()) == [path]


def test_a_full_disk_leaves_the_file_whole(tmp_path, monkeypatch):
    def fail(_):
        raise OSError(28, "No space left on device")

    path = tmp_path / "config.json"
    path.write_text("{}")
    monkeypatch.setattr(os, "fsync", fail)
    with pytest.raises(ConfigError, match="No space left"):
        add_key(ConfigFile.read(path, "json"))
    assert path.read_text() == "{}" and list(tmp_path.iterdir()) == [path]


@pytest.mark.parametrize(
    ("make", "cause"),
    [
        (lambda path: path.write_text("{}", "utf-16"), "line 1 is not UTF-8"),
        (lambda path: path.write_text('{\n"é": 1}', "cp1252"), "line 2 is not UTF-8"),
        (lambda path: (path.touch(), os.truncate(path, MAX_FILE_BYTES + 1)), "over the limit"),
        (os.mkfifo, "not a regular file"),
    ],
)
def test_what_cannot_be_read_is_named(tmp_path, make, cause):
    make(tmp_path / "config.json")
    with pytest.raises(ConfigError, match=cause):
        ConfigFile.read(tmp_path / "config.json", "json")
