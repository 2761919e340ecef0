import os
import threading
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

from sparsight.files import cache

ARRAYS = {"first": np.arange(5000.0), "second": np.ones((3, 4), np.float32)}


@pytest.fixture
def computed(tmp_path, monkeypatch):
    monkeypatch.setenv("SPARSIGHT_CACHE", str(tmp_path / "cache"))
    return []


def fetch(key, computed):
    arrays = cache.cached_arrays(key, lambda: computed.append(key) or ARRAYS)
    np.testing.assert_equal(arrays, ARRAYS)


def test_an_entry_is_computed_once(computed):
    for key in "aab":
        fetch(key, computed)
    assert computed == ["a", "b"]


@pytest.mark.parametrize("seed", range(30))
def test_damage_anywhere_never_reaches_the_caller(seed, computed):
    fetch("a", computed)
    path, generator = cache.cache_folder() / "a.npz", np.random.default_rng(seed)
    content = bytearray(path.read_bytes())
    place = generator.choice([generator.integers(len(content)), generator.integers(-300, 300)])
    content[place] ^= 1 << generator.integers(8)
    path.write_bytes(content[:place] if seed % 3 == 0 else content)
    fetch("a", computed)
    rebuilt = len(computed)
    fetch("a", computed)
    assert len(computed) == rebuilt


def test_another_entry_under_this_name_is_not_used(computed):
    fetch("a", computed)
    (cache.cache_folder() / "a.npz").rename(cache.cache_folder() / "b.npz")
    fetch("b", computed)
    assert computed == ["a", "b"]


def test_the_entries_used_least_recently_make_room(computed, monkeypatch):
    monkeypatch.setattr(cache, "MAX_BYTES", 100_000)
    for age, key in enumerate("ab"):
        fetch(key, computed)
        os.utime(cache.cache_folder() / f"{key}.npz", (age, age))
    fetch("a", computed)
    fetch("c", computed)
    assert sorted(path.stem for path in cache.cache_folder().glob("*.npz")) == ["a", "c"]


def test_callers_at_the_same_time_share_one_computation(computed):
    together = threading.Barrier(4)
    with ThreadPoolExecutor(4) as pool:
        list(pool.map(lambda _: (together.wait(), fetch("a", computed)), range(4)))
    assert computed == ["a"]


def test_a_cache_that_cannot_be_written_only_costs_time(computed, tmp_path):
    (tmp_path / "cache").write_text("a file in the folder's place")
    fetch("a", computed)
    fetch("a", computed)
    assert computed == ["a", "a"]
