"""The disk cache of features and replies. It is bounded, shared safely and heals itself."""

import hashlib
import os
import tempfile
import zlib
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

import numpy as np
import platformdirs
from safetensors.numpy import load, save

from ringmatch.errors import InputError

FORMAT = "entries-1"
DEFAULT_CAP_GB = 4.0
CHECKSUM_BYTES = 4
Arrays = dict[str, np.ndarray]

_unswept_bytes: dict[Path, int] = {}


def cache_folder() -> Path:
    return Path(os.environ.get("RINGMATCH_CACHE") or platformdirs.user_cache_dir("ringmatch"))


def content_key(*parts: str | bytes | np.ndarray) -> str:
    """A key for everything that a cached result depends on."""
    digest = hashlib.sha256()
    for part in parts:
        if isinstance(part, np.ndarray):
            digest.update(f"{part.dtype}{part.shape}".encode())
            part = part.tobytes()
        content = part.encode() if isinstance(part, str) else part
        digest.update(len(content).to_bytes(8) + content)
    return digest.hexdigest()


def read_entry(key: str) -> bytes | None:
    """None when the entry is missing or damaged; the next write replaces it."""
    path = cache_folder() / FORMAT / key
    try:
        stored = path.read_bytes()
        os.utime(path)  # marks it as recently used
    except OSError:
        return None
    content = stored[CHECKSUM_BYTES:]
    return content if stored[:CHECKSUM_BYTES] == _checksum(key, content) else None


def write_entry(key: str, content: bytes) -> None:
    """A full or read-only disk costs only the caching."""
    folder = cache_folder() / FORMAT
    with suppress(OSError):
        folder.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(dir=folder) as scratch:
            partial = Path(scratch, key)
            partial.write_bytes(_checksum(key, content) + content)
            partial.replace(folder / key)
        _keep_under_cap(folder, len(content))


def cached_arrays(key: str, compute: Callable[[], Arrays]) -> Arrays:
    content = read_entry(key)
    if content is None:
        content = save({name: np.ascontiguousarray(array) for name, array in compute().items()})
        write_entry(key, content)
    return load(content)


def _checksum(key: str, content: bytes) -> bytes:
    return zlib.crc32(content, zlib.crc32(key.encode())).to_bytes(CHECKSUM_BYTES)


def _cap_bytes() -> float:
    try:
        return float(os.environ.get("RINGMATCH_CACHE_GB", DEFAULT_CAP_GB)) * 1e9
    except ValueError as error:
        raise InputError("RINGMATCH_CACHE_GB: not a number. Set it to one, such as 4.") from error


def _keep_under_cap(folder: Path, added_bytes: int) -> None:
    """Drop the least recently used entries, listing the folder once per tenth of the cap."""
    margin_bytes = _cap_bytes() / 10
    if folder in _unswept_bytes and _unswept_bytes[folder] + added_bytes < margin_bytes:
        _unswept_bytes[folder] += added_bytes
        return
    entries = []
    for path in folder.iterdir():
        with suppress(FileNotFoundError):  # another process got there first
            entries.append((path.stat(), path))
    room_bytes = _cap_bytes() - margin_bytes
    for status, path in sorted(entries, key=lambda entry: -entry[0].st_mtime):
        room_bytes -= status.st_size
        if room_bytes < 0 and path.is_file():
            path.unlink(missing_ok=True)
    _unswept_bytes[folder] = 0
