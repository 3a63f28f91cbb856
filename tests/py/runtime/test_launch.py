"""The path to the driver, on one whose GPU is the simulator."""

import functools
import gc
import threading

import numpy as np
import pytest
from numpy.testing import assert_array_equal
from runtime.samples import Foreign, add_into, column_sum, double, look_up, noisy, scale, whole

import warpfuse as wf
from warpfuse import cache, compiler
from warpfuse.runtime import driver, modules
from warpfuse.runtime.libraries import capsules
from warpfuse.runtime.libraries.dlpack import DLPack
from warpfuse.runtime.views import View
from warpfuse.tools.benchmark import fusions


def on_gpu(array):
    view, memory = View.of_numpy_like(array), driver.Allocation(driver.device(), array.nbytes)
    view.at(memory.address)[...] = array
    return Foreign(capsules.Array(view, memory.address, 0, memory))


def on_host(array):
    view, address = capsules.read(array)
    return view.at(address).copy()


def test_the_target_has_the_cards_own_figures(fake_gpu):
    fake_gpu.attributes |= {"MULTIPROCESSOR_COUNT": 114, "MEMORY_CLOCK_RATE": 1_593_000}
    target = driver.target_for(None)
    assert (target.arch, target.sms, target.bytes_per_ns) == ("sm_90a", 114, 1800)
    assert driver.target_for("sm_100a").sms == 148


def test_the_wrong_gpu_or_driver_is_named(fake_gpu):
    fake_gpu.attributes["COMPUTE_CAPABILITY_MAJOR"] = 8
    with pytest.raises(wf.Error, match=r"(?s)is sm_80, and warpfuse runs on.*simulate=True"):
        wf.fuse(double)(whole(8))
    with pytest.raises(wf.Error, match="sm_100a cannot run on Fake GPU"):
        wf.fuse(double).compile(whole(8), arch="sm_100a")(whole(8))
    with pytest.raises(wf.Error, match="the arrays are on GPU 0"):
        wf.fuse(double, simulate=True)(on_gpu(whole(8)))
    fake_gpu.version = 12080
    driver.gpu_obstacle.cache_clear()
    with pytest.raises(wf.Error, match="supports CUDA 12, and 13 is needed"):
        wf.fuse(double)(whole(8))
    assert not fake_gpu.launches


def test_host_arrays_are_copied_there_and_back(fake_gpu):
    memory, x = whole(6, 20), whole(6, 5, seed=1)[::-1]
    expected = memory.copy()
    expected[:, 1:11:2] += x
    wf.fuse(add_into)(memory[:, 1:11:2], x)
    assert_array_equal(memory, expected)
    assert not fake_gpu.memory and not fake_gpu.contexts


def test_numbers_seeds_and_scratch_reach_the_kernels(fake_gpu):
    x, tall, fused = whole(64), whole(4096, 32), wf.fuse(scale)
    for factor in np.float32(3), np.int8(-2), 5.0, 7.0:
        assert_array_equal(on_host(fused(on_gpu(x), factor)), x * factor)
    assert_array_equal(on_host(wf.fuse(column_sum)(on_gpu(tall))), tall.sum(0))
    first, second = (on_host(wf.fuse(noisy)(on_gpu(0 * x))) for _ in range(2))
    assert (first != second).all()


def test_tensor_maps_change_only_with_their_addresses(fake_gpu):
    def transpose_into(out, x):
        out[...] = x.T

    fused, x, y = wf.fuse(transpose_into, tma=True), whole(128, 128), whole(128, 128, seed=1)
    out, first, second = on_gpu(0 * x), on_gpu(x), on_gpu(y)
    fused(out, first)
    encoded = len(fake_gpu.maps)
    fused(out, first)
    assert encoded and not fake_gpu.replaced_addresses
    assert_array_equal(on_host(out), x.T)
    fused(out, second)
    assert (len(fake_gpu.maps), fake_gpu.replaced_addresses) == (encoded, 1)
    assert_array_equal(on_host(out), y.T)


def test_a_cluster_is_launched_as_one(fake_gpu):
    x = whole(2, 131072) / 16
    result = wf.fuse(fusions.softmax)(x)
    assert any(kernel.launch.cluster > 1 for kernel, _ in fake_gpu.launches)
    np.testing.assert_allclose(result, np.exp(x) / np.exp(x, dtype=float).sum(1)[:, None], 2e-5)


@pytest.mark.parametrize("notice", ["next call", "synchronize"])
def test_an_index_out_of_range_is_raised_later_and_once(notice, fake_gpu):
    fused, table = wf.fuse(look_up), on_gpu(whole(5, 8))
    fused(table, on_gpu(np.array([1, 7])))
    with pytest.raises(wf.Error, match="earlier call of look_up"):
        wf.synchronize() if notice == "synchronize" else wf.fuse(double)(table)
    assert_array_equal(on_host(fused(table, on_gpu(np.array([1, 4])))), whole(5, 8)[[1, 4]])
    wf.synchronize()


def test_after_running_out_of_memory_the_next_call_works(fake_gpu):
    fused, x = wf.fuse(double), on_gpu(whole(64))
    fake_gpu.free_bytes = 0
    with pytest.raises(MemoryError):
        fused(x)
    fake_gpu.free_bytes = 1 << 20
    assert_array_equal(on_host(fused(x)), whole(64) * 2)


def test_code_is_unloaded_unless_a_function_or_a_graph_holds_it(fake_gpu, monkeypatch):
    monkeypatch.setattr(modules, "load", functools.lru_cache(1)(modules.Module))
    monkeypatch.setattr(DLPack, "stream_reader", lambda library: lambda: 0x2000)

    def called_once(size):
        (fused := wf.fuse(double))(on_gpu(whole(2, size)))
        gc.collect()
        return fused

    held = called_once(8)
    fake_gpu.captured = []
    called_once(16)
    fake_gpu.captured = None
    for size in 24, 32, 40, 48:
        called_once(size)
    assert [bool(each) for each in fake_gpu.functions] == [True, True, False, False, True, True]
    assert_array_equal(on_host(held(on_gpu(whole(2, 8)))), whole(2, 8) * 2)


def test_a_grid_beyond_the_limit_is_refused(fake_gpu):
    with pytest.raises(wf.Error, match="a GPU launches at most"):
        wf.fuse(lambda x: wf.broadcast_to(x, (2**30, 2**20, 8)) + 1)(on_gpu(whole(8)))


def test_threads_do_not_mix_their_parameters(fake_gpu):
    fused, right = wf.fuse(double), []

    def work(x):
        right.extend((on_host(fused(on_gpu(x))) == 2 * x).all() for _ in range(20))

    threads = [threading.Thread(target=work, args=[whole(64, seed=seed)]) for seed in range(4)]
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join()
    assert right == [True] * 80


def test_autotuning_keeps_the_fastest_and_writes_once(fake_gpu, capsys):
    fake_gpu.attributes["L2_CACHE_SIZE"] = 1
    out, x = whole(64, 512), whole(64, 512, seed=1)
    untuned = wf.fuse(add_into).compile(out, x)
    second = compiler.compile_plan(untuned.ir(), choices=[1]).kernels[0].ptx
    assert second != untuned.kernels[0].ptx
    fake_gpu.cost = lambda kernel: 1.0 if kernel.ptx == second else 2.0
    wf.fuse(add_into, autotune=True)(out, x)
    assert_array_equal(out, whole(64, 512) + x)
    assert "tuning" in capsys.readouterr().err
    cache.forget()
    assert wf.fuse(add_into, autotune=True).compile(out, x).plan.choices == (1,)
    assert not capsys.readouterr().err


def test_autotuning_needs_the_gpu(without_gpu):
    with pytest.raises(wf.Error, match="has no sm_90a GPU"):
        wf.fuse(double, autotune=True).compile(whole(8))
