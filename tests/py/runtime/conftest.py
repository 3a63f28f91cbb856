import pytest
from runtime.fake_driver import FakeDriver

from warpfuse import cache, compiler
from warpfuse.runtime import driver


@pytest.fixture
def empty_cache(tmp_path, monkeypatch):
    """The folder of a cache that starts empty, on disk and in memory, with its counts at zero."""
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path))
    monkeypatch.setattr(cache, "statistics", cache.Statistics())
    monkeypatch.setattr(cache, "_is_unchanged", lambda: True)  # Someone may be editing.
    cache.forget()
    return tmp_path / "warpfuse"


@pytest.fixture
def without_gpu():
    if not driver.gpu_obstacle():
        pytest.skip("needs a machine with no GPU")


@pytest.fixture
def fake_gpu(without_gpu, empty_cache, monkeypatch):
    kernels, compile_plan = {}, compiler.compile_plan

    def noting_kernels(*args, **options):
        plan = compile_plan(*args, **options)
        kernels.update({kernel.cubin: kernel for kernel in plan.kernels})
        return plan

    monkeypatch.setattr(compiler, "compile_plan", noting_kernels)
    with FakeDriver(kernels.__getitem__).installed(monkeypatch) as fake:
        yield fake
