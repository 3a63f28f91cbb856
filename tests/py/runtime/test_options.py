import argparse

import pytest

import warpfuse as wf
from warpfuse.options import Options, add_flags


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ({"arch": "sm_80"}, "Use one of 'sm_90a'"),
        ({"tma": 1}, "Use one of True, False, None"),
        ({"simulate": None}, "Use one of True, False"),
        ({"tmaa": True}, "no option 'tmaa'"),
        ({"simulate": True, "autotune": True}, "Leave one of them out"),
    ],
)
def test_a_bad_option_is_refused_at_the_users_line(options, words):
    with pytest.raises(wf.Error, match=words) as caught:
        wf.fuse(**options)
    assert caught.value.source.file == __file__


def test_flags_give_the_same_options():
    parser = argparse.ArgumentParser()
    add_flags(parser, "arch", "tma", "warp_specialize", "simulate")
    assert Options.from_flags(parser.parse_args([])) == Options()
    flags = parser.parse_args(["--arch=sm_100a", "--no-tma", "--warp-specialize", "--simulate"])
    assert Options.from_flags(flags) == Options("sm_100a", False, True, simulate=True)
