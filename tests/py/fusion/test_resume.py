"""The printed IR is the whole state of a compilation."""

import re

import pytest
from fusion.samples import ARGUMENTS, FORCED, sample

import warpfuse as wf
from warpfuse.compiler import compile_plan, ir_text
from warpfuse.dialects.target import TARGETS
from warpfuse.order import ORDER
from warpfuse.tools import fusion_opt


@pytest.fixture
def opt(tmp_path, capsys):
    def run(text, *flags):
        (path := tmp_path / "input.mlir").write_text(text, encoding="utf-8")
        status = fusion_opt.run([str(path), *flags])
        output = capsys.readouterr()
        assert status == 0, output.err
        return output.out

    return run


def check_resumes(opt, name, arch, options):
    """Prints and parses between any two passes, so state kept elsewhere would be lost."""
    graph, target = sample(name), TARGETS[arch]
    plan = compile_plan(graph, target, **options)
    text = ir_text(graph, target, choices=plan.choices, **options)
    for after in ORDER:
        text = opt(text, f"--{after}")
        assert text == ir_text(graph, target, after, choices=plan.choices, **options), after
    assert opt(text, "--emit=ptx") == "".join(kernel.ptx for kernel in plan.kernels)


@pytest.mark.parametrize("name", ARGUMENTS)
def test_one_pass_at_a_time_gives_the_same_ir_and_ptx(opt, name):
    check_resumes(opt, name, "sm_90a", FORCED)


@pytest.mark.slow
@pytest.mark.parametrize("name", ARGUMENTS)
@pytest.mark.parametrize("arch", TARGETS)
@pytest.mark.parametrize("options", [{}, {"tma": False}, FORCED], ids=str)
def test_on_every_target(opt, name, arch, options):
    check_resumes(opt, name, arch, options)


@pytest.mark.parametrize("with_locations", [True, False])
def test_emitting_after_any_pass_gives_the_same_ptx(opt, with_locations):
    text = ir_text(sample("rmsnorm"), **FORCED)
    if not with_locations:
        text = "\n".join(line for line in text.split("\n") if not line.startswith("#loc"))
        text = re.sub(r" loc\([^()]*\)", "", text)
    expected = opt(text, "--emit=ptx")
    assert (".loc" in expected.split()) == with_locations
    for after in ORDER:
        assert opt(opt(text, f"--through={after}"), "--emit=ptx") == expected, after


def test_a_program_compiles_from_its_ir_after_any_pass():
    graph = sample("column_sum")
    plan = compile_plan(graph)
    for after in ORDER:
        assert compile_plan(ir_text(graph, after=after, choices=plan.choices)) == plan, after


def test_a_pass_leaves_alone_what_it_has_handled(opt):
    for after in ORDER:
        text = ir_text(sample("rmsnorm_bwd"), after=after, **FORCED)
        assert opt(text, f"--{after}") == text, after


def test_kernels_that_are_cut_for_one_target_refuse_another():
    text = ir_text(sample("row_sum"), TARGETS["sm_100a"], "segment")
    with pytest.raises(wf.Error, match="compiled for sm_100a up to segment, not for sm_90a"):
        compile_plan(text, TARGETS["sm_90a"])
