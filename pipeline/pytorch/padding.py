"""Pad the matmuls that cuBLAS would run on its slow, unaligned path, as with an odd vocabulary.

The pads and the final copy fuse into their neighbours, so they seldom move any bytes.
"""

from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor, fx

from warpfuse.pytorch.nodes import example, insert_before, operand, origin_of

aten = torch.ops.aten

_ALIGNMENT = 8  # Elements in the 16 bytes that the copy engine asks of each row.
# With a shorter side, a product is bound by memory and copying an operand costs more than it saves.
_SHORTEST_SIDE = 256


def _pad(matrix: Tensor, rows: int, columns: int) -> Tensor:
    if not rows and not columns:
        return matrix
    if matrix.stride(0) == 1:  # Padded as it lies in memory, one copy serves its transpose too.
        return aten.constant_pad_nd(matrix.t(), [0, rows, 0, columns]).t()
    return aten.constant_pad_nd(matrix, [0, columns, 0, rows])


def _padded_product(bias: Tensor | None, a: Tensor, b: Tensor, **scales: Any) -> Any:
    (m, k), n = a.shape, b.shape[1]
    if a.dtype not in (torch.float16, torch.bfloat16):
        return NotImplemented
    if not all(isinstance(side, int) and side >= _SHORTEST_SIDE for side in (m, k, n)):
        return NotImplemented
    # Only an axis that is innermost in some operand, or in the result, sets an alignment.
    extra_m = -m % _ALIGNMENT if a.stride(0) == 1 else 0
    extra_k = -k % _ALIGNMENT if a.stride(1) == 1 or b.stride(0) == 1 else 0
    extra_n = -n % _ALIGNMENT
    if not (extra_m or extra_k or extra_n) or (bias is not None and bias.shape != (n,)):
        return NotImplemented
    a, b = _pad(a, extra_m, extra_k), _pad(b, extra_k, extra_n)
    if bias is None:
        product = aten.mm(a, b)
    else:
        product = aten.addmm(aten.constant_pad_nd(bias, [0, extra_n]), a, b, **scales)
    return product[:m, :n].contiguous()


def sum_the_padded_copies(graph: fx.Graph) -> None:
    """A bias's gradient then has the axes of the padded gradient, and shares its kernel."""
    for padded in graph.find_nodes(op="call_function", target=aten.constant_pad_nd.default):
        matrix, counts = operand(padded), padded.args[1]
        if origin_of(padded) != "mm" or counts[2:] != [0, 0]:
            continue
        for total in list(matrix.users):
            if total.target is aten.sum.dim_IntList and total.args[1] == [0]:
                if total < padded:
                    total.prepend(padded)
                wide = insert_before(total, total.target, padded, *total.args[1:], **total.kwargs)
                cut = insert_before(total, aten.slice.Tensor, wide, -1, 0, example(matrix).shape[1])
                total.replace_all_uses_with(insert_before(total, aten.clone.default, cut))


PADDING: dict[Any, Callable[..., Any]] = {
    aten.mm.default: lambda a, b: _padded_product(None, a, b),
    aten.addmm.default: _padded_product,
}
