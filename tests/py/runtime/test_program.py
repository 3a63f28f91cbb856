"""A compiled program: the facts that it holds calls to, and what it shows of itself."""

import numpy as np
import pytest
from numpy.testing import assert_array_equal
from runtime.samples import ROW_SUM_IR, add, column_sum, double, scale, simulated, whole

import warpfuse as wf
from warpfuse import cache, simulator
from warpfuse.dialects.expr import ONE, Expr
from warpfuse.dialects.plan import Buffer, Kernel, Launch, Parameter, Plan
from warpfuse.runtime.binding import guard_in_words
from warpfuse.runtime.scratch import place_scratch

SPEC = wf.TensorSpec((8, 64), wf.float32)


@pytest.mark.parametrize(
    ("args", "words"),
    [
        ([whole(9, 64)], r"has shape \(9, 64\), not \(8, 64\)"),
        ([whole(8, 128)[:, :64]], r"has strides \(128, 1\), not \(64, 1\)"),
        ([whole(513)[1:].reshape(8, 64)], "aligned to 4 bytes, not 16"),
        ([whole(8, 64).astype(np.int32)], "is int32, not float32"),
        ([whole(8, 64), whole(8, 64)], "takes 1 arguments, not 2"),
        ([3.0], "is 3.0, not an array"),
    ],
)
def test_arrays_that_break_its_facts_launch_nothing(args, words, monkeypatch):
    program = wf.fuse(double).compile(SPEC)
    program.simulate(whole(8, 64))
    monkeypatch.setattr(simulator, "launch", lambda *args: pytest.fail("launched"))
    with pytest.raises(wf.Error, match=words) as caught:
        program.simulate(*args)
    assert caught.value.source.file == __file__


def test_a_number_and_a_0d_array_do_not_stand_in_for_each_other():
    program = wf.fuse(double).compile(wf.TensorSpec((), wf.float32))
    with pytest.raises(wf.Error, match="is a number"):
        program.simulate(np.float32(3))


def test_an_unknown_stride_takes_any_value():
    program = wf.fuse(double).compile(wf.TensorSpec((8, 6), wf.float32, strides=(None, None)))
    for x in whole(8, 6), whole(6, 8).T, whole(8, 30)[:, ::5]:
        assert_array_equal(program.simulate(x), x * 2)
    with pytest.raises(wf.Error, match="at least 0"):
        program.simulate(whole(9, 6)[8:0:-1])


def test_constants_must_be_those_that_it_was_compiled_with():
    program = wf.fuse(scale).compile(SPEC, factor=3, simulate=True)
    assert_array_equal(program(whole(8, 64), factor=3), whole(8, 64) * 3)
    with pytest.raises(wf.Error, match="as they were when compiling"):
        program(whole(8, 64), factor=4)


def test_a_program_from_ir_binds_its_symbols():
    program = wf.compile(ROW_SUM_IR, simulate=True)
    for rows in 64, 1, 61, 5000:
        assert_array_equal(program(whole(rows, 32), 2.0), 2 * whole(rows, 32).sum(1))
    with pytest.raises(wf.Error, match="at least 1"):
        program(whole(0, 32), 2.0)
    with pytest.raises(wf.Error, match=r"has shape \(4, 31\), not \(4, 32\)"):
        program(whole(4, 31), 2.0)


def test_scheduled_ir_runs_only_within_its_guards():
    program = wf.compile(wf.fuse(double).compile(SPEC).ir("schedule"), simulate=True)
    assert_array_equal(program(whole(8, 64)), whole(8, 64) * 2)
    with pytest.raises(wf.Error, match="has been compiled for"):
        program(np.empty((1 << 20, 64), np.float32))


def test_counters_are_kept_for_each_buffer_and_kernel():
    program = wf.fuse(add).compile(SPEC, SPEC)
    program.simulate(whole(8, 64), whole(8, 64))
    counters = program.counters
    assert (counters.bytes_read, counters.bytes_written) == ({0: 2048, 1: 2048}, {2: 2048})
    assert [each.global_bytes_read for each in counters.kernels] == [4096]


def test_explain_gives_resources_guards_and_every_note():
    program = wf.fuse(column_sum).compile(wf.TensorSpec((4096, 512), wf.float32), arch="sm_100a")
    text = program.explain()
    assert text.startswith("column_sum on sm_100a")
    assert text.count(" <= n0 <= ") == 1 and "serves while" in text
    for kernel in program.kernels:
        assert f"{kernel.registers} registers a thread" in text
        assert all(line in text for note in kernel.launch.notes for line in note.splitlines())


@pytest.mark.parametrize(
    ("guard", "words"), [("n - 64", "n >= 64"), ("127 - n", "n <= 127"), ("m - 2*n", "m >= 2*n")]
)
def test_guards_read_as_comparisons(guard, words):
    assert guard_in_words(Expr.parse(guard)) == words


def defined_in(file, name="twin"):
    function = eval(compile("lambda x: x * 2", file, "eval"))
    function.__name__ = name
    return simulated(function)


def test_a_twin_shares_code_but_shows_its_own_lines(empty_cache, monkeypatch):
    defined_in("first.py")(whole(8, 64))
    twin = defined_in("second.py")
    program = twin.compile(SPEC)
    assert cache.statistics.compilations == 1
    for text in program.explain(), program.kernels[0].ptx, program.ir():
        assert "second.py" in text and "first.py" not in text

    launch = simulator.launch

    def with_short_input(ptx, grid, block, args, *rest):
        return launch(ptx, grid, block, [a[:1] if np.ndim(a) else a for a in args], *rest)

    monkeypatch.setattr(simulator, "launch", with_short_input)
    with pytest.raises(simulator.Fault) as caught:
        twin(whole(8, 64))
    assert caught.value.source.file == "second.py"


def test_odd_names_stay_text(empty_cache):
    odd = 'a"; \\\n.entry ../x }\t%s é😀'
    fused = defined_in(odd + ".py", name=odd)
    assert_array_equal(fused(whole(8, 64)), whole(8, 64) * 2)
    program = fused.compile(SPEC)
    assert wf.compile(program.ir()).kernels[0].ptx == program.kernels[0].ptx
    assert all(path.stem.replace("-", "").isalnum() for path in empty_cache.rglob("*"))


def test_scratch_is_shared_only_by_buffers_that_are_never_live_together():
    sizes = {"a": 1000, "b": 300, "c": 700, "d": 2000, "unused": 10}
    buffers = [
        Buffer(name, "scratch", wf.uint8, (Expr.of(n),), (ONE,)) for name, n in sizes.items()
    ]
    launches = [
        Launch("k", ONE, 32, 1, 0, tuple(map(Parameter, uses))) for uses in ("a", "ab", "bc", "bcd")
    ]
    plan = Plan(
        "sm_90a", tuple(buffers), (), tuple(Kernel(each, "", b"", 0, 0) for each in launches)
    )
    assert place_scratch(plan, {}) == ([0, 1024, 0, 1536, 0], 3536)


def test_a_program_says_what_it_is():
    program = wf.fuse(double).compile(whole(8), arch="sm_100a")
    assert repr(program) == "<Program double: 1 kernel for sm_100a>"


def test_an_error_of_llvm_in_one_of_several_kernels_is_reported():
    text = wf.fuse(column_sum).compile(whole(4096, 32)).ir("lower-to-nvvm")
    unknown = 'llvm.call_intrinsic "llvm.no_such"() : () -> ()'
    with pytest.raises(wf.Error, match="no_such"):
        wf.compile(text.replace("llvm.return", f"{unknown}\nllvm.return"))


def test_nvvm_that_aborts_llvm_is_an_error():
    text = wf.fuse(double).compile(whole(8)).ir("lower-to-nvvm")
    with pytest.raises(wf.Error, match="LLVM could not go on"):
        wf.compile(text.replace("llvm.func @wf_double_0", 'llvm.func @"two words"'))
    assert_array_equal(wf.compile(text).simulate(whole(8)), whole(8) * 2)
