"""A folder of checksummed entries that many processes share, and that can only ever save time.

An entry is the file `SHARD/KEY-CHECKSUM.json`, and a key may have several. Nothing is rewritten, so
there are no locks. Each shard keeps to its share of the cap, so no write lists the whole folder.
"""

import contextlib
import hashlib
import os
import tempfile
from collections.abc import Iterator
from pathlib import Path

SIZE_CAP = 1 << 30
_SHARD_DIGITS = 2


def folder() -> Path:
    """As the XDG specification says, which ignores a relative path."""
    base = Path(os.environ.get("XDG_CACHE_HOME", ""))
    return (base if base.is_absolute() else Path(os.path.expanduser("~/.cache"))) / "warpfuse"


def digest(data: bytes) -> str:
    return hashlib.sha256(data).hexdigest()[:32]


def read(key: str) -> Iterator[bytes]:
    """Every sound entry of a key, which is a `digest`."""
    shard = folder() / key[:_SHARD_DIGITS]
    names = []
    with contextlib.suppress(OSError):
        names = sorted(name for name in os.listdir(shard) if name.startswith(key))
    for name in names:
        with contextlib.suppress(OSError):
            data = (shard / name).read_bytes()
            if name == _name(key, data):
                with contextlib.suppress(OSError):
                    os.utime(shard / name)  # Eviction goes by the time of last use.
                yield data
            else:
                (shard / name).unlink()


def write(key: str, data: bytes) -> None:
    shard = folder() / key[:_SHARD_DIGITS]
    with contextlib.suppress(OSError):
        folder().mkdir(mode=0o700, parents=True, exist_ok=True)  # Entries are code that will run.
        shard.mkdir(exist_ok=True)
        _evict(shard, SIZE_CAP // 16**_SHARD_DIGITS - len(data))
        with tempfile.NamedTemporaryFile(dir=shard, suffix=".part", delete_on_close=False) as part:
            part.write(data)
            part.close()
            os.replace(part.name, shard / _name(key, data))


def _name(key: str, data: bytes) -> str:
    return f"{key}-{digest(key.encode() + data)}.json"


def _evict(shard: Path, room: int) -> None:
    """Keeps the latest files that fit. What a killed writer left behind ages like any entry."""
    files = []
    for path in shard.iterdir():
        with contextlib.suppress(FileNotFoundError):
            status = path.stat()
            files.append((status.st_mtime_ns, status.st_size, path))
    for _, size, path in sorted(files, reverse=True):
        room -= size
        if room < 0:
            path.unlink(missing_ok=True)
