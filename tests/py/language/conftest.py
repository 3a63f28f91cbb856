import pytest

from language.running import evaluated, simulated


@pytest.fixture(params=[evaluated, simulated], ids=lambda runner: runner.__name__)
def run(request):
    return request.param
