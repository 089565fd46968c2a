"""Reading the log's files from the newest line back, without parsing lines that cannot match."""

import os
import re
import time
import zlib
from collections.abc import Iterator
from contextlib import ExitStack, suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import BinaryIO

import msgspec

from contract.errors import InvalidError
from contract.log_line import LogLine, is_failure
from gateway.log_sinks import log_files

_BLOCK_BYTES = 256 * 1024
_TIME = slice(len(b'{"time":"'), len(b'{"time":"2000-01-01T00:00:00.000Z'))
_CURSOR = re.compile(r"([0-9a-f]{8})-([0-9]{1,15})")
_decode = msgspec.json.Decoder(LogLine).decode


@dataclass
class LogFilter:
    equal: dict[str, str | int] = field(default_factory=dict)  # by `LogLine` field
    status_class: int | None = None  # 4 for 4xx
    only_failures: bool = False
    tool_part: str | None = None
    since: str | None = None

    def needles(self) -> list[bytes]:
        """Bytes that every matching line holds."""
        names = {info.name: info.encode_name for info in msgspec.structs.fields(LogLine)}
        found = [msgspec.json.encode({names[f]: value})[1:-1] for f, value in self.equal.items()]
        if self.status_class:
            found.append(b'"status":%d' % self.status_class)
        if self.tool_part:
            found.append(msgspec.json.encode(self.tool_part)[1:-1])
        return found

    def matches(self, line: LogLine) -> bool:
        if self.only_failures and (
            line.event != "request" or not is_failure(line.outcome, line.status)
        ):
            return False
        return (
            all(getattr(line, name) == value for name, value in self.equal.items())
            and self.status_class in (None, (line.status or 0) // 100)
            and (not self.tool_part or self.tool_part in (line.tool or ""))
            and line.time >= (self.since or "")
        )


def parse_line(text: bytes) -> LogLine | None:
    """None for the half line that a crash or a full disk leaves."""
    try:
        return _decode(text)
    except ValueError:
        return None


def newest_first(
    current: Path, wanted: LogFilter, cursor: str | None = None
) -> Iterator[tuple[LogLine, str]]:
    """Each matching line, with the cursor that goes on after it. Cursors survive rotation."""
    needles = wanted.needles()
    for file_id, offset, block in blocks(current, wanted.since, cursor):
        if not all(needle in block for needle in needles):
            continue
        end = offset + len(block)
        for text in reversed(block.splitlines(keepends=True)):
            end -= len(text)
            for needle in needles:
                if needle not in text:
                    break
            else:
                if (line := parse_line(text)) and wanted.matches(line):
                    yield line, f"{file_id}-{end}"


def blocks(
    current: Path, since: str | None, cursor: str | None = None
) -> Iterator[tuple[str, int, bytes]]:
    """Runs of whole lines, newest first, each with its file's id and its offset there."""
    start = _CURSOR.fullmatch(cursor) if cursor else None
    if cursor and not start:
        raise InvalidError("cursor", "Pass the nextCursor of an earlier page.")
    with ExitStack() as stack:
        files: dict[str, BinaryIO] = {}  # all opened first, so that a rotation skips none
        for path in log_files(current):
            with suppress(FileNotFoundError):
                opened = stack.enter_context(path.open("rb"))
                files.setdefault(f"{zlib.crc32(opened.readline()):08x}", opened)
        for file_id, file in files.items():
            if start and file_id != start[1]:
                continue
            size = file.seek(0, os.SEEK_END)
            for offset, block in _blocks_of(file, min(int(start[2]), size) if start else size):
                yield file_id, offset, block
                if since and block.startswith(b'{"time"') and block[_TIME] < since.encode():
                    return
            start = None


def _blocks_of(file: BinaryIO, end: int) -> Iterator[tuple[int, bytes]]:
    while end > 0:
        offset = file.seek(max(end - _BLOCK_BYTES, 0))
        block = file.read(end - offset)
        cut = block.find(b"\n", 0, -1) + 1 if offset else 0
        yield offset + cut, block[cut:]
        end = offset + cut


def end_cursor(current: Path) -> str | None:
    """The cursor just past the newest whole line; None while the log is empty."""
    for file_id, offset, block in blocks(current, None):
        if whole := block.rfind(b"\n") + 1:
            return f"{file_id}-{offset + whole}"
    return None


def follow(current: Path, wanted: LogFilter, start: str | None) -> Iterator[list[LogLine]]:
    """Batches of the lines after the cursor `start`, oldest first, across rotations."""
    while True:
        time.sleep(0.2)
        end = end_cursor(current)
        if end is None or end == start:
            continue
        fresh = []
        for line, cursor in newest_first(current, LogFilter(), end):
            if start and cursor[:8] == start[:8] and int(cursor[9:]) < int(start[9:]):
                break
            fresh.append(line)
        start = end
        yield [line for line in reversed(fresh) if wanted.matches(line)]
