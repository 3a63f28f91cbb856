"""Random numbers as a pure function of a seed, which PyTorch's generator supplies.

The backward pass then keeps eight bytes for a dropout mask, and computes it again.
"""

from collections.abc import Callable, Sequence
from typing import Any

import torch
from torch import Tensor, fx
from torch.utils.checkpoint import CheckpointPolicy

from warpfuse.pytorch.nodes import example, insert_before

aten = torch.ops.aten

_SEED_RANGE = (-(2**63), 2**63 - 1)


@torch.library.custom_op("warpfuse::random", mutates_args=())
def _random(seed: Tensor, shape: Sequence[int], dtype: torch.dtype, normal: bool) -> Tensor:
    """Runs only where we cannot compile it, as with too many axes."""
    generator = torch.Generator(seed.device).manual_seed(int(seed))
    draw = torch.randn if normal else torch.rand
    return draw(shape, generator=generator, dtype=dtype, device=seed.device)


_random.register_fake(lambda seed, shape, dtype, normal: seed.new_empty(shape, dtype=dtype))
RANDOM = torch.ops.warpfuse.random.default


def _draw(shape: Sequence[int], dtype: torch.dtype, device: torch.device, normal: bool) -> Tensor:
    return RANDOM(aten.randint.low(*_SEED_RANGE, [], device=device), shape, dtype, normal)


def random_decompositions(device_type: str) -> dict[Any, Callable[..., Any]]:
    """Rules for the kind of device that we compile for."""

    def dropout(x: Tensor, p: float, train: bool | None) -> Any:
        if x.device.type != device_type or not x.is_floating_point():
            return NotImplemented
        if train is False:
            return x.clone(), torch.ones_like(x, dtype=torch.bool)
        keep = _draw(x.shape, torch.float32, x.device, normal=False) >= p
        return x * keep * (0.0 if p == 1 else 1 / (1 - p)), keep

    def of_shape(normal: bool) -> Callable[..., Any]:
        def rule(shape: Sequence[int], **options: Any) -> Any:
            return like(normal)(torch.empty(shape, **options))

        return rule

    def like(normal: bool) -> Callable[..., Any]:
        def rule(x: Tensor, **options: Any) -> Any:
            result = torch.empty_like(x, **options)
            if result.device.type != device_type or not result.is_floating_point():
                return NotImplemented
            return aten.copy(result, _draw(x.shape, result.dtype, result.device, normal))

        return rule

    return {
        aten.native_dropout.default: dropout,
        aten.rand.default: of_shape(normal=False),
        aten.randn.default: of_shape(normal=True),
        aten.rand_like.default: like(normal=False),
        aten.randn_like.default: like(normal=True),
    }


def is_seed(node: fx.Node) -> bool:
    return node.target is aten.randint.low and node.args[:2] == _SEED_RANGE


def recompute_masks(joint: fx.Graph) -> None:
    """Tell the partitioner, which knows nothing of our operator, to save only the seeds."""
    for draw in joint.find_nodes(op="call_function", target=RANDOM):
        for node in (draw, *(user for user in draw.users if user.target is aten.ge.Scalar)):
            node.meta["recompute"] = CheckpointPolicy.MUST_RECOMPUTE


def draw_seeds_together(graph: fx.Graph) -> None:
    """One launch for all of a device's seeds, in place of one for each."""
    by_device: dict[torch.device, list[fx.Node]] = {}
    for node in graph.nodes:
        if is_seed(node) and example(node).ndim == 0:
            by_device.setdefault(example(node).device, []).append(node)
    for device, seeds in by_device.items():
        # Every second one, so that all are aligned alike and one plan serves every layer.
        drawn = insert_before(
            seeds[0], aten.randint.low, *_SEED_RANGE, [2 * len(seeds)], device=device
        )
        for index, seed in enumerate(seeds):
            seed.replace_all_uses_with(insert_before(seed, aten.select.int, drawn, 0, 2 * index))
            graph.erase_node(seed)
