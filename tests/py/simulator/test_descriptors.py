"""Known descriptor words decode to the layouts that they stand for."""

import pytest

from warpfuse.simulator.faults import Violation
from warpfuse.simulator.instructions.tcgen05 import Product
from warpfuse.simulator.tensor_cores import Descriptor


@pytest.mark.parametrize(
    ("unit", "word"), [("wgmma", 0x4000004000010000), ("tcgen05", 0x4000404000010000)]
)
def test_k_major_tile_with_the_widest_swizzle(unit, word):
    assert Descriptor.decode(word + 64, unit) == (1024, 16, 1024, 128)


def test_instruction_descriptors():
    assert Product.decode(0x08400490, "kind::f16") == (128, 256, "bf16", "bf16", False, False, 1)
    assert Product.decode(0x08200010, "kind::f8f6f4") == (128, 128, "e4m3", "e4m3", False, False, 1)


@pytest.mark.parametrize(
    ("unit", "word"), [("tcgen05", 0x4000004000010000), ("wgmma", 0x4000404000010000)]
)
def test_descriptor_of_the_other_unit_is_refused(unit, word):
    with pytest.raises(Violation, match="matrix descriptor"):
        Descriptor.decode(word, unit)


@pytest.mark.parametrize("word", [0x08400491, 0x06400490, 0x08420490, 0x08400480, 0x08400410])
def test_illegal_instruction_descriptor_is_refused(word):
    with pytest.raises(Violation):
        Product.decode(word, "kind::f16")
