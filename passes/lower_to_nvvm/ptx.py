"""The single PTX instructions that NVVM lacks: predicated accesses, `st.async`, and none at all."""

from __future__ import annotations

from collections.abc import Sequence

from mlir import ir

from warpfuse.passes.lower_to_nvvm.emit import Emitter, Predicate


def load(
    emit: Emitter,
    address: ir.Value,
    offset: int,
    size: int,
    when: Predicate,
    otherwise: Sequence[ir.Value] = (),
) -> list[ir.Value]:
    """`size` bytes of global memory as int32 words if `when` holds, else `otherwise` or zeros."""
    count = max(1, size // 4)
    operands, constraints, guard = [address], ["=r"] * count + ["l"], ""
    if when is not None:
        operands += [when, *(otherwise or [emit.constant(0, emit.i32)] * count)]
        constraints += ["b", *map(str, range(count))]
        guard = f"@${count + 1} "
    text = f"{guard}ld.global{_shape(size)} {_registers(0, count)}, [${count}+{offset}];"
    type_ = emit.type(f"!llvm.struct<({', '.join(['i32'] * count)})>") if count > 1 else emit.i32
    loaded = _instruction(emit, text, constraints, operands, type_).result
    return [emit.member(loaded, i, emit.i32) for i in range(count)] if count > 1 else [loaded]


def store(
    emit: Emitter,
    address: ir.Value,
    offset: int,
    size: int,
    words: Sequence[ir.Value],
    when: Predicate,
) -> None:
    operands, constraints, guard = [address, *words], ["l", *"r" * len(words)], ""
    if when is not None:
        guard = f"@${len(operands)} "
        operands.append(when)
        constraints.append("b")
    text = f"{guard}st.global{_shape(size)} [$0+{offset}], {_registers(1, len(words))};"
    _instruction(emit, text, constraints, operands)


def prefetch(emit: Emitter, address: ir.Value, offset: int, when: Predicate) -> None:
    guard, operands = ("", [address]) if when is None else ("@$1 ", [address, when])
    _instruction(emit, f"{guard}prefetch.global.L2 [$0+{offset}];", "lb"[: len(operands)], operands)


def send(emit: Emitter, address: ir.Value, value: ir.Value, barrier: ir.Value) -> None:
    """Stores an int32 or int64 in a cluster's shared memory, counting its bytes on an mbarrier."""
    bits = value.type.width
    text = f"st.async.weak.shared::cluster.mbarrier::complete_tx::bytes.b{bits} [$0], $1, [$2];"
    _instruction(emit, text, ["r", "r" if bits == 32 else "l", "r"], [address, value, barrier])


def send_vector(
    emit: Emitter, address: ir.Value, words: Sequence[ir.Value], barrier: ir.Value
) -> None:
    """As `send`, for four int32."""
    name = "st.async.weak.shared::cluster.mbarrier::complete_tx::bytes.v4.b32"
    _instruction(
        emit, f"{name} [$0], {_registers(1, 4)}, [$5];", "r" * 6, [address, *words, barrier]
    )


def load_tensor_memory(emit: Emitter, address: ir.Value, count: int) -> list[ir.Value]:
    """A row of float32 for each lane. NVVM's form would move them before they have arrived."""
    text = f"tcgen05.ld.sync.aligned.32x32b.x{count}.b32 {_registers(0, count)}, [${count}];"
    type_ = emit.type(f"!llvm.struct<({', '.join(['f32'] * count)})>")
    word = emit.op("llvm.ptrtoint", address, to=emit.i32)
    loaded = _instruction(emit, text, ["=f"] * count + ["r"], [word], type_).result
    return [emit.member(loaded, i, emit.f32) for i in range(count)]


def pin(emit: Emitter, value: ir.Value) -> ir.Value:
    """The same float32, which is computed before this point and used only after it."""
    return _instruction(emit, "", ["=f", "0"], [value], emit.f32).result


def join_halves(emit: Emitter, low: ir.Value, high: int) -> ir.Value:
    """An int64 that LLVM cannot turn into 64-bit sums.

    Where a matrix descriptor is such a sum, ptxas 13.0 can drop the upper half of its constant.
    """
    return _instruction(
        emit, f"mov.b64 $0, {{$1, {high:#x}}};", ["=l", "r"], [low], emit.i64
    ).result


def _shape(size: int) -> str:
    return {1: ".u8", 2: ".u16", 4: ".b32", 8: ".v2.b32", 16: ".v4.b32"}[size]


def _registers(first: int, count: int) -> str:
    names = ", ".join(f"${number}" for number in range(first, first + count))
    return f"{{{names}}}" if count > 1 else names


def _instruction(
    emit: Emitter,
    text: str,
    constraints: Sequence[str],
    operands: Sequence[ir.Value],
    result: ir.Type | None = None,
) -> ir.Operation:
    attributes = {
        "asm_string": ir.StringAttr.get(text),
        "constraints": ir.StringAttr.get(",".join(constraints)),
        "has_side_effects": emit.attribute("unit"),
    }
    return ir.Operation.create("llvm.inline_asm", [result] if result else [], operands, attributes)
