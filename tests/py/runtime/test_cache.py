"""Plans are compiled once, and whatever happens to the cache costs only a compilation."""

import errno
import gc
import os
import random
import signal
import subprocess
import sys
import tempfile
import tracemalloc
from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_array_equal
from runtime.samples import double, simulated, whole

import warpfuse as wf
from warpfuse import cache, compiler
from warpfuse.runtime import disk, tables
from warpfuse.tools.benchmark import fusions


def as_a_new_process(**options):
    """Makes a right call, and says how many compilations it took."""
    cache.forget()
    before = cache.statistics.compilations
    assert_array_equal(simulated(double, **options)(whole(8, 16)), whole(8, 16) * 2)
    return cache.statistics.compilations - before


def python(code):
    return subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, timeout=60)


def test_a_warm_start_imports_no_mlir(empty_cache):
    assert as_a_new_process() == 1
    finished = python(
        "import sys, numpy as np, warpfuse as wf\n"
        "def double(x): return x * 2\n"
        "print(wf.fuse(double, simulate=True)(np.ones((8, 16), 'f4')).sum(), 'mlir' in sys.modules)"
    )
    assert finished.stdout.split() == ["256.0", "False"], finished.stderr


def test_the_key_holds_the_options_and_the_toolchain(empty_cache, monkeypatch):
    assert [as_a_new_process(), as_a_new_process()] == [1, 0]
    assert [as_a_new_process(tma=False), as_a_new_process(arch="sm_120a")] == [1, 1]
    monkeypatch.setattr(cache, "TOOLCHAIN", "another")
    assert [as_a_new_process(), as_a_new_process()] == [1, 0]


@pytest.mark.parametrize("file", ["cache.py", "plan.py", "base.py"])
def test_the_toolchain_sees_each_folder_of_the_source(file, monkeypatch):
    before, read = cache.toolchain(), Path.read_bytes
    monkeypatch.setattr(Path, "read_bytes", lambda path: read(path) + b" " * (path.name == file))
    assert cache.toolchain() != before


def test_the_toolchain_sees_ptxas(monkeypatch):
    before = cache.toolchain()
    assert cache._TOOLS[-1].name == "ptxas"
    monkeypatch.setattr(cache, "_TOOLS", [*cache._TOOLS[:-1], Path(sys.executable)])
    assert cache.toolchain() != before


def test_nothing_is_stored_once_the_source_has_changed_under_the_process(tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path))
    (source := tmp_path / "a_pass.py").write_text("old")
    monkeypatch.setattr(cache, "_SOURCES", [source])
    monkeypatch.setattr(cache, "_STAMPS", cache._stamps([source, *cache._TOOLS]))
    assert [as_a_new_process(), as_a_new_process()] == [1, 0]
    source.write_text("newer")
    assert [as_a_new_process(tma=False), as_a_new_process(tma=False)] == [1, 1]


@pytest.mark.parametrize(
    "damage", [lambda data: data[:500], lambda data: data.replace(b"mul", b"add")]
)
def test_a_damaged_entry_is_replaced(damage, empty_cache):
    as_a_new_process()
    [entry] = empty_cache.rglob("*.json")
    entry.write_bytes(damage(entry.read_bytes()))
    assert [as_a_new_process(), as_a_new_process()] == [1, 0]


def test_a_folder_that_cannot_be_made_costs_a_compilation(empty_cache):
    empty_cache.write_text("a file is in the way")
    assert [as_a_new_process(), as_a_new_process()] == [1, 1]


@pytest.mark.parametrize("number", [errno.ENOSPC, errno.EROFS])
def test_a_failed_write_leaves_nothing(number, empty_cache, monkeypatch):
    def fail(*args):
        raise OSError(number, os.strerror(number))

    monkeypatch.setattr(os, "replace", fail)
    disk.write("ab", b"data")
    assert not [path for path in empty_cache.rglob("*") if path.is_file()]


def test_a_kill_during_a_write_leaves_no_entry(empty_cache):
    finished = python(
        "import os, signal; from warpfuse.runtime import disk\n"
        "os.replace = lambda *paths: os.kill(os.getpid(), signal.SIGKILL)\n"
        "disk.write('ab', b'lost')"
    )
    assert finished.returncode == -signal.SIGKILL
    disk.write("ab", b"kept")
    assert list(disk.read("ab")) == [b"kept"]


def test_the_size_cap_evicts_what_was_used_longest_ago(empty_cache, monkeypatch):
    monkeypatch.setattr(disk, "SIZE_CAP", 256 * 300)
    for age, key in enumerate(["ab1", "ab2", "ab3"]):
        disk.write(key, bytes(100))
        os.utime(next(empty_cache.rglob(f"{key}-*")), (age, age))
    assert list(disk.read("ab1"))
    disk.write("ab4", bytes(100))
    assert [key for key in ("ab1", "ab2", "ab3", "ab4") if list(disk.read(key))] == [
        "ab1",
        "ab3",
        "ab4",
    ]


def test_ctrl_c_during_a_compilation_leaves_nothing_broken(empty_cache, monkeypatch):
    def interrupt(*args):
        raise KeyboardInterrupt

    fused, x = simulated(double), whole(8, 16)
    monkeypatch.setattr(tempfile, "tempdir", str(empty_cache.parent))
    for stage in "run_through", "emit_ptx", "check_register_pool":
        with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
            patch.setattr(compiler, stage, interrupt)
            fused(x)
    assert not list(empty_cache.parent.iterdir())  # Neither an entry nor a folder of ptxas.
    assert_array_equal(fused(x), x * 2)


@pytest.mark.parametrize("workload", ["rmsnorm", "column_sum"])
def test_200_row_counts_cost_at_most_4_compilations(workload, empty_cache):
    fused, weight = wf.fuse(getattr(fusions, workload)), wf.TensorSpec((4096,), wf.bfloat16)
    for rows in random.Random(0).sample(range(1000, 100_001), 200):
        fused.compile(wf.TensorSpec((rows, 4096), wf.bfloat16), *[weight] * (workload == "rmsnorm"))
    assert cache.statistics.compilations <= 4


def test_forgetting_bounds_memory_and_no_array_is_kept(monkeypatch):
    monkeypatch.setattr(tables, "REMEMBERED", 8)
    fused = simulated(double)
    fused(whole(0))
    tracemalloc.start()
    try:
        sizes = []
        for count in range(1, 37):
            fused(np.zeros(1 << 16, np.float32)[:0].reshape(0, count))
            if count % 12 == 0:
                gc.collect()
                sizes.append(tracemalloc.get_traced_memory()[0])
    finally:
        tracemalloc.stop()
    assert len(cache._in_memory) <= 8
    assert sizes[2] - sizes[1] < 1 << 18


@pytest.mark.slow
def test_10000_compilations_keep_memory_bounded(empty_cache):
    def resident_megabytes():
        return (
            int(Path("/proc/self/statm").read_text().split()[1]) * os.sysconf("SC_PAGESIZE") >> 20
        )

    for count in range(10_000):
        wf.fuse(double).compile(wf.TensorSpec((4, count + 2), wf.float32))
        if count == 2500:
            settled = resident_megabytes()
    assert resident_megabytes() < settled + 100
