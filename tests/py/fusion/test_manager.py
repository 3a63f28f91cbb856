import gc
import threading
import weakref
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass

import pytest
from fusion.random_graphs import Generator
from fusion.samples import FORCED, sample
from mlir import ir

import warpfuse as wf
from warpfuse.compiler import ir_text
from warpfuse.dialects.context import SESSIONS_PER_CONTEXT, session
from warpfuse.manager import InternalError, run_steps
from warpfuse.passes.base import Pass

SOURCE = "func.func @f() { return }"


@dataclass(frozen=True)
class Raises(Pass):
    exception: BaseException

    def run(self, module):
        raise self.exception


class Breaks(Pass):
    def run(self, module):
        module.regions[0].blocks[0].operations[0].regions[0].blocks[0].operations[0].erase()


Raises.name = Breaks.name = "faulty"  # Named afterwards, so that they stay out of the registry.


@pytest.mark.parametrize(
    ("step", "expected"),
    [
        (Raises(KeyError("x")), InternalError),
        (Raises(wf.Error(None, "refused")), wf.Error),
        (Raises(KeyboardInterrupt()), KeyboardInterrupt),
        (Breaks(), wf.Error),
        ("no-such-pass", wf.Error),
    ],
)
def test_a_failing_pass_leaves_the_context_usable(step, expected):
    with session():
        module = ir.Module.parse(SOURCE)
        with pytest.raises(expected) as raised:
            run_steps(module, [step])
        assert raised.type is expected
        assert 'fusion.after = "simplify"' in ir_text(SOURCE, after="simplify")


def test_threads_compile_side_by_side():
    graphs = [Generator(seed).graph(steps=30) for seed in range(24)]
    barrier = threading.Barrier(4)

    def simplified(graph):
        return ir_text(graph, after="simplify")

    with ThreadPoolExecutor(4, initializer=barrier.wait) as pool:
        assert list(pool.map(simplified, graphs)) == list(map(simplified, graphs))


def use_up_the_context():
    for _ in range(SESSIONS_PER_CONTEXT):
        with session():
            pass


def test_an_old_context_is_freed():
    use_up_the_context()  # The exceptions of other tests still hold that one.
    with session() as context:
        ir_text(sample("rmsnorm"), after="lower-to-nvvm", **FORCED)
        old = weakref.ref(context)
    del context
    use_up_the_context()
    gc.collect()
    assert old() is None
