"""Which matmuls are taken from cuBLAS: those whose epilogue saves more than our product loses."""

from collections.abc import Container

import torch
from torch import fx

from warpfuse.dialects.target import VECTOR_BYTES, Target
from warpfuse.pytorch.nodes import base_of, example, is_static, is_view, operand, users_of_memory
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
    saved_ns = 2 * result.nbytes / target.bytes_per_ns  # It is neither written nor read again.
    if saved_ns <= _HANDICAP * multiplying_ns:
        return "cuBLAS is faster where the sum is so long that memory hardly counts"
    if not _has_plain_epilogue(product, ours):
        return "cuBLAS is faster unless elementwise work, with one result, is all that follows"
    return None


def _is_aligned(matrix: torch.Tensor) -> bool:
    inner, outer = sorted(matrix.stride())
    starts = outer, matrix.storage_offset()
    return inner == 1 and all(each * matrix.itemsize % VECTOR_BYTES == 0 for each in starts)


def _has_plain_epilogue(product: fx.Node, ours: Container[fx.Node]) -> bool:
    """A second result slows our product by more than a kernel of its own would take."""
    size, epilogue, pending = example(product).numel(), {product}, [product]
    results = set()
    while pending:
        node = pending.pop()
        for user in node.users.keys() - epilogue:
            if user in ours and _is_elementwise(user, size):
                epilogue.add(user)
                pending.append(user)
                continue
            readers = users_of_memory(user) if is_view(user) else [user]
            if any(each in ours and not is_view(each) for each in readers):
                return False  # That needs a kernel anyway, where elementwise work costs nothing.
            results.add(base_of(node))
    return len(results) == 1 and product not in results


def _is_elementwise(node: fx.Node, size: int) -> bool:
    result = example(node)
    return node.target in _ELEMENTWISE and is_static(result) and result.numel() == size
