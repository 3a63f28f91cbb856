"""The `lower-to-nvvm` pass."""

from __future__ import annotations

from dataclasses import dataclass
from typing import ClassVar

from mlir import ir

from warpfuse.dialects import tile
from warpfuse.dialects.expr import Expr
from warpfuse.dialects.facts import Facts, facts_of
from warpfuse.dialects.kernel import FLAG, Addressed, KernelOp, PlanOp
from warpfuse.dialects.layout import THREAD
from warpfuse.dialects.plan import Launch, Parameter
from warpfuse.dialects.schedule import BLOCK
from warpfuse.passes.base import Pass
from warpfuse.passes.lower_to_nvvm.barriers import RANK
from warpfuse.passes.lower_to_nvvm.control import lower_kernel_body
from warpfuse.passes.lower_to_nvvm.copies import tensor_map
from warpfuse.passes.lower_to_nvvm.emit import Emitter
from warpfuse.passes.lower_to_nvvm.index_width import index_bits
from warpfuse.passes.lower_to_nvvm.packing import scalar_type
from warpfuse.passes.lower_to_nvvm.state import State

SHARED = "shared_memory"
TENSOR_MAP = "{llvm.byval = !llvm.array<128 x i8>, llvm.align = 64 : i64, nvvm.grid_constant}"


@dataclass(frozen=True)
class LowerToNvvm(Pass):
    """Write out what each thread does. It decides nothing.

    Requires: allocated `tile` IR with no channels.
    Ensures: a `gpu.module` for each kernel, and its launch in the plan.
    """

    name: ClassVar[str] = "lower-to-nvvm"

    def run(self, module: ir.Operation) -> None:
        for plan in PlanOp.within(module):
            for early in KernelOp.within(plan):
                early.fail("is not in the tile dialect yet", "Run --lower-to-tile first.")
            launches = []
            with facts_of(plan, module) as facts:
                for kernel in tile.Kernel.within(plan):
                    with ir.InsertionPoint(plan.operation), kernel.operation.location:
                        launches.append(_lower(kernel, facts))
                    kernel.operation.erase()
            plan.launches = (*plan.launches, *launches)


def _parameters(kernel: tile.Kernel, facts: Facts) -> list[Parameter]:
    parameters = [
        tensor_map(op, kernel, facts)
        if isinstance(op, tile.Copy) and op.engine == "tensor"
        else Parameter(buffer=op.buffer)
        for op in Addressed.within(kernel)
    ]
    parameters += [Parameter(buffer=FLAG)] * bool(tile.Checked.within(kernel))
    return list(dict.fromkeys([*parameters, *(Parameter(symbol=name) for name in facts.examples)]))


def _parameter_type(emit: Emitter, parameter: Parameter, facts: Facts) -> str:
    if not parameter.buffer:
        return "i64" if parameter.symbol else "!llvm.ptr"
    buffer = facts.buffers[parameter.buffer]
    if buffer.role != "number":
        return "!llvm.ptr<1>"
    return "i8" if buffer.dtype.kind == "bool" else str(scalar_type(emit, buffer.dtype))


def _lower(kernel: tile.Kernel, facts: Facts) -> Launch:
    emit, parameters = Emitter(index_bits(kernel, facts)), _parameters(kernel, facts)
    arch, version = facts.target.arch, facts.target.ptx_version
    # ptxas optimises anyway, and ends with nearly the same code after LLVM's higher levels.
    target = f'[#nvvm.target<chip = "{arch}", features = "+ptx{version}", O = 1>]'
    attributes = {"sym_name": ir.StringAttr.get(kernel.name), "targets": emit.attribute(target)}
    module = ir.Operation.create("gpu.module", attributes=attributes, regions=1)
    with ir.InsertionPoint(module.regions[0].blocks.append()):
        _declare_shared_memory(emit)
        body = _declare_function(emit, kernel, parameters, facts)
    with ir.InsertionPoint(body):
        values = dict(zip(parameters, body.arguments, strict=True))
        emit.variables = {
            p.symbol: emit.resize(v, emit.index) for p, v in values.items() if p.symbol
        }
        name = {"global_name": ir.FlatSymbolRefAttr.get(SHARED)}
        shared = ir.Operation.create(
            "llvm.mlir.addressof", [emit.type("!llvm.ptr<3>")], [], name
        ).result

        def special(register: str) -> ir.Value:
            return emit.resize(emit.op(f"nvvm.read.ptx.sreg.{register}", to=emit.i32), emit.index)

        block = special("ctaid.x")
        variables = {
            THREAD: (special("tid.x"), Expr.of(kernel.threads)),
            BLOCK: (
                emit.op("arith.subi", emit.expr(kernel.grid - 1), block)
                if kernel.backwards
                else block,
                kernel.grid,
            ),
            RANK: (emit.by("arith.remui", block, kernel.cluster), Expr.of(kernel.cluster)),
        }
        with emit.scope(variables):
            lower_kernel_body(State(emit, kernel, facts, values, shared, kernel.threads))
        ir.Operation.create("llvm.return")
    sizes = kernel.grid, kernel.threads, kernel.cluster, kernel.shared_bytes
    return Launch(kernel.name, *sizes, tuple(parameters), kernel.notes, kernel.registers)


def _declare_shared_memory(emit: Emitter) -> None:
    attributes = {
        "sym_name": ir.StringAttr.get(SHARED),
        "global_type": emit.attribute("!llvm.array<0 x i8>"),
        "linkage": emit.attribute("#llvm.linkage<external>"),
        "addr_space": emit.attribute("3 : i32"),
        "alignment": emit.attribute("1024 : i64"),
    }
    ir.Operation.create("llvm.mlir.global", attributes=attributes, regions=1)


def _declare_function(
    emit: Emitter, kernel: tile.Kernel, parameters: list[Parameter], facts: Facts
) -> ir.Block:
    types = [_parameter_type(emit, each, facts) for each in parameters]
    passing = [emit.attribute(TENSOR_MAP if each.tensor_map else "{}") for each in parameters]
    attributes = {
        "sym_name": ir.StringAttr.get(kernel.name),
        "function_type": emit.attribute(f"!llvm.func<void ({', '.join(types)})>"),
        "arg_attrs": ir.ArrayAttr.get(passing),
        "nvvm.kernel": emit.attribute("unit"),
        "nvvm.reqntid": ir.DenseI32ArrayAttr.get([kernel.threads, 1, 1]),
        "nvvm.minctasm": emit.attribute(f"{kernel.budget.blocks_per_sm} : i32"),
    }
    function = ir.Operation.create("llvm.func", attributes=attributes, regions=1)
    return function.regions[0].blocks.append(*map(emit.type, types))
