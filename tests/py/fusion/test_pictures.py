from xml.etree import ElementTree

import pytest

import warpfuse as wf
from warpfuse.dialects.layout import Layout
from warpfuse.dialects.pictures import banks_picture, threads_picture
from warpfuse.dialects.shared_layout import SharedLayout, Swizzle
from warpfuse.tools.benchmark import fusions


def numbers(picture):
    return [[cell.number for cell in row] for row in picture.rows]


def texts(svg):
    return [each.text for each in ElementTree.fromstring(svg).findall("{*}text")]


def test_a_layout_shows_the_thread_of_each_run():
    layout = Layout.parse("reg8@1 lane8@1 reg2@0 lane4@0 warp2@0")
    expected = [[row // 2 * 8 + column for column in range(8)] for row in range(16)]
    assert numbers(threads_picture(layout)) == expected
    assert texts(layout._repr_svg_())[2:] == [str(thread) for row in expected for thread in row]


def test_blocks_that_take_rows_in_turn_number_their_threads_alike():
    picture = threads_picture(Layout.parse("block4@0 reg4@1 lane32@1"))
    assert numbers(picture) == [list(range(32))] * 4 and "4 blocks" in repr(picture)


@pytest.mark.parametrize(("span", "banks"), [(16, [0] * 8), (128, list(range(0, 32, 4)))])
def test_a_swizzle_spreads_a_column_over_the_banks(span, banks):
    picture = banks_picture(SharedLayout((0, 1), 64, Swizzle(span)), (8, 64), itemsize=2)
    assert [row[0] for row in numbers(picture)] == banks


def test_a_title_stays_text():
    picture = threads_picture(Layout.parse("lane32@0"), "<script>&")
    assert texts(picture._repr_svg_())[0].startswith("<script>&")


@pytest.mark.parametrize("function", [fusions.transpose_add, lambda a, b: a @ b])
def test_a_program_shows_its_registers_and_shared_buffers(function):
    spec = wf.TensorSpec((512, 512), wf.bfloat16)
    pictures = wf.fuse(function).compile(spec, spec, arch="sm_90a").layouts()
    titles = [picture.title for picture in pictures]
    assert any("registers" in title for title in titles)
    assert any("shared bfloat16" in title and "swizzle" in title for title in titles)
    assert set(titles) <= set(texts(pictures._repr_svg_())) & set(str(pictures).splitlines())
