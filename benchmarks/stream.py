"""`sparsight stream` through pipes against a bare loop, with its order and memory over a long run.

python benchmarks/stream.py [--frames 100000]
"""

import argparse
import subprocess
import sys
import tempfile
import threading
import time
from pathlib import Path

import psutil
import skimage.data

import sparsight as ss
from sparsight.live.records import encode, read_records

_KINDS = 7


def compare(spec: str, method: str, count: int) -> None:
    """Frames cycle through a few brightnesses, so one that is lost or out of order shows."""
    instrument = ss.read_instrument(spec)
    step = 512 // instrument.shape[0]
    one = ss.simulate(instrument, skimage.data.camera()[::step, ::step], 20, seed=0).values
    frames, imager = [one * 2**kind for kind in range(_KINDS)], ss.Reconstructor(instrument, method)
    expected, warm = [imager(frame).image[0, 0] for frame in frames], min(count // 10, 1000)
    start = time.perf_counter()
    for number in range(bare := min(count, 2000)):
        imager(frames[number % _KINDS])
    bare_rate = bare / (time.perf_counter() - start)

    command = [sys.executable, "-m", "sparsight", "stream", "--instrument", spec, "--method", method]
    process = psutil.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL)

    def produce() -> None:
        records = [encode(frame) for frame in frames]
        process.stdin.writelines(records[number % _KINDS] for number in range(count))
        process.stdin.close()

    threading.Thread(target=produce).start()
    right, memory = 0, []
    for number, image in enumerate(read_records(process.stdout)):
        right += abs(image[0, 0] / expected[number % _KINDS] - 1) < 1e-3
        start, end = time.perf_counter() if number == warm else start, time.perf_counter()
        if number in (warm, count - warm):
            memory.append(process.memory_info().rss / 1e6)
    rate = (count - 1 - warm) / (end - start)
    print(
        f"{instrument.kind}, {method}: {rate:.0f} frames a second, {rate / bare_rate:.0%} of a bare loop; "
        f"{right:,} of {count:,} in place; {memory[0]:.0f} MB early and {memory[1]:.0f} MB late"
    )


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--frames", type=int, default=100_000, help="of the long run")
    with tempfile.TemporaryDirectory() as folder:
        (camera := Path(folder) / "camera.toml").write_text('kind = "single-pixel"\ncount = 1024')
        compare("spider", "wiener-net", 400)
        compare(str(camera), "wiener-net", 2000)
        compare(str(camera), "wiener", parser.parse_args().frames)
