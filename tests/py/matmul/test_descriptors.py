"""No Blackwell has read these words. Their values follow the PTX manual's and CUTLASS's fields."""

import re

import pytest

import warpfuse as wf
from warpfuse.dialects.shared_layout import SharedLayout, Swizzle
from warpfuse.dialects.tile import Buffer
from warpfuse.passes.lower_to_nvvm.descriptors import Factor, instruction_descriptor


def factor(rows, span=128, dtype=wf.bfloat16, transposed=False):
    order, depth = (1, 0) if transposed else (0, 1), 128 // dtype.itemsize
    layout = SharedLayout(order, span // dtype.itemsize, Swizzle(span))
    return Factor(Buffer((rows, depth), dtype, layout), outer=0, summed=1)


@pytest.mark.parametrize(
    ("span", "transposed", "hopper", "blackwell"),
    [
        (128, False, 0x4000_0040_0001_0000, 0x4000_4040_0001_0000),
        (64, False, 0x8000_0020_0001_0000, 0x8000_4020_0001_0000),
        (32, False, 0xC000_0010_0001_0000, 0xC000_4010_0001_0000),
        (16, False, 0x0000_0008_0080_0000, 0x0000_4008_0080_0000),
        (128, True, 0x4000_0040_0200_0000, 0x4000_4040_0200_0000),
        (64, True, 0x8000_0020_0100_0000, 0x8000_4020_0100_0000),
        (16, True, 0x0000_0040_0008_0000, 0x0000_4040_0008_0000),
    ],
)
def test_matrix_descriptors(span, transposed, hopper, blackwell):
    operand = factor(128, span, transposed=transposed)
    assert (operand.descriptor("wgmma"), operand.descriptor("tcgen05")) == (hopper, blackwell)


@pytest.mark.parametrize("arch", ["sm_90a", "sm_100a"])
def test_no_64_bit_sum_makes_a_descriptor(arch):
    """LLVM makes such sums if a loop is shorter than its ring. ptxas 13.0 drops their high half."""
    spec = wf.TensorSpec((192, 128), wf.float16)
    [kernel] = wf.fuse(lambda x, y: x.T @ y).compile(spec, spec, arch=arch).kernels
    products = re.findall(r"(?:wgmma\.mma_async|tcgen05\.mma)[^;]*", kernel.ptx)
    used = set(re.findall(r"%rd\d+", "".join(products)))
    assert used
    assert used <= set(re.findall(r"mov\.b64 (%rd\d+), \{", kernel.ptx))


def test_the_next_instruction_starts_32_bytes_or_16_lines_on():
    assert factor(128).offset(0, 16) == 32
    assert factor(128, span=32).offset(0, 16) == 128 * 32
    assert factor(128, transposed=True).offset(0, 16) == 2048


@pytest.mark.parametrize(
    ("dtype", "columns", "transposed", "word"),
    [
        (wf.bfloat16, 256, False, 0x0840_0490),
        (wf.float8_e4m3fn, 128, False, 0x0820_0010),
        (wf.float8_e5m2, 128, False, 0x0820_0490),
        (wf.float16, 64, True, 0x0811_8010),
    ],
)
def test_instruction_descriptors(dtype, columns, transposed, word):
    left, right = (factor(rows, 128, dtype, transposed) for rows in (128, columns))
    assert instruction_descriptor(left, right) == word
