import re
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from fusion.samples import MATRIX, sample

import warpfuse as wf
from warpfuse import compiler
from warpfuse.assemble import assemble, check_register_pool
from warpfuse.compiler import candidate_counts, compile_plan, ir_text
from warpfuse.dialects.errors import Source
from warpfuse.tracing import located, trace

HEADER = ".version 8.7\n.target sm_90a\n.address_size 64\n"


@pytest.mark.parametrize(
    ("spills", "tried", "kept"),
    [([32], 1, 0), ([36, 0], 2, 1), ([40, 80, 0], 3, 2), ([80, 40, 96], 3, 1), ([40] * 3, 3, 0)],
)
def test_a_kernel_that_spills_tries_its_next_candidates(monkeypatch, spills, tried, kept):
    graph, assembled, seen = sample("rmsnorm"), compiler.Assembler.assembled, []
    assert candidate_counts(graph)[0] >= 3
    expected = compile_plan(graph, choices=[kept]).kernels[0].ptx

    def spilling(*args):
        [(ptx, binary)] = assembled(*args)
        seen.append(ptx)
        return [(ptx, binary._replace(spill_bytes=spills[len(seen) - 1]))]

    monkeypatch.setattr(compiler.Assembler, "assembled", spilling)
    plan = compile_plan(graph)
    assert (len(seen), plan.choices) == (tried, (kept,))
    assert (plan.kernels[0].ptx, plan.kernels[0].spill_bytes) == (expected, spills[kept])


def test_spills_and_registers_come_from_the_log():
    loads = "".join(f"ld.volatile.global.f32 %f{n}, [%p+{4 * n}];\n" for n in range(64))
    stores = "".join(f"st.volatile.global.f32 [%p+{4 * n}], %f{63 - n};\n" for n in range(64))
    body = f".reg .f32 %f<64>;\n.reg .b64 %p;\nld.param.u64 %p, [p];\n{loads}{stores}ret;"
    roomy, tight = (
        assemble(f"{HEADER}.entry k(.param .u64 p) .maxnreg {limit} {{\n{body}\n}}", "sm_90a")
        for limit in (128, 32)
    )
    assert roomy.spill_bytes == 0 and roomy.registers > 64
    assert tight.spill_bytes >= 4 * 32 and tight.registers == 32


def test_too_few_registers_for_the_roles_are_an_error():
    [kernel] = compile_plan(sample("row_sum")).kernels
    check_register_pool(replace(kernel, launch=replace(kernel.launch, registers=kernel.registers)))
    with pytest.raises(wf.Error, match="its roles share out 168"):
        check_register_pool(
            replace(kernel, launch=replace(kernel.launch, registers=168), registers=160)
        )


def test_an_ignored_setmaxnreg_is_an_error():
    with pytest.raises(wf.Error, match="C7508"):
        assemble(HEADER + ".entry k() {\nsetmaxnreg.dec.sync.aligned.u32 40;\nret;\n}", "sm_90a")


@pytest.mark.parametrize("name", ['a"; ret; //', "new\nline", "größe 中", "slash\\", "\udcff", ""])
def test_names_of_functions_and_files_stay_text(name):
    def double(x):
        with located(Source(f"{name}.py", 7)):
            return x + x

    graph = replace(trace(double, MATRIX).graph, name=name)
    [kernel] = compile_plan(graph).kernels
    assert kernel.ptx.isascii() and kernel.ptx.count(".entry") == 1
    assert compile_plan(ir_text(graph, after="schedule")).kernels[0].ptx == kernel.ptx


@pytest.mark.parametrize("count", [0, 2])
def test_a_program_is_one_function(count):
    with pytest.raises(wf.Error, match=f"the module has {count}"):
        compile_plan("\n".join(f"func.func @f{n}() {{ return }}" for n in range(count)))


@pytest.mark.parametrize("page", ["fusion-dialect.md", "tile-dialect.md"])
def test_the_ir_in_the_manual_sums_rows(page):
    text = (Path(__file__).parents[3] / "docs" / page).read_text(encoding="utf-8")
    blocks = re.findall(r"```mlir\n(.*?)```", text, re.DOTALL)
    assert blocks
    for block in blocks:
        program = wf.compile(block)
        ones = np.ones((64, 512), program.plan.buffers[0].dtype.numpy)
        assert program.simulate(ones).tolist() == [512] * 64
