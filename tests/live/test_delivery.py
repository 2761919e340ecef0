"""A stream loses no image without saying so, and can always be stopped."""

import _thread
import errno
import io
import os
import socket
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import zmq

import sparsight as ss
from sparsight.cli import main
from sparsight.live import backlog
from sparsight.live.records import encode, read_records

CAMERA = ss.SinglePixel(shape=(8, 8))
SCENES = np.random.default_rng(0).random((60, 8, 8))
FRAMES = ss.simulate(CAMERA, SCENES, None).values


def number_of(record):
    return int(record.partition(b"\n")[0].rpartition(b"#")[2])


@pytest.fixture
def address():
    with socket.socket() as free:
        free.bind(("127.0.0.1", 0))
        return f"tcp://127.0.0.1:{free.getsockname()[1]}"


@pytest.fixture
def command(tmp_path):
    (tmp_path / "camera.toml").write_text('kind = "single-pixel"\nshape = [8, 8]')
    return ["stream", "--instrument", str(tmp_path / "camera.toml"), "--method", "dirty", "--simulate"]


class Consumer:
    """A socket for one visit. When the block ends, its port is free again."""

    def __init__(self, kind, address, listens):
        self.socket = zmq.Context().socket(kind)
        self.socket.rcvtimeo = self.socket.sndtimeo = 30_000
        (self.socket.bind if listens else self.socket.connect)(address)

    def __enter__(self):
        return self.socket

    def __exit__(self, *error):
        self.socket.context.destroy(linger=0)


@pytest.mark.parametrize("listens", [True, False])
def test_a_consumer_that_leaves_is_reported_with_a_failing_status(command, address, listens, capsys):
    output = address if listens else f"@{address}"
    with ThreadPoolExecutor() as pool:
        status = pool.submit(main, [*command, "--rate", "100", "--frames", "100", "-o", output])
        with Consumer(zmq.PULL, address, listens) as consumer:
            numbers = [number_of(consumer.recv()) for _ in range(10)]
            time.sleep(0.1)
        with Consumer(zmq.PULL, address, listens) as consumer:
            numbers += map(number_of, iter(consumer.recv, b""))
        assert status.result() == 3
    lost, printed = set(range(100)) - set(numbers), capsys.readouterr().err
    last = int(printed.partition("images numbered 0 to ")[2].split()[0])
    assert lost and max(lost) <= last < 99
    assert f"up to {last + 1} lost" in printed.splitlines()[-1]


@pytest.mark.parametrize("listens", [True, False])
def test_a_consumer_that_stays_is_not_reported(address, listens):
    with ThreadPoolExecutor() as pool:
        totals = pool.submit(ss.stream, FRAMES, address if listens else f"@{address}", CAMERA, "pseudo-inverse")
        with Consumer(zmq.PULL, address, listens) as consumer:
            assert [number_of(record) for record in iter(consumer.recv, b"")] == list(range(60))
        assert totals.result().unconfirmed == 0


@pytest.mark.parametrize("listens", [True, False])
@pytest.mark.parametrize("leaves_a_request", [True, False])
def test_acknowledged_images_all_arrive_once(address, listens, leaves_a_request):
    output, records, last = address if listens else f"@{address}", [], b""
    with ThreadPoolExecutor() as pool:
        totals = pool.submit(ss.stream, FRAMES, output, CAMERA, "pseudo-inverse", acknowledge=True)
        for count in (10, 1, 50):
            with Consumer(zmq.REQ, address, listens) as consumer:
                for _ in range(count):
                    consumer.send(last)
                    if record := consumer.recv():
                        records.append(record)
                        last = b"%d" % number_of(record)
                if leaves_a_request and record:
                    consumer.send(last)
                    consumer.poll(30_000)
        assert (record, totals.result().frames) == (b"", 60)
    assert np.stack([np.load(io.BytesIO(record)) for record in records]) == pytest.approx(SCENES, abs=1e-5)


def test_a_consumer_that_has_forgotten_its_place_gets_the_unconfirmed_image_again(address):
    with ThreadPoolExecutor() as pool:
        pool.submit(ss.stream, FRAMES[:1], f"@{address}", CAMERA, "dirty", acknowledge=True)
        replies = []
        for request in (b"", b"", b"0"):
            with Consumer(zmq.REQ, address, listens=False) as consumer:
                consumer.send(request)
                replies.append(consumer.recv())
    assert replies[0] == replies[1] != replies[2] == b""


def test_piped_records_carry_the_numbers_of_their_frames(capfdbinary):
    ss.stream([FRAMES[0], FRAMES[1, :5], FRAMES[2]], "-", CAMERA, "dirty")
    sent = capfdbinary.readouterr().out
    assert [number_of(sent[start:]) for start in (0, len(sent) // 2)] == [0, 2]


@pytest.mark.parametrize("shape", [(8, 8), (16384, 2), (1000, 1, 1), *((1,) * axes for axes in range(1, 30))])
def test_a_number_leaves_a_record_readable(shape):
    record = encode(np.ones(shape, np.float32), 10**15)
    assert np.load(io.BytesIO(record)).shape == next(read_records(io.BytesIO(record))).shape == shape
    assert int(record[10:].partition(b"\n")[0].rpartition(b"#")[2]) == 10**15


@pytest.mark.parametrize(
    ("code", "status", "words"),
    [(errno.ENOSPC, 2, "free some space"), (errno.EPIPE, 0, "has gone"), (errno.EINVAL, 0, "has gone")],
)
def test_a_failed_write_is_a_full_disk_or_a_closed_pipe(command, capfd, monkeypatch, code, status, words):
    def fail(*given):
        raise OSError(code, os.strerror(code))

    with monkeypatch.context() as patch:
        patch.setattr(os, "write", fail)
        assert main([*command, "-o", "-"]) == status
    assert words in capfd.readouterr().err


def test_a_second_stream_to_one_folder_is_refused(tmp_path):
    def start_another(note):
        with pytest.raises(ss.InputError, match="another run"):
            ss.stream(FRAMES, tmp_path, CAMERA, "dirty")

    ss.stream(FRAMES[:1], tmp_path, CAMERA, "dirty", on_note=start_another)
    assert [path.name for path in tmp_path.iterdir()] == ["00000000.npy"]


@pytest.mark.parametrize("idle", ["input", "latest", "push", "flush", "acknowledge"])
def test_an_idle_stream_stops_where_ctrl_c_interrupts_no_wait(idle, address, monkeypatch):
    """Like Ctrl-C on Windows, `interrupt_main` is only noticed between two Python instructions."""
    monkeypatch.setattr(backlog, "_CTRL_C_STOPS_READS", False)
    monkeypatch.setattr(ss.Reconstructor, "frames_per_pass", 1)
    over = threading.Event()
    keywords = {
        "input": {"input": iter(lambda: over.wait(20) or True, True)},
        "latest": {"input": iter(lambda: over.wait(20) or True, True), "latest": True},
        "push": {"input": FRAMES, "output": f"@{address}"},
        "flush": {"input": FRAMES[:1], "output": address},
        "acknowledge": {"input": FRAMES, "output": f"@{address}", "acknowledge": True},
    }[idle]
    timer, start = threading.Timer(0.3, _thread.interrupt_main), time.monotonic()
    with pytest.raises(KeyboardInterrupt):
        ss.stream(instrument=CAMERA, method="dirty", on_note=lambda _: timer.start(), **keywords)
    over.set()
    assert time.monotonic() - start < 10
    if idle == "flush":
        with Consumer(zmq.PULL, address, listens=True) as consumer:
            assert len(list(iter(consumer.recv, b""))) == 1


def test_a_system_without_ipc_is_told_to_use_tcp(monkeypatch, tmp_path):
    monkeypatch.setattr(zmq, "has", lambda name: False)
    with pytest.raises(ss.InputError, match=r"no ipc://.*tcp://"):
        ss.stream(FRAMES, f"@ipc://{tmp_path}/absent/images", CAMERA, "dirty")


def test_only_a_socket_can_acknowledge(tmp_path):
    with pytest.raises(ss.InputError, match="ZeroMQ address"):
        ss.stream(FRAMES, tmp_path, CAMERA, "dirty", acknowledge=True)
