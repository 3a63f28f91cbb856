"""What a fused function takes and returns."""

import copy
import math
import threading

import numpy as np
import pytest
import torch
from numpy.testing import assert_array_equal
from runtime.samples import Foreign, add, add_into, double, look_up, noisy, scale, simulated, whole

import warpfuse as wf
from warpfuse import cache


def test_without_a_gpu_the_error_names_the_option(without_gpu):
    with pytest.raises(wf.Error, match=r"(?s)no GPU.*simulate=True") as caught:
        wf.fuse(double)(whole(8))
    assert caught.value.source.file == __file__


def test_each_call_gets_the_code_for_its_own_layout():
    fused, x = simulated(double), whole(12, 40)
    for view in x, x.T, x[:, 1:], x[::-1, ::2], np.broadcast_to(x[0], (3, 40)), x:
        result = fused(view)
        assert_array_equal(result, view * 2)
        assert result.flags.c_contiguous


def test_an_array_that_differs_only_in_alignment_gets_its_own_code():
    fused, memory = simulated(double), whole(260)
    for start in 0, 1, 4:
        assert_array_equal(fused(memory[start : start + 256]), memory[start : start + 256] * 2)


def test_keywords_and_containers_pass_through():
    @simulated
    def mix(pair, *, bias, signs=(1, -1)):
        return {"sum": pair[0] * signs[0] + pair[1] * signs[1] + bias, "count": 2}

    a, b, c = whole(3, 16)
    for _ in range(2):
        outcome = mix([a, b], bias=c)
        assert_array_equal(outcome["sum"], a - b + c)
        assert outcome["count"] == 2
    assert_array_equal(mix([a, b], signs=(1, 1), bias=c)["sum"], a + b + c)


def test_a_fused_function_joins_the_one_that_calls_it():
    inner = wf.fuse(double)
    program = simulated(lambda x: inner(inner(x)) + 1).compile(whole(16))
    assert len(program.kernels) == 1
    assert_array_equal(program(whole(16)), whole(16) * 4 + 1)
    assert copy.deepcopy(inner) is inner


def test_a_fused_function_can_be_called_from_compiled_pytorch():
    fused = simulated(double)
    compiled = torch.compile(lambda x: fused(x + 1) - 1, backend="eager")
    for _ in range(2):
        assert compiled(torch.ones(8)).tolist() == [3] * 8


def test_constants_that_compare_equal_are_told_apart():
    fused, x = simulated(scale), np.arange(1, 9, dtype=np.int32)
    assert fused(x, 1).dtype == np.int32
    assert fused(x, 1.0).dtype == np.float32
    assert not np.signbit(fused(x, 0.0)).any()
    assert np.signbit(fused(x, -0.0)).all()


def test_a_changing_number_compiles_twice_whatever_python_does_with_it(empty_cache):
    @simulated
    def step(x, rate, count):
        return x * math.sqrt(rate) + count if isinstance(rate, float) and rate < 100 else -x

    x = whole(16)
    for root in range(2, 9):
        assert_array_equal(step(x, float(root**2), root + 10), x * root + root + 10)
    assert cache.statistics.compilations == 2
    assert_array_equal(step(x, 400.0, 0), -x)


def test_a_numpy_scalar_travels_by_value(empty_cache):
    fused, x = simulated(scale), whole(16)
    for factor in 2, 3, -7:
        assert_array_equal(fused(x, np.float32(factor)), x * factor)
    assert cache.statistics.compilations == 1


def test_a_0d_array_of_another_library_travels_by_value():
    assert simulated(scale)(np.array(2, np.float32), torch.ones(3)).tolist() == [2] * 3


def test_a_method_can_be_fused():
    class Scaler:
        factor = 3

        @wf.fuse(simulate=True)
        def apply(self, x):
            return x * self.factor

    assert_array_equal(Scaler().apply(whole(8)), whole(8) * 3)


def test_a_list_or_a_shape_is_not_taken_for_an_array():
    for call in simulated(double), simulated(double).compile:
        with pytest.raises(wf.Error, match="neither takes an array nor returns one"):
            call((4, 8))


def test_empty_arrays_and_functions_without_arrays():
    assert simulated(double)(whole(0, 5)).shape == (0, 5)
    assert_array_equal(simulated(lambda n: wf.arange(n) * 2)(5), [0, 2, 4, 6, 8])


def test_an_index_out_of_range_raises_at_once_on_the_simulator():
    fused, table = simulated(look_up), whole(5, 8)
    with pytest.raises(wf.Error, match="look_up gathered with an index out of range"):
        fused(table, np.array([1, 5]))
    assert_array_equal(fused(table, np.array([1, 4])), table[[1, 4]])


@pytest.mark.parametrize(
    ("zeros", "seed"),
    [(np.zeros(16, np.float32), np.random.seed), (torch.zeros(16), torch.manual_seed)],
)
def test_the_callers_library_seeds_random_numbers(zeros, seed):
    fused = simulated(noisy)
    seed(1)
    first, second = fused(zeros), fused(zeros)
    seed(1)
    assert (fused(zeros) == first).all()
    assert (first != second).all()


def test_tensors_come_back_as_tensors():
    x = torch.arange(48, dtype=torch.bfloat16).view(6, 8)
    torch.testing.assert_close(simulated(add)(x.T, x.T), 2 * x.T, rtol=0, atol=0)


def test_any_dlpack_array_is_taken_without_a_copy():
    out = torch.ones(16, dtype=torch.bfloat16)
    simulated(add_into)(Foreign(out), Foreign(out.clone()))
    assert torch.from_dlpack(simulated(double)(Foreign(out))).tolist() == [4] * 16


def test_gradients_are_never_dropped_silently():
    fused, weight = simulated(double), torch.nn.Parameter(torch.ones(8))
    with torch.no_grad():
        assert fused(weight).tolist() == fused(weight).tolist() == [2] * 8
    with pytest.raises(wf.Error, match="requires gradients"):
        fused(weight)


def test_autograd_learns_of_a_write():
    weight, saved = torch.ones(8, requires_grad=True), torch.ones(8)
    loss = (weight * saved).sum()
    simulated(add_into)(saved, torch.ones(8))
    with pytest.raises(RuntimeError, match="modified by an inplace operation"):
        loss.backward()


def test_the_quick_match_of_tensors_misses_whatever_differs():
    fused, x = simulated(scale), torch.arange(16.0).view(4, 4)
    for tensor, factor in (x, 2), (x, 2), (x.T, 2), (x, 3), (x.int(), 2), (x, 2):
        torch.testing.assert_close(fused(tensor, factor), tensor * factor)


@pytest.mark.parametrize(
    ("bad", "words"),
    [
        (lambda: np.zeros(8, np.complex64), "complex64 are not supported"),
        (lambda: np.zeros(8, ">f4"), "not supported"),
        (lambda: np.ma.zeros(8, np.float32), "mask"),
        (lambda: np.zeros(8, "f4,u1")["f0"], "not whole float32 elements"),
        (lambda: np.zeros(40, np.uint8)[1:33].view(np.float32), "aligned to 1 bytes"),
        (lambda: torch.zeros(8), "one library on one device"),
        (lambda: torch.zeros(8, device="meta"), "on meta"),
        (lambda: torch.zeros(8).to_sparse(), "sparse"),
        (lambda: torch.ones(8, dtype=torch.complex64).conj().imag, "negated"),
        (lambda: wf.TensorSpec((8,), wf.float32), "TensorSpec is neither"),
        (lambda: {1, 2}, "set is neither"),
    ],
)
def test_what_cannot_be_an_argument_is_refused(bad, words):
    with pytest.raises(wf.Error, match=words) as caught:
        simulated(add)(whole(8), bad())
    assert caught.value.source.file == __file__


def test_threads_share_one_compilation_and_no_results(empty_cache):
    fused, results = simulated(double), {}

    def work(seed):
        results[seed] = [fused(whole(64, seed=seed)) for _ in range(5)]

    threads = [threading.Thread(target=work, args=[seed]) for seed in range(4)]
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join()
    for seed in range(4):
        assert_array_equal(results[seed], [whole(64, seed=seed) * 2] * 5)
    assert cache.statistics.compilations == 1
