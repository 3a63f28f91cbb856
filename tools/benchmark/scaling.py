"""Shows how the time to compile grows with the size of a function. It needs no GPU."""

import argparse
import functools
import resource
from collections.abc import Callable, Mapping, Sequence

import warpfuse as wf
from warpfuse.compiler import compile_plan
from warpfuse.dialects.plan import Plan
from warpfuse.tracing import trace
from warpfuse.tracing.tensor import Tensor

SHAPE = (4096, 1024)


def chain(x: Tensor, operations: int) -> Tensor:
    """Each value is used once."""
    for step in range(operations // 5):
        x = wf.maximum(wf.abs(x * _number(step) + 1), 0.5) - 2
    return x


def shared(x: Tensor, operations: int) -> Tensor:
    """Each value is used three times, in two steps."""
    before = x
    for step in range(operations // 5):
        before, x = x, wf.maximum(x * _number(step) + before, x) * 0.5 - 1
    return x


def layers(x: Tensor, operations: int) -> Tensor:
    """Layers of a normalisation, an activation and a residual connection."""
    for step in range(operations // 10):
        centered = x - wf.mean(x, axis=-1, keepdims=True)
        variance = wf.mean(centered * centered, axis=-1, keepdims=True)
        x = x + wf.relu(centered * wf.rsqrt(variance + 1e-5) * _number(step))
    return x


FAMILIES: Mapping[str, Callable[..., Tensor]] = {"chain": chain, "shared": shared, "layers": layers}


def compile_cold(family: str, operations: int) -> Plan:
    """From Python to cubins, past every cache of programs."""
    function = functools.partial(FAMILIES[family], operations=operations)
    return compile_plan(trace(function, wf.TensorSpec(SHAPE, wf.float32)).graph)


def main(argv: Sequence[str] | None = None) -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--families", nargs="+", choices=FAMILIES, default=FAMILIES)
    parser.add_argument("--operations", nargs="+", type=int, default=[50, 500, 5000])
    flags = parser.parse_args(argv)
    compile_cold("layers", 10)  # Imports the passes.
    print("family   operations  kernels  CPU seconds  ms an operation")
    for family in flags.families:
        for count in flags.operations:
            start = _cpu_seconds()
            kernels = len(compile_cold(family, count).kernels)
            seconds = _cpu_seconds() - start
            print(
                f"{family:8} {count:10} {kernels:8} {seconds:12.2f} {1e3 * seconds / count:16.2f}"
            )


def _number(step: int) -> float:
    """One of its own for each step, so that no two kernels are the same."""
    return 1 + 1 / (step + 2)


def _cpu_seconds() -> float:
    """Of this process and of `ptxas`."""
    usages = map(resource.getrusage, (resource.RUSAGE_SELF, resource.RUSAGE_CHILDREN))
    return sum(usage.ru_utime + usage.ru_stime for usage in usages)


if __name__ == "__main__":
    main()
