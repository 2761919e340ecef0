import io
import os
import subprocess
import sys
import threading
import time

import numpy as np
import pytest
import zmq

import sparsight as ss
from sparsight.cli.app import main
from sparsight.live.backlog import backlog
from sparsight.live.endpoints import open_sink, open_source
from sparsight.live.loop import Figures, pump
from sparsight.live.records import read_records

CAMERA = ss.SinglePixel(shape=(8, 8))
SCENES = np.random.default_rng(0).random((40, 8, 8))
FRAMES = ss.simulate(CAMERA, SCENES, None).values


def saved(array):
    np.save(buffer := io.BytesIO(), array)
    return buffer.getvalue()


@pytest.fixture
def command(tmp_path):
    (tmp_path / "camera.toml").write_text('kind = "single-pixel"\nshape = [8, 8]')
    return ["stream", "--instrument", str(tmp_path / "camera.toml"), "--method", "pseudo-inverse"]


def test_pipes_keep_every_good_frame_in_order_and_skip_the_bad(command):
    bad = [saved(FRAMES[0, :9]), b"noise", saved(FRAMES[0] * np.nan), saved(np.array([{}])), b"\x93NUMPY\1\0\5\0oops\n"]
    records = [saved(frame.astype(">f8")) + (bad[n] if n < 5 else b"") for n, frame in enumerate(FRAMES)]
    sent = b"".join(records) + saved(FRAMES[:2]) + saved(FRAMES[0])[:-1]
    done = subprocess.run(
        [sys.executable, "-m", "sparsight", *command, "-i", "-", "-o", "-"], input=sent, capture_output=True
    )
    output = io.BytesIO(done.stdout)
    assert np.stack([np.load(output) for _ in FRAMES]) == pytest.approx(SCENES, abs=1e-5)
    assert (np.load(output).shape, output.read(), done.returncode) == ((2, 8, 8), b"", 0)
    assert b"42 frames" in done.stderr
    assert b"99th percentile" in done.stderr
    assert done.stderr.count(b"is skipped") >= 6


@pytest.mark.parametrize("seed", range(20))
def test_records_resume_after_any_rubbish(seed):
    rubbish = np.random.default_rng(seed).bytes(seed * 7 + 6)
    found = list(read_records(io.BytesIO(saved(FRAMES[0]) + rubbish + saved(np.asfortranarray(FRAMES[:3])))))
    assert isinstance(found[1], ss.InputError)
    assert np.array_equal(found[0], FRAMES[0])
    assert np.array_equal(found[2], FRAMES[:3])


def test_a_record_that_is_cut_short_does_not_swallow_the_next():
    found = list(read_records(io.BytesIO(saved(FRAMES[0])[:-100] + saved(FRAMES[1]) + saved(FRAMES[2]))))
    assert "ends after" in str(found[0])
    assert np.array_equal(found[1:], FRAMES[1:3])


def test_standard_output_survives_short_writes(capfdbinary, monkeypatch):
    write = os.write
    monkeypatch.setattr(os, "write", lambda descriptor, data: write(descriptor, data[:100]))
    with open_sink("-") as sink:
        sink(0, SCENES[0])
    assert np.array_equal(np.load(io.BytesIO(capfdbinary.readouterr().out)), SCENES[0])


def test_a_followed_folder_keeps_its_order_when_a_listing_misses_a_file(tmp_path, monkeypatch):
    for number in range(4):
        np.save(tmp_path / f"{number}.npy", FRAMES[number])
    entries = sorted(os.scandir(tmp_path), key=lambda entry: entry.name)
    listings = iter([entries[1:2], [*entries[:2], entries[3]]])
    monkeypatch.setattr(os, "scandir", lambda _: next(listings, entries))
    with open_source(str(tmp_path), follow=True) as arrivals:
        assert np.array_equal([next(arrivals)[1] for _ in range(4)], FRAMES[:4])


def test_folders_go_in_natural_order_and_earlier_images_are_safe(command, tmp_path, capsys):
    (tmp_path / "in").mkdir()
    for number in range(12):
        np.save(tmp_path / "in" / f"f{number}.npy", FRAMES[number, : 3 if number == 4 else None])
    arguments = [*command, "--input", str(tmp_path / "in"), "--output", str(tmp_path / "out")]
    assert main(arguments) == 0
    assert [int(path.stem) for path in sorted((tmp_path / "out").iterdir())] == [0, 1, 2, 3, *range(5, 12)]
    assert np.load(tmp_path / "out" / "00000010.npy") == pytest.approx(SCENES[10], abs=1e-5)
    assert main(arguments) == 2
    assert "already holds" in capsys.readouterr().err


def test_a_followed_folder_waits_for_a_file_to_be_finished(tmp_path):
    (tmp_path / "a.npy").write_bytes(saved(FRAMES[0])[:150])
    threading.Timer(0.1, np.save, (tmp_path / "a.npy", FRAMES[0])).start()
    with open_source(str(tmp_path), follow=True) as arrivals:
        assert np.array_equal(next(arrivals)[1], FRAMES[0])
        np.save(tmp_path / "b.npy", FRAMES[1])
        assert np.array_equal(next(arrivals)[1], FRAMES[1])


def test_zeromq_loses_nothing_to_a_late_consumer(command):
    with zmq.Context() as context, context.socket(zmq.PUSH) as producer, context.socket(zmq.PULL) as consumer:
        producer.linger, producer.sndtimeo, consumer.rcvtimeo = 0, 60_000, 60_000
        source, sink = (
            f"tcp://127.0.0.1:{each.bind_to_random_port('tcp://127.0.0.1')}" for each in (producer, consumer)
        )
        stream = threading.Thread(target=main, args=([*command, "--input", source, "--output", sink],), daemon=True)
        stream.start()
        for message in [b"junk", *map(saved, FRAMES), b""]:
            producer.send(message)
        images = [np.load(io.BytesIO(message)) for message in iter(consumer.recv, b"")]
        stream.join(60)
    assert np.stack(images) == pytest.approx(SCENES, abs=1e-5)


def test_latest_drops_what_was_overtaken_and_counts_it():
    started, sent, numbers, figures = threading.Event(), threading.Event(), [], Figures()

    def source():
        for number, frame in enumerate(FRAMES):
            yield "frame", frame
            if not number:
                started.wait(60)
        sent.set()

    def slow(number, image):
        numbers.append(number)
        started.set()
        sent.wait(60)

    pump(ss.Reconstructor(CAMERA, "pseudo-inverse"), source(), slow, figures, latest=True)
    assert (numbers, figures.frames, figures.dropped) == ([0, 39], 2, 38)


def test_latencies_are_quantiles():
    figures = Figures()
    for seconds in range(100, 10_100, 100):
        figures.add(1, time.perf_counter() - seconds)
    assert (figures.latency(0.5), figures.latency(0.99)) == pytest.approx((5000, 9900), rel=0.01)


def test_simulate_pans_a_scene(command, tmp_path):
    assert main([*command, "--simulate", "--rate", "inf", "--frames", "60", "-o", str(tmp_path / "out")]) == 0
    images = [np.load(path) for path in sorted((tmp_path / "out").iterdir())]
    assert len(images) == 60
    assert np.abs(images[0] - images[1]).mean() < np.abs(images[0] - images[59]).mean()


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (["--input", "missing"], "no such folder"),
        (["--input", "foo://x"], "cannot be opened"),
        (["--simulate", "--input", "-"], "its own frames"),
        (["--simulate", "--frames", "0"], "above 0"),
        (["--simulate", "--view", "--port", "99999"], "cannot be served"),
    ],
)
def test_bad_requests_are_refused(command, capsys, arguments, cause):
    assert main([*command, *arguments]) == 2
    assert cause in capsys.readouterr().err


@pytest.mark.parametrize("odd", [None, "nan", "complex", "shuffled", "huge"])
def test_waiting_frames_are_solved_together_and_an_odd_one_changes_no_other(odd, photograph):
    camera = ss.SinglePixel(shape=(32, 32))
    imager, sent, calls = ss.Reconstructor(camera, "wiener"), threading.Event(), []
    frames = [ss.simulate(camera, np.roll(photograph((32, 32)), n), 30, seed=n).values.astype(float) for n in range(9)]
    spoilt = {"nan": np.nan, "complex": 1j, "huge": 1e60}
    frames[5] = frames[5][::-1] if odd == "shuffled" else frames[5] * spoilt.get(odd, 1)
    results, faults, solve = {}, [], imager._solve

    def source():
        yield from (("frame", frame) for frame in frames)
        sent.set()

    def keep(number, result):
        results[number] = result
        return sent.wait(60)

    imager._solve = lambda *given: calls.append(1) or solve(*given)
    pump(imager, source(), None, Figures(), on_result=keep, on_fault=faults.append)
    assert odd not in (None, "shuffled") or len(calls) <= 4
    assert len(faults) == (skipped := odd in ("nan", "complex"))
    assert list(results) == [n for n in range(9) if n != 5 or not skipped]
    assert [n for n, result in results.items() if result.warnings] == ([5] if odd == "shuffled" else [])
    for number, result in results.items():
        alone = imager(frames[number])
        assert result.image.dtype == alone.image.dtype
        assert np.abs(result.image - alone.image).max() < 1e-4 * np.abs(alone.image).max()
        assert result.chi2 == pytest.approx(alone.chi2, rel=1e-2)


def test_reading_ahead_is_bounded_and_passes_on_the_sources_failure():
    read = []

    def source():
        for number in range(100):
            read.append(number)
            yield number
        raise OSError("gone")

    taken = []
    with pytest.raises(OSError, match="gone"):
        for group in backlog(source(), 4, None):
            time.sleep(0.002)
            taken += group
            assert len(group) in (1, 2, 4)
            assert len(read) <= len(taken) + 4
    assert taken == list(range(100))
