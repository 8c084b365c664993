import subprocess
import sys

import numpy as np
import pytest

from ringmatch.data import cache


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.setenv("RINGMATCH_CACHE", str(tmp_path))
    return tmp_path / cache.FORMAT


def test_a_damaged_entry_is_computed_again(folder):
    calls = []

    def compute():
        calls.append(1)
        return {"values": np.arange(100.0)}

    cache.cached_arrays("key", compute)
    cache.cached_arrays("key", compute)
    (folder / "key").write_bytes((folder / "key").read_bytes()[:-1] + b"\x00")
    assert cache.cached_arrays("key", compute)["values"][-1] == 99
    assert len(calls) == 2


def test_the_least_recently_used_entries_go_at_the_cap(folder, monkeypatch):
    monkeypatch.setenv("RINGMATCH_CACHE_GB", "0.0001")
    for index in range(60):
        cache.write_entry(f"key{index}", bytes(5000))
        assert cache.read_entry("key0")
    assert sum(path.stat().st_size for path in folder.iterdir()) <= 100_000
    assert cache.read_entry("key59") and not cache.read_entry("key1")


def test_keys_tell_shapes_and_boundaries_apart():
    assert cache.content_key("ab", "c") != cache.content_key("a", "bc")
    assert cache.content_key(np.zeros((2, 3))) != cache.content_key(np.zeros((3, 2)))


def test_two_processes_never_read_half_an_entry(monkeypatch):
    monkeypatch.setenv("RINGMATCH_CACHE_GB", "0.001")
    script = (
        "from ringmatch.data.cache import *\n"
        "for n in range(300):\n"
        "    write_entry(str(n % 20), bytes([n % 20]) * 100_000)\n"
        "    assert read_entry(str(n % 7)) in (None, bytes([n % 7]) * 100_000)\n"
    )
    workers = [subprocess.Popen([sys.executable, "-c", script]) for _ in range(2)]
    assert [worker.wait() for worker in workers] == [0, 0]
