"""Any text gives a result or a Fault."""

import contextlib
import random
import re

import numpy as np
import pytest
from simulator.matmul_cases import CASES
from simulator.opcodes import HEADER

from warpfuse.simulator import Fault, launch, parser

WORDS = re.compile(r"[\w%$:]+|\S")
ODD_WORDS = [
    "0",
    "-1",
    "4294967295",
    "9" * 30,
    "_",
    "{",
    "}",
    "[",
    "]",
    ";",
    ",",
    "|",
    "!",
    '"',
    "é",
]
TYPE_WORDS = [
    "pred",
    "b8",
    "s16",
    "u64",
    "f16",
    "bf16x2",
    "f64",
    "e4m3x2",
    "v4",
    "ftz",
    "sat",
    "rz",
]


def run(body, head="", tail=""):
    out = np.zeros(32, np.int32)
    ptx = f"""{HEADER}{head}.visible .entry k(.param .u64 out) {{
        .reg .b32 %r<4>; .reg .b64 %rd<2>; .reg .pred %p<2>;
        ld.param.u64 %rd0, [out]; mov.u32 %r0, %tid.x; mad.wide.u32 %rd0, %r0, 4, %rd0;
        {body}
        st.global.u32 [%rd0], %r0; ret; }}{tail}"""
    launch(ptx, 1, 32, [out])
    return out


@pytest.mark.parametrize(
    ("body", "message"),
    [
        ("frobnicate.b32 %r0, %r0;", "unknown instruction frobnicate.b32"),
        ("add.quickly.s32 %r0, %r0, 1;", "unknown modifier .quickly"),
        ("add.s32 %r0, %r0;", "too few operands"),
        ("add.s32 %r0, %r0, 1, 2;", "too many operands"),
        ("add.s32 %r4, %r0, 1;", "`%r4` is not a declared register"),
        ("add.s64 %r0, %rd0, 1;", "cannot hold a .s64"),
        ("bra NOWHERE;", "not a declared label"),
        ("call absent, ();", "has no body"),
        (".shared .b8 huge[999999999];", "limited to"),
        ("{" * 40 + "}" * 40, "nest deeper than 32"),
        ("trap;", "the kernel traps"),
    ],
)
def test_error_names_the_line(body, message):
    with pytest.raises(Fault, match=f"(?s){re.escape(message)}.*PTX line 7"):
        run(body)


def test_scopes_have_their_own_registers_and_labels():
    loop = "{ .reg .b32 %r1; mov.b32 %r1, 0; L: add.s32 %r1, %r1, 1; add.s32 %r0, %r0, 10;"
    loop += " setp.lt.s32 %p0, %r1, 3; @%p0 bra L; }"
    out = run(f"mov.b32 %r1, 500; {loop} /* ; */ {loop} add.s32 %r0, %r0, %r1; // }}")
    np.testing.assert_array_equal(out, np.arange(32) + 560)


def test_recursion_is_refused():
    with pytest.raises(Fault, match="calls recurse"):
        run("call f, ();", head=".func f() { call f, (); }")


def test_huge_text_is_refused():
    with pytest.raises(Fault, match="longer than the limit"):
        run(" " * parser.MAX_CHARACTERS)


@pytest.mark.parametrize(
    "body", ["ret;" * 100_000, "L:" + "@%p0 bra L;" * 2000], ids=["statements", "loops"]
)
def test_huge_kernel_is_refused(body):
    with pytest.raises(Fault, match="limited to"):
        run(body)


def test_file_names_stay_text():
    with pytest.raises(Fault) as caught:
        run(".loc 1 12 3\ntrap;", tail='\n.file 1 "a \\"b\\"//c;\\303\\251\\n.py"\n')
    assert caught.value.source == ('a "b"//c;é\n.py', 12, 3)


def test_line_ends_and_byte_order_mark_change_nothing():
    case = CASES["scan"]()
    text = "\ufeff" + case.ptx.replace("\n", "\r\n")
    launch(text, case.grid, case.block, case.args, kernel=case.kernel)
    case.check()


def mutate(text, rng):
    for _ in range(rng.choice([1, 1, 2])):
        words, lines = list(WORDS.finditer(text)), text.split("\n")
        word, line = rng.choice(words), rng.randrange(len(lines))
        # A word of the same sort often leaves the text valid, and so reaches the machine.
        alike = [other[0] for other in words if other[0][0] == word[0][0]]
        new = rng.choice(rng.choice([alike, alike, alike, ODD_WORDS, TYPE_WORDS, [""]]))
        text = rng.choice(
            [text[: word.start()] + new + text[word.end() :]] * 5
            + [
                "\n".join([*lines[:line], extra, *lines[line + 1 :]])
                for extra in ("", rng.choice(lines))
            ]
        )
    return text


def fuzz(name, seeds):
    case = CASES[name]()
    text = re.sub(r"//.*|\.loc\s.*|\.file.*|\.section[^}]*\}", "", case.ptx)
    text = re.sub(rf"(?s)\.visible \.entry (?!{case.kernel}\().*?\n\}}\s*(?=\n[.]|\Z)", "", text)
    text = re.sub(r"\n\s+", "\n", text)
    launch(text, case.grid, case.block, case.args, case.shared_bytes, case.cluster)
    for seed in seeds:
        case, mutant = CASES[name](), mutate(text, random.Random(seed))
        with contextlib.suppress(Fault):
            launch(
                mutant,
                case.grid,
                case.block,
                case.args,
                case.shared_bytes,
                case.cluster,
                max_steps=3000,
            )


FUZZED = [
    "swap_rows",
    *("three_spaces", "votes", "histogram", "halves", "wide_integers", "move_box-64-24-9", "ring"),
    *(
        "multicast",
        "cluster_sum",
        "thread_copy",
        "mma-bf16",
        "wgmma-bf16-k-64",
        "tcgen05-64-bf16-k-64",
    ),
]


@pytest.mark.parametrize("name", FUZZED)
def test_mutants_give_a_result_or_a_fault(name):
    fuzz(name, range(60))


@pytest.mark.slow
@pytest.mark.parametrize("name", FUZZED)
def test_many_mutants_give_a_result_or_a_fault(name):
    fuzz(name, range(60, 1060))
