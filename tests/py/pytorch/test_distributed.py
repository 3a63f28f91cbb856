import os
import subprocess
import sys
from pathlib import Path


def test_two_processes_train_together_and_share_one_cache(tmp_path):
    script, cache = Path(__file__).with_name("data_parallel.py"), tmp_path / "cache"
    environment = {**os.environ, "XDG_CACHE_HOME": str(cache), "GLOO_SOCKET_IFNAME": "lo"}
    commands = [[sys.executable, script, str(rank), tmp_path / "meeting"] for rank in range(2)]
    workers = [subprocess.Popen(command, env=environment) for command in commands]
    try:
        assert [worker.wait(timeout=240) for worker in workers] == [0, 0]
    finally:
        for worker in workers:
            worker.kill()
    assert any(entry.is_file() for entry in (cache / "warpfuse").rglob("*"))
