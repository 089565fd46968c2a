import threading

from gateway.log.sinks import MAX_QUEUED_BYTES, RotatingFile, Sink


def test_a_stuck_sink_drops_lines_instead_of_growing():
    unstuck, written = threading.Event(), []
    sink = Sink("stuck", lambda lines: written.append(unstuck.wait() and lines))
    for _ in range(20):
        sink.offer(b"x" * (MAX_QUEUED_BYTES // 8) + b"\n")
    unstuck.set()
    sink.wait_until_written(20)
    assert (len(written), sink.dropped_lines) == (8, 12)


def test_half_a_line_does_not_swallow_the_next(tmp_path):
    path = tmp_path / "log"
    path.write_bytes(b'{"time":')
    RotatingFile(path, 4096).write(b"whole\n")
    assert path.read_bytes().splitlines() == [b'{"time":', b"whole"]
