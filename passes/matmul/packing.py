"""Copies a factor that TMA cannot take into scratch memory that it can, where that pays."""

from __future__ import annotations

import math
from collections.abc import Mapping
from dataclasses import replace

from mlir import ir

from warpfuse.dialects.expr import Expr, ceil_div, dot, row_major_strides
from warpfuse.dialects.facts import Facts
from warpfuse.dialects.graph import Node
from warpfuse.dialects.kernel import KernelOp, PlanOp
from warpfuse.dialects.nest import WRITE, Nest, Scalars, axis_name
from warpfuse.dialects.plan import Buffer
from warpfuse.dialects.shared_layout import LINE_BYTES
from warpfuse.passes.axes import normalize_axes, stride
from warpfuse.passes.matmul.cost import START_NS
from warpfuse.passes.matmul.problem import Problem, obstacles, problem_of
from warpfuse.passes.matmul.search import candidates

COPY_SHARE = 0.6  # Of the memory's speed: the source's rows are not aligned.


def pack_factors(plan: PlanOp, facts: Facts) -> None:
    """Puts a kernel for each such copy before its matmul."""
    for kernel in KernelOp.within(plan):
        if kernel.schedule or facts.settings.tma is False:
            continue
        nest = kernel.nest()
        if not (problem := problem_of(nest, facts)) or not problem.by_threads:
            continue
        reasons = obstacles(nest, problem.axes, facts)
        if _pays(problem, nest, list(reasons), facts):
            with ir.InsertionPoint(kernel.operation):
                _replace(kernel, nest, problem, reasons, facts)


def _pays(problem: Problem, nest: Nest, factors: list[Node], facts: Facts) -> bool:
    elements = sum(math.prod(problem.sizes[axis] for axis in nest.axes[each]) for each in factors)
    copying = 2 * elements * problem.itemsize / (COPY_SHARE * facts.target.bytes_per_ns)
    packed, as_it_is = (
        min((each.time for each in candidates(form, facts.settings)), default=math.inf)
        for form in (replace(problem, by_threads=False, splits_lines=False), problem)
    )
    return len(factors) * START_NS + copying + packed < as_it_is


def _replace(
    kernel: KernelOp, nest: Nest, problem: Problem, reasons: Mapping[Node, str], facts: Facts
) -> None:
    scalars, places = Scalars(), {}
    for number, (factor, obstacle) in enumerate(reasons.items()):
        place = places[factor] = _new_place(factor, nest, problem, facts)
        write = scalars.make(WRITE, [factor], factor.dtype, factor.source, **place)
        note = f"cut: copies {factor.attributes['buffer']} for {kernel.name}, because {obstacle}"
        copy = normalize_axes(Nest(nest.extents, (write,)), facts)
        KernelOp.of(copy, name=f"{kernel.name}_pack{number}", notes=(note,))
    product = nest.mapped(lambda node, new: scalars.copy(node, new, **places.get(node, {})))
    KernelOp.of(product, name=kernel.name, notes=kernel.notes)
    kernel.operation.erase()


def _new_place(factor: Node, nest: Nest, problem: Problem, facts: Facts) -> dict[str, str | Expr]:
    """Rows start on a line. They run as the source's do, but for fp8 along the summed axis."""
    own = sorted(nest.axes[factor] & set(problem.axes), key=lambda a: -stride(factor, a, facts))
    if problem.itemsize == 1:
        own.sort(key=problem.axes.index)
    axes = [*sorted(nest.axes[factor].difference(own)), *own]
    line = LINE_BYTES // problem.itemsize
    shape = (*(nest.extents[a] for a in axes[:-1]), ceil_div(nest.extents[axes[-1]], line) * line)
    name, strides = f"packed{len(facts.buffers)}", row_major_strides(shape)
    facts.buffers[name] = Buffer(name, "scratch", factor.dtype, shape, strides)
    return {"buffer": name, "index": dot((Expr.of(axis_name(a)) for a in axes), strides)}
