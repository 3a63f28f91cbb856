"""Which matmuls are taken from cuBLAS: those whose epilogue saves more than our product loses."""

from collections.abc import Container

import torch
from torch import fx

from warpfuse.dialects.target import VECTOR_BYTES, Target
from warpfuse.pytorch.nodes import example, is_static, is_view, operand, users_of_memory
from warpfuse.pytorch.operators import CASTS, MATRIX_PRODUCTS, POINTWISE

aten = torch.ops.aten

_ELEMENTWISE = {*POINTWISE, *CASTS, aten.view.default, aten.alias.default}
_PRODUCTS_PER_NS = 3000  # Multiply-adds that cuBLAS sustains on one of Hopper's SMs.
_HANDICAP = 0.1  # The share by which our bare product may be slower.
_TILE = 128 * 128


def why_cublas(product: fx.Node, ours: Container[fx.Node], target: Target) -> str | None:
    """None if the product is faster in one kernel with the elementwise work on its result.

    `ours` holds the other nodes that we compile, and no products.
    """
    result = example(product)
    if product.target not in MATRIX_PRODUCTS or result.itemsize != 2:
        return "cuBLAS keeps all but the product of two matrices of 16-bit floats"
    if target.mma != "wgmma":
        return f"cuBLAS keeps all products on {target.arch}"
    left, right = example(operand(product, -2)), example(operand(product, -1))
    if not all(is_static(each) and _is_aligned(each) for each in (left, right, result)):
        return "cuBLAS is faster where sizes change or rows are not aligned"
    if result.numel() < target.sms * _TILE:
        return "cuBLAS is faster where the result is too small to fill the GPU"
    multiplying_ns = result.numel() * left.shape[1] / (target.sms * _PRODUCTS_PER_NS)
    saved_ns = _passes_saved(product, ours) * result.nbytes / target.bytes_per_ns
    if saved_ns <= _HANDICAP * multiplying_ns:
        return "cuBLAS is faster, since fusing what follows would save too little"
    return None


def _is_aligned(matrix: torch.Tensor) -> bool:
    inner, outer = sorted(matrix.stride())
    starts = outer, matrix.storage_offset()
    return inner == 1 and all(each * matrix.itemsize % VECTOR_BYTES == 0 for each in starts)


def _passes_saved(product: fx.Node, ours: Container[fx.Node]) -> int:
    """Fusing saves reading the result, and also writing it unless something else needs it."""

    def readers(node: fx.Node) -> list[fx.Node]:
        return [user for user in users_of_memory(node) if not is_view(user)]

    size, epilogue, pending = example(product).numel(), {product}, [product]
    while pending:
        for user in pending.pop().users:
            if user not in ours or user in epilogue:
                continue
            result = example(user)
            if user.target in _ELEMENTWISE and is_static(result) and result.numel() == size:
                epilogue.add(user)
                pending.append(user)
            elif not is_view(user) or any(each in ours for each in readers(user)):
                return 0  # This needs a kernel anyway, where the elementwise work costs nothing.
    are_fused = [each in epilogue for each in readers(product)]
    return any(are_fused) * (1 + all(are_fused))
