"""Timing that the benchmarks share."""

import statistics
import subprocess
import sys
import time
from collections.abc import Callable, Mapping, Sequence

import psutil


def in_turns(runs: Mapping[str, Callable[[], object]], rounds: int = 10, calls: int = 8) -> dict[str, float]:
    """Median milliseconds of each run. They take turns, so that a change in the machine's speed meets them all."""
    times: dict[str, list[float]] = {name: [] for name in runs}
    for _ in range(rounds):
        for name, run in runs.items():
            run()
            for _ in range(calls):
                start = time.perf_counter()
                run()
                times[name].append(1e3 * (time.perf_counter() - start))
    return {name: statistics.median(each) for name, each in times.items()}


def python(arguments: Sequence[object], environment: Mapping[str, str]) -> tuple[float, float]:
    """Seconds and peak megabytes of a fresh Python process. Memory is sampled every 20 ms."""
    start, peak = time.perf_counter(), 0
    process = psutil.Popen([sys.executable, *map(str, arguments)], env=environment, stdout=subprocess.DEVNULL)
    while process.poll() is None:
        try:
            peak = max(peak, process.memory_info().rss)
        except psutil.NoSuchProcess:
            break
        time.sleep(0.02)
    if process.wait():
        raise RuntimeError(f"python {arguments} ended with status {process.returncode}")
    return time.perf_counter() - start, peak / 1e6
