"""Which elements of a tensor a chain of slices, permutes and reshapes reaches."""

from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import numpy as np
from numpy.lib.stride_tricks import as_strided

from warpfuse.dialects.expr import row_major_strides

type View = tuple[str, Sequence[int], Mapping[str, Any]]  # The operation, its shape, attributes.

_ORIGIN = np.zeros(1, np.uint8)


def footprint(shape: Sequence[int], views: Iterable[View]) -> tuple[np.ndarray[Any, Any], bool]:
    """An array whose addresses stand for the elements, for `np.shares_memory`. Never read it.

    The flag says whether it is exact. If not, it holds other elements too.
    """
    array = as_strided(_ORIGIN, shape, [int(stride) for stride in row_major_strides(shape)])
    for op, extents, attributes in views:
        if op == "fusion.permute":
            array = array.transpose(attributes["order"])
        elif op == "fusion.slice" and extents:  # Indexing a 0-D array would copy its element.
            rows = zip(attributes["starts"], attributes["steps"], strict=True)
            array = array[tuple(slice(start, None, step) for start, step in rows)]
            array = array[tuple(map(slice, extents))]
        else:
            try:
                array = array.reshape(extents, copy=False)
            except ValueError:
                return array, False
    return array.squeeze(), True
