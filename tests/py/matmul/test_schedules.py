"""Each way to run a matmul is right, also where the cost model would not take it."""

import itertools

import pytest
from matmul.harness import HOPPER, checked, normal, target_of

import warpfuse as wf
from warpfuse.dialects.expr import Expr
from warpfuse.dialects.schedule import BLOCK, TRIP, Product, Schedule
from warpfuse.dialects.target import TARGETS
from warpfuse.passes.matmul.geometry import ProductGeometry, piece_layout
from warpfuse.tools.benchmark import cases, fusions

WAYS = {
    "two warpgroups on a tile": {"threads": 256, "rows": 128, "columns": 256, "blocks": (1, 1, 1)},
    "teams": {"teams": 2, "rows": 128, "columns": 96, "blocks": (1, 1, 1)},
    "teams, in pairs down": {"teams": 2, "rows": 64, "columns": 176, "blocks": (2, 1, 1)},
    "pairs across": {"threads": 256, "rows": 256, "columns": 64, "blocks": (1, 2, 1)},
}


@pytest.mark.parametrize("place", HOPPER)
@pytest.mark.parametrize("way", WAYS)
def test_each_way_on_hopper(way, place):
    if target_of(place).mma != "wgmma":
        pytest.skip("needs Hopper")
    arrays = normal((300, 136), (136, 328), (300, 328))
    program = checked(lambda x, w, r: x @ w + r, arrays, place, {"sms": 2}, WAYS[way])
    ptx = program.kernels[0].ptx
    assert "setmaxnreg" in ptx
    assert ("multicast::cluster" in ptx) == (WAYS[way]["blocks"] != (1, 1, 1))


SPLITS = {
    "fewer pieces than blocks": (7, {"swapped": True, "columns": 8, "blocks": (1, 1, 4)}),
    "pieces that blocks do not share evenly": (64, {"columns": 80, "blocks": (1, 1, 3)}),
    "swapped": (30, {"swapped": True, "columns": 32, "blocks": (1, 1, 2)}),
    "parts in memory": (30, {"swapped": True, "parts": 2}),
}


@pytest.mark.parametrize("place", HOPPER)
@pytest.mark.parametrize("way", SPLITS)
def test_each_way_to_split_the_sum(way, place):
    if target_of(place).mma != "wgmma":
        pytest.skip("needs Hopper")

    def accumulate(x, weight, total):
        total[...] = total + x @ weight.T

    rows, wanted = SPLITS[way]
    arrays = normal((rows, 640), (136, 640), (rows, 136))
    program = checked(accumulate, arrays, place, {"sms": 12}, wanted)
    assert len(program.kernels) == (2 if "parts" in wanted else 1)


@pytest.mark.parametrize("band", [0, 1, 2, 3, 4])
@pytest.mark.parametrize("across", [None, 1, 2])
def test_every_tile_is_taken_once(band, across):
    cluster = 1 if across is None else 2
    product = Product("wgmma", (1, 2, 3), 64, pieces=2, band=band, across=across)
    layout = piece_layout("wgmma", 1, 2, rows=64, width=32, threads=128)
    schedule = Schedule(layout, 2, cluster=cluster, loop=(0, 1, 2), splits=5, product=product)
    geometry = ProductGeometry(schedule, list(map(Expr.of, (2, 6 * 64, 10 * 64, 64))))
    taken = [
        tuple(each.evaluate({BLOCK: block, TRIP: trip}) for each in geometry.corner()[:3])
        for block in range(5 * cluster)
        for trip in range(geometry.trips.evaluate({BLOCK: block}))
    ]
    assert sorted(taken) == list(itertools.product((0, 1), range(0, 384, 64), range(0, 640, 64)))


@pytest.mark.parametrize("arch", TARGETS)
@pytest.mark.parametrize(
    "case", [c for c in cases.CASES if c.family == "matmul"][3:], ids=lambda c: c.workload
)
def test_the_benchmark_assembles_into_one_kernel_without_spills(case, arch):
    [kernel] = wf.fuse(getattr(fusions, case.workload)).compile(*case.specs, arch=arch).kernels
    assert kernel.spill_bytes == 0
