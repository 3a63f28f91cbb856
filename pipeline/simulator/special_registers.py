"""The read-only registers that tell a thread where it is."""

import math
from collections.abc import Callable
from typing import TYPE_CHECKING, Any

import numpy as np

from warpfuse.simulator.values import LANE, WARP

if TYPE_CHECKING:
    from warpfuse.simulator.wave import Wave

type Special = Callable[["Wave"], Any]

VECTORS: dict[str, Special] = {
    "tid": lambda wave: wave.thread_index,
    "ntid": lambda wave: wave.geometry.block,
    "ctaid": lambda wave: wave.placement.block_index,
    "nctaid": lambda wave: wave.geometry.grid,
    "clusterid": lambda wave: [
        *map(np.floor_divide, wave.placement.block_index, wave.geometry.cluster)
    ],
    "nclusterid": lambda wave: wave.geometry.clusters,
    "cluster_ctaid": lambda wave: [*map(np.mod, wave.placement.block_index, wave.geometry.cluster)],
    "cluster_nctaid": lambda wave: wave.geometry.cluster,
}


def component(vector: Special, axis: int) -> Special:
    return lambda wave: vector(wave)[axis]


SPECIAL_REGISTERS: dict[str, Special] = {
    **{
        f"%{name}.{letter}": component(vector, axis)
        for name, vector in VECTORS.items()
        for axis, letter in enumerate("xyz")
    },
    "WARP_SZ": lambda wave: WARP,
    "%laneid": lambda wave: LANE,
    "%warpid": lambda wave: np.arange(wave.warps).reshape(-1, 1),
    "%lanemask_eq": lambda wave: 1 << LANE,
    "%lanemask_lt": lambda wave: (1 << LANE) - 1,
    "%lanemask_le": lambda wave: (2 << LANE) - 1,
    "%lanemask_gt": lambda wave: -(2 << LANE),
    "%lanemask_ge": lambda wave: -(1 << LANE),
    "%cluster_ctarank": lambda wave: wave.rank,
    "%cluster_nctarank": lambda wave: math.prod(wave.geometry.cluster),
    "%dynamic_smem_size": lambda wave: wave.geometry.dynamic_bytes,
}
