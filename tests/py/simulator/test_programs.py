"""PTX from nvcc gives the right results."""

import pytest
from simulator.matmul_cases import CASES


@pytest.mark.parametrize("name", CASES)
def test_program_gives_the_right_result(name):
    case = CASES[name]()
    case.simulate()
    case.check()
