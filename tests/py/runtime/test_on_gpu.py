"""What only a real driver can show: streams, graphs, allocators and other libraries."""

import gc
import threading

import numpy as np
import pytest
import torch
from numpy.testing import assert_array_equal
from runtime.samples import Foreign, add, add_into, column_sum, double, look_up, noisy, scale, whole

import warpfuse as wf
from warpfuse.runtime import modules

pytestmark = pytest.mark.gpu

SOME_MILLISECONDS = 40_000_000  # In cycles, for `torch.cuda._sleep`.


def on_gpu(*shape, seed=0):
    return torch.from_numpy(whole(*shape, seed=seed)).cuda()


def test_a_call_joins_the_current_stream_and_does_not_wait():
    fused, x, stream = wf.fuse(column_sum), on_gpu(4096, 64), torch.cuda.Stream()
    with torch.cuda.stream(stream):
        torch.cuda.synchronize()
        fused(x.fill_(1))
        torch.cuda._sleep(SOME_MILLISECONDS)
        result = fused(x.fill_(2))
        assert not stream.query()
        assert result.tolist() == [8192] * 64


def test_a_graph_captures_even_the_first_call_and_draws_anew():
    x, graph = on_gpu(4096, 96), torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        sums, drawn = wf.fuse(column_sum, tma=True)(x), wf.fuse(noisy)(x * 0)
    graph.replay()
    first = drawn.clone()
    x.add_(1)
    graph.replay()
    assert torch.equal(sums, x.sum(0))
    assert (first != drawn).float().mean() > 0.99


def test_threads_on_their_own_streams_share_no_scratch():
    fused, right = wf.fuse(column_sum), []

    def work(seed):
        with torch.cuda.stream(torch.cuda.Stream()):
            x = on_gpu(4096, 64, seed=seed)
            results = torch.stack([fused(x) for _ in range(200)])
            right.append(bool((results == x.sum(0)).all()))

    threads = [threading.Thread(target=work, args=[seed]) for seed in range(4)]
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join()
    assert right == [True] * 4


def test_a_scalar_on_the_cpu_travels_by_value():
    fused, x = wf.fuse(scale), on_gpu(64)
    for factor in 2.0, 3.0:
        assert torch.equal(fused(x, torch.tensor(factor)), x * factor)


def test_an_index_out_of_range_is_raised_by_synchronize():
    wf.fuse(look_up)(on_gpu(5, 8), torch.tensor([1, 1 << 40], device="cuda"))
    with pytest.raises(wf.Error, match="earlier call of look_up"):
        wf.synchronize()
    wf.synchronize()


def test_running_out_of_memory_raises_pytorchs_error():
    fused, x = wf.fuse(double), on_gpu(1, 1024)
    with pytest.raises(torch.OutOfMemoryError):
        fused(x.expand(1 << 28, 1024))
    assert torch.equal(fused(x), 2 * x)


def test_autotuning_writes_once(empty_cache):
    out, x = on_gpu(2048, 1024), on_gpu(2048, 1024, seed=1)
    expected = out + x
    wf.fuse(add_into, autotune=True)(out, x)
    assert torch.equal(out, expected)


@pytest.mark.parametrize("library", ["numpy", "cupy", "jax.numpy"])
def test_arrays_come_back_as_the_callers_kind(library, monkeypatch):
    monkeypatch.setenv("XLA_PYTHON_CLIENT_PREALLOCATE", "false")
    xp, x = pytest.importorskip(library), whole(4096, 64)
    result = wf.fuse(column_sum)(wf.fuse(add)(xp.asarray(x), xp.asarray(x) + 1))
    assert type(result) is type(xp.asarray(x))
    assert (result * 1).tolist() == (2 * x + 1).sum(0).tolist()
    if library == "jax.numpy":
        with pytest.raises(wf.Error, match="read-only"):
            wf.fuse(add_into)(result, result * 1)


def test_any_dlpack_array_is_ordered_with_its_own_stream():
    fused, x = wf.fuse(double), on_gpu(1024)
    fused(Foreign(x))
    torch.cuda.synchronize()
    with torch.cuda.stream(torch.cuda.Stream()):
        torch.cuda._sleep(SOME_MILLISECONDS)
        result = torch.from_dlpack(fused(Foreign(x.fill_(3))))
        assert_array_equal(result.cpu(), np.full(1024, 6))


def test_a_thread_without_a_context_can_call():
    fused, x, results = wf.fuse(double), on_gpu(64, 512), []
    fused(x)
    thread = threading.Thread(target=lambda: results.append(fused(x)))
    thread.start()
    thread.join()
    assert torch.equal(results[0], 2 * x)


def test_a_graph_keeps_its_kernels_while_others_are_unloaded(monkeypatch):
    monkeypatch.setattr(modules, "load", modules.Module)
    x, graph = torch.ones(64, 512, device="cuda"), torch.cuda.CUDAGraph()
    wf.fuse(double)(x)
    gc.collect()
    with torch.cuda.graph(graph):
        result = wf.fuse(double)(x)
    for _ in range(3):
        fused = wf.fuse(double)
        assert fused(x + 1).eq(4).all() and not modules._unused
        del fused
        gc.collect()
        assert modules._unused
    graph.replay()
    assert result.eq(2).all()
