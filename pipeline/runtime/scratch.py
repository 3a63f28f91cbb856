"""Lays a plan's scratch buffers out in one allocation."""

from collections.abc import Mapping

from warpfuse.dialects.plan import Plan
from warpfuse.runtime.binding import buffer_behind, buffers_of
from warpfuse.runtime.views import ALLOCATION_ALIGN, View


def place_scratch(plan: Plan, symbols: Mapping[str, int]) -> tuple[list[int], int]:
    """Each one's offset, and the total. Memory is used again after its last kernel, which is safe
    because a kernel touches none before the earlier ones have ended."""
    scratch = {each.name: each for each in buffers_of(plan, "scratch")}
    users: dict[str, list[int]] = {}  # In the order of first use.
    for index, kernel in enumerate(plan.kernels if scratch else ()):
        for name in map(buffer_behind, kernel.launch.parameters):
            if name in scratch:
                users.setdefault(name, []).append(index)
    users |= {name: [len(plan.kernels)] for name in scratch if name not in users}
    places: dict[str, range] = {}
    live: list[str] = []
    for name, kernels in users.items():
        live = [each for each in live if users[each][-1] >= kernels[0]]
        size, start = len(View.of_buffer(scratch[name], symbols).span), 0
        for taken in sorted(map(places.__getitem__, live), key=lambda place: place.start):
            if start + size > taken.start:
                start = max(start, -(-taken.stop // ALLOCATION_ALIGN) * ALLOCATION_ALIGN)
        places[name] = range(start, start + size)
        live.append(name)
    total = max((place.stop for place in places.values()), default=0)
    return [places[name].start for name in scratch], total
