"""Stored IR: what it means, how it may be saved, and the limits on it."""

from pathlib import Path

import numpy as np
import pytest
from fusion.random_graphs import Generator, make

import warpfuse as wf
from warpfuse.compiler import ir_text, read_graph
from warpfuse.dialects.definition import DEFINITIONS
from warpfuse.dialects.fusion.ops import TensorOp
from warpfuse.dialects.graph import Graph, Result
from warpfuse.dialects.text import Text
from warpfuse.reference import evaluate
from warpfuse.tracing import trace

STORED = Path(__file__).parents[2] / "lit" / "fusion" / "format-1.mlir"


def test_a_file_of_format_1_keeps_its_meaning():
    x = np.float32([[1, 2, 3, 4], [0, -1, 0, 0]])
    w, out = np.float32([[1, 0], [0, -2], [0, 0], [0, 2]]), np.zeros((2, 4), np.float32)
    graph = read_graph(STORED.read_text())
    rounded, count = evaluate(graph, [x, w, np.uint8(200), out], {"n": 2})
    assert rounded.tolist() == [[199, 204, 204, 202, 199], [199, 202, 200, 199, 199]]
    assert count.tolist() == [3, 1] and count.dtype == np.uint32
    assert out.tolist() == [[1, 0, 0, 0], [0, 2, 0, 2]]


def test_that_file_has_every_operation():
    names = [name for name, each in DEFINITIONS.items() if issubclass(each, TensorOp)]
    assert names and all(f'"{name}"' in STORED.read_text() for name in names)


@pytest.mark.parametrize(("mark", "newline"), [("\ufeff", "\n"), ("", "\r\n"), ("\ufeff", "\r\n")])
def test_line_ends_and_a_byte_order_mark_change_nothing(mark, newline, tmp_path):
    clean = STORED.read_text()
    saved = mark + clean.replace("\n", newline)
    (path := tmp_path / "saved.mlir").write_bytes(saved.encode())
    assert ir_text(saved) == ir_text(Text.read(str(path))) == ir_text(clean)


def doubling_aliases(separator):
    levels = [f"#a{n + 1} ={separator}[#a{n},{separator}#a{n}]" for n in range(60)]
    return "\n".join(["#a0 = 1", *levels, "module attributes {fusion.choices = #a60} {}"])


def with_index(index):
    iota = f'%i = "fusion.iota"() {{index = "{index}"}} : () -> tensor<2x2xi64>'
    return f"func.func @f() {{\n{iota}\nreturn\n}}"


TOO_MUCH = {
    "long": (lambda: " " * (33 << 20), "limit of 32 MiB"),
    "modules": (lambda: "module {" * 50_000, "limit of 100"),
    "types": (lambda: "!t = " + "tuple<" * 50_000, "limit of 100"),
    "after closing": (lambda: ">" * 50_000 + "[" * 50_000, "limit of 100"),
    "aliases": (lambda: doubling_aliases(" "), "limits of 100 and 32 MiB"),
    "aliases over lines": (lambda: doubling_aliases("\n"), "limits of 100 and 32 MiB"),
    "affine": (lambda: f"#m = affine_map<(d0) -> ({'-' * 200_000}d0)>", "affine"),
    "axes": (lambda: f"func.func @f(%x: tensor<{'1x' * 33}f32>) {{ return }}", "limit is 32"),
    "index": (lambda: with_index("*".join(["(d0+d1+a+b+c+e+f+h)"] * 40)), "limit"),
    "nested index": (lambda: with_index("-" * 5000 + "d0"), "is not an integer expression"),
}


@pytest.mark.parametrize("case", TOO_MUCH)
def test_too_much_is_refused(case):
    text, words = TOO_MUCH[case]
    with pytest.raises(wf.Error, match=words):
        ir_text(text())


def test_a_graph_of_too_many_operations_is_refused():
    generator = Generator(0)
    node = generator.argument([], wf.float32)
    for _ in range(100_000):
        node = make("math.exp", [node])
    with pytest.raises(wf.Error, match="the limit is 100,000"):
        ir_text(Graph("long", tuple(generator.arguments), (Result(node, wf.float32, ()),)))


def test_escapes_must_spell_utf8():
    text = 'func.func @f() { return loc("%s":1:1) }'
    assert "C3" in ir_text(text % r"\C3\A9 \\FF")
    with pytest.raises(wf.Error, match="escapes that are not UTF-8"):
        ir_text(text % r"\FF")


def test_an_error_in_a_string_shows_its_line():
    with pytest.raises(wf.Error) as raised:
        ir_text("func.func @f() {\n  nonsense\n}")
    assert str(raised.value).startswith("<ir>:2: ")
    assert str(raised.value).endswith("\n    nonsense")


def test_a_wrong_edit_of_traced_ir_is_blamed_on_the_ir():
    traced = ir_text(trace(lambda x: x.T, wf.TensorSpec((2, 3), wf.float32), symbolic=()).graph)
    with pytest.raises(wf.Error, match=r"^<ir>:4: 'fusion\.permute'"):
        ir_text(traced.replace("[1, 0]", "[1, 1]"))
