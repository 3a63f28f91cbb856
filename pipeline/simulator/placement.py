"""Which blocks of the grid a wave holds."""

import math

import numpy as np

from warpfuse.simulator.geometry import Geometry
from warpfuse.simulator.values import WARP, Array


class Placement:
    """Blocks are numbered within the wave, a cluster's blocks one after another by rank."""

    def __init__(self, geometry: Geometry, clusters: Array, earlier_clusters: int) -> None:
        size, self.block_threads = math.prod(geometry.cluster), geometry.warps * WARP
        self.blocks = len(clusters) * size
        self.earlier_threads = earlier_clusters * size * self.block_threads
        self.ranks = np.arange(self.blocks).reshape(1, -1, 1, 1) % size
        origins = coordinates(clusters.repeat(size).reshape(self.ranks.shape), geometry.clusters)
        parts = zip(
            origins, geometry.cluster, coordinates(self.ranks, geometry.cluster), strict=True
        )
        self.block_index: list[Array] = [
            origin * extent + within for origin, extent, within in parts
        ]

    def describe(self, threads: Array) -> str:
        """For example, "threads 0-31, 64 of block (2, 0, 0) and 3 more blocks"."""
        blocks, within = np.divmod(np.unique(threads), self.block_threads)
        within = within[blocks == blocks[0]]
        runs = np.split(within, np.flatnonzero(np.diff(within) > 1) + 1)
        spans = [f"{run[0]}-{run[-1]}" if len(run) > 1 else f"{run[0]}" for run in runs]
        listed = ", ".join(spans[:6] + ["..."] * (len(spans) > 6))
        index = tuple(int(axis.flat[blocks[0]]) for axis in self.block_index)
        others = len(np.unique(blocks)) - 1
        more = f" and {others} more block{'s' * (others > 1)}" if others else ""
        return f"thread{'s' * (len(within) > 1)} {listed} of block {index}{more}"


def coordinates(index: Array, shape: tuple[int, ...]) -> list[Array]:
    return [index % shape[0], index // shape[0] % shape[1], index // (shape[0] * shape[1])]
