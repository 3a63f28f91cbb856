"""Strides, alignments and sizes that kernels tend to get wrong."""

import pytest
import torch
import torch.nn.functional as F
from pytorch.harness import check, compiled, integers, normal, tensor

HALF, BF16, DOUBLE = torch.float16, torch.bfloat16, torch.float64


def normalise(x, gain):
    return F.rms_norm(x, gain.shape, gain, 1e-6)


def starting_at(offset, rows, width):
    return normal(offset + rows * width, dtype=BF16)[offset:].view(rows, width)


def test_a_broadcast_argument_after_a_dense_one():
    check(torch.cos, (normal(4, 6),), (normal(1, 6).expand(4, 6),), (normal().expand(4, 6),))


def test_a_reduction_counts_every_repeat_of_a_broadcast_element():
    check(lambda x: (x.sum(0), x.sum(1)), (normal(1, 45).expand(7, 45),))


def test_rows_with_gaps_between_them_and_within_them():
    check(lambda x, y: x.tanh() * y, (normal(6, 333)[:, :301], normal(6, 9)[:, 4:5]))
    check(normalise, (normal(4, 1536, dtype=BF16)[:, ::3], normal(512, dtype=BF16)))


def test_an_unaligned_call_does_not_reuse_the_aligned_kernel():
    offsets = [(0, 0), (5, 0), (0, 1)]
    check(normalise, *((starting_at(a, 4, 512), starting_at(b, 1, 512)[0]) for a, b in offsets))


def test_results_follow_the_arguments_order_of_axes():
    image = normal(2, 16, 3, 5).contiguous(memory_format=torch.channels_last)
    check(lambda x: x / x.abs().amax((0, 2, 3), keepdim=True), (image,))
    check(lambda x: (x + 1, x.contiguous()), (normal(24, 40).t(),), exact=True)


def test_every_length_of_tail():
    check(lambda x: x + x, *((normal(n, dtype=HALF),) for n in range(125, 133)), exact=True)


def test_lanes_past_the_end_of_a_row_reach_no_result():
    check(lambda x: (x.amax(1), x.log_softmax(1)), (normal(3, 777) - 300,))
    check(lambda x: x.var(1), (normal(3, 19) + 20,), (normal(3, 1100) + 20,))


@pytest.mark.parametrize(("rows", "columns", "dtype"), [(20, 10, DOUBLE), (67, 132, HALF)])
def test_transposes_of_awkward_tiles(rows, columns, dtype):
    check(lambda x: x.t().contiguous(), (normal(rows, columns, dtype=dtype),), exact=True)


def test_a_transpose_with_a_row_or_a_column_added():
    calls = [(normal(96, 48), normal(*shape)) for shape in [(48,), (96, 1)]]
    check(lambda x, bias: (x - bias).t().contiguous(), *calls, exact=True)


def test_softmax_from_one_element_to_more_than_a_block_holds():
    check(lambda x: x.softmax(-1), *((normal(2, n),) for n in (1, 35, 41003)))


@pytest.mark.parametrize(("m", "n", "k"), [(128, 128, 64), (33, 24, 255)])
def test_matmuls_with_a_short_or_an_odd_depth(m, n, k):
    check(lambda a, b: a @ b.t(), (normal(m, k, dtype=BF16), normal(n, k, dtype=BF16)))


def test_empty_tensors():
    check(torch.mm, (normal(16, 0, dtype=BF16), normal(0, 8, dtype=BF16)), exact=True)
    check(lambda x: (x.sum(0), x.prod(1), x * 2), (normal(4, 0, 3),), exact=True)


def test_tensors_without_axes():
    calls = [(normal(7), tensor(1.5)), (normal(7), torch.tensor(3)), (tensor(2.5), tensor(4.0))]
    check(torch.sub, *calls, exact=True)
    check(lambda x: x.sum(0) + x.amax(-1), (tensor(2.0),), exact=True)


def test_views_that_only_pytorch_can_take():
    def function(x):
        return (x * 2).diagonal().abs(), (x + 1).as_strided((2, 3), (1, 7), 2).neg()

    check(function, (normal(6, 6),), exact=True)


def test_indexing_by_tensors():
    x, rows, columns = normal(5, 6, 7), integers(-5, 5, 3, 1), integers(-7, 7, 4)
    check(lambda x, i, j: (x[i, :, j], x[:, i, j], x[i]), (x, rows, columns), exact=True)


def test_indexing_by_positions_that_are_counted_in_the_kernel():
    def add_positions(x, table):
        return x + F.embedding(torch.arange(x.shape[0], device=x.device) + 2, table)

    check(add_positions, (normal(70, 8), normal(80, 8)), exact=True)


def test_the_simulator_takes_weights_that_start_at_any_byte_of_a_file():
    values = torch.arange(12.0)
    mapped = torch.frombuffer(
        bytearray(b"?" + values.numpy().tobytes()), dtype=values.dtype, offset=1
    )
    assert torch.equal(compiled(lambda x: x[::2] * 2, simulate=True)(mapped), values[::2] * 2)
