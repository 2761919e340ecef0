import io
import os
import subprocess
import sys
import threading
import time

import numpy as np
import pytest
import scipy.signal
import torch
import zmq

import sparsight as ss
from sparsight.cli.app import main
from sparsight.live.backlog import backlog
from sparsight.live.endpoints import open_sink, open_source
from sparsight.live.records import read_records
from sparsight.live.totals import StreamTotals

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


@pytest.fixture
def calls(monkeypatch):
    """Gets an entry for each call of a Reconstructor."""
    made, call = [], ss.Reconstructor.__call__
    monkeypatch.setattr(ss.Reconstructor, "__call__", lambda *given: made.append(1) or call(*given))
    return made


def streamed(*arguments, **keywords):
    """The results of a stream that is held up at its first, so that later frames wait."""
    results = []

    def keep(number, result):
        time.sleep(0 if results else 0.2)
        results.append(result)

    ss.stream(*arguments, on_result=keep, **keywords)
    return results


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
    started, sent, numbers = threading.Event(), threading.Event(), []

    def source():
        for number, frame in enumerate(FRAMES):
            yield frame
            if not number:
                started.wait(60)
        sent.set()

    def slow(number, result):
        numbers.append(number)
        started.set()
        sent.wait(60)

    totals = ss.stream(source(), None, CAMERA, "pseudo-inverse", latest=True, on_result=slow)
    assert (numbers, totals.frames, totals.dropped) == ([0, 39], 2, 38)


def test_latencies_are_quantiles():
    totals = StreamTotals()
    for seconds in range(100, 10_100, 100):
        totals.add(1, time.perf_counter() - seconds)
    assert (totals.latency(0.5), totals.latency(0.99)) == pytest.approx((5000, 9900), rel=0.01)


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
def test_waiting_frames_are_solved_together_and_an_odd_one_changes_no_other(odd, photograph, calls):
    camera = ss.SinglePixel(shape=(32, 32))
    imager, sent = ss.Reconstructor(camera, "wiener"), threading.Event()
    frames = [ss.simulate(camera, np.roll(photograph((32, 32)), n), 30, seed=n).values.astype(float) for n in range(9)]
    spoilt = {"nan": np.nan, "complex": 1j, "huge": 1e60}
    frames[5] = frames[5][::-1] if odd == "shuffled" else frames[5] * spoilt.get(odd, 1)
    results = {}

    def source():
        yield from frames
        sent.set()

    def keep(number, result):
        results[number] = result
        return sent.wait(60)

    totals = ss.stream(source(), None, camera, "wiener", on_result=keep)
    assert odd not in (None, "shuffled") or len(calls) <= 4
    assert totals.bad == (skipped := odd in ("nan", "complex"))
    assert list(results) == [n for n in range(9) if n != 5 or not skipped]
    assert [n for n, result in results.items() if result.warnings] == ([5] if odd == "shuffled" else [])
    for number, result in results.items():
        alone = imager(frames[number])
        assert result.image.dtype == alone.image.dtype
        assert np.abs(result.image - alone.image).max() < 1e-4 * np.abs(alone.image).max()
        assert result.chi2 == pytest.approx(alone.chi2, rel=1e-2, abs=1e-6)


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


def test_python_frames_may_share_a_buffer_and_bad_ones_go_to_a_callback(tmp_path, capsys):
    def source():
        buffer = np.empty(64)
        for frame in FRAMES:
            buffer[:] = frame
            yield buffer
        yield from ("text", [[1], [2, 3]], None, np.ma.masked_greater(FRAMES[0], 0))

    warnings, notes, reports = [], [], []
    callbacks = {"on_warning": warnings.append, "on_note": notes.append, "progress": reports.append}
    results = streamed(source(), tmp_path / "out", CAMERA, "pseudo-inverse", **callbacks)
    assert np.stack([result.image for result in results]) == pytest.approx(SCENES, abs=1e-5)
    assert np.array_equal(np.load(tmp_path / "out" / "00000039.npy"), results[39].image)
    assert (reports[-1].frames, reports[-1].bad, list(reports[-1].warnings)) == (40, 4, warnings)
    assert warnings[0].startswith("frame 40 is skipped") and notes == ["Ready: pseudo-inverse, 64 samples a frame"]
    assert capsys.readouterr() == ("", "")


def test_a_callback_stops_a_stream_by_returning_false():
    assert ss.stream(FRAMES, None, CAMERA, "dirty", on_result=lambda number, result: number < 2).frames == 3


@pytest.mark.parametrize(
    ("keywords", "cause"),
    [
        ({}, "give an input"),
        ({"input": 3}, "give an iterable"),
        ({"input": FRAMES, "follow": True}, "for a folder"),
        ({"input": FRAMES[:, :9]}, "every record was skipped.*takes 64 per frame"),
        ({"input": FRAMES, "instrument": None}, "say nothing of their instrument"),
    ],
)
def test_bad_python_requests_are_refused(keywords, cause):
    with pytest.raises(ss.InputError, match=cause):
        ss.stream(**{"instrument": CAMERA, "method": "dirty"} | keywords)


def test_pictures_are_streamed_in_their_own_shape_and_batched(calls):
    psf = np.array([[0, 0.1, 0], [0.05, 1, 0.2], [0, 0.1, 0]])
    pictures = [scipy.signal.fftconvolve(scene, psf, "same") for scene in SCENES]
    results = streamed(pictures, None, ss.Convolution(psf, (8, 8)), "lsqr")
    assert np.stack([result.image for result in results]) == pytest.approx(SCENES, abs=0.02)
    assert len(calls) <= 10


def test_a_sensors_pictures_lose_their_dark_level_and_their_saturated_pixels():
    counts = np.rint(100 + 800 * np.random.default_rng(0).random((3, 32, 32))).astype(np.uint16)
    counts[1, :4], counts[2, :5] = 1023, 1023
    warnings = []
    lens = ss.Convolution([[1.0]], (32, 32), dark=100)
    results = streamed(counts, None, lens, "dirty", on_warning=warnings.append)
    assert results[0].image == pytest.approx(counts[0] - 100.0, abs=0.01)
    assert results[1].image[:4] == pytest.approx(0, abs=0.01)
    assert warnings == ["frame 1: 128 of 1,024 pixels are saturated (left out)"]


def test_complex_frames_of_a_custom_operator_are_streamed_and_batched(calls):
    spectra = ss.Custom(lambda images: torch.fft.fft2(images, norm="ortho"), (8, 8))
    results = streamed(np.fft.fft2(SCENES, norm="ortho"), None, spectra, "dirty")
    assert np.stack([result.image for result in results]) == pytest.approx(SCENES, abs=1e-4)
    assert len(calls) <= 10
    assert ss.stream(None, None, spectra, "dirty", simulate=True, rate=np.inf, frames=3).frames == 3


def test_simulated_frames_have_the_instruments_photons_gain_errors_and_dead_lenslets(monkeypatch):
    seen, call = [], ss.Reconstructor.__call__
    monkeypatch.setattr(ss.Reconstructor, "__call__", lambda *given: seen.append(given[1]) or call(*given))

    def first_frame(**faults):
        spider = ss.Spider(spokes=9, lenslets=12, bins=4, shape=(32, 32), **faults)
        ss.stream(None, None, spider, "dirty", simulate=True, frames=1)
        return spider, seen[-1]

    _, clean = first_frame(photons=1e16)
    bright, dim = (np.linalg.norm(first_frame(photons=photons)[1] - clean) for photons in (1e6, 1e4))
    assert dim / bright == pytest.approx(10, rel=0.05)
    spider, values = first_frame(photons=1e16, gain_error=0.1, phase_error=20)
    np.testing.assert_allclose(values, clean * spider.simulated_gains, atol=1e-4)
    spider, values = first_frame(photons=1e16, dead_lenslets=[[1, 0]])
    assert spider.dead.any()
    np.testing.assert_allclose(values, clean * ~spider.dead, atol=1e-4)
