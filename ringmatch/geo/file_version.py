"""Telling, without reading a file, whether it is still the one that was read before."""

from dataclasses import dataclass, field
from pathlib import Path


@dataclass(frozen=True)
class FileVersion:
    """Changes whenever the file is saved.

    A key that is stored leaves out the inode, which a copied or restored file does not keep.
    """

    inode: int
    size_bytes: int
    modified_ns: int
    # Not compared, since a new permission or link moves it too. Nobody can set it back.
    touched_ns: int = field(compare=False)


ABSENT = FileVersion(0, 0, 0, 0)


def version_of(path: Path) -> FileVersion:
    """ABSENT also for a name that no file could have, such as the text of a VRT."""
    try:
        status = path.stat()
    except OSError, ValueError:
        return ABSENT
    return FileVersion(status.st_ino, status.st_size, status.st_mtime_ns, status.st_ctime_ns)
