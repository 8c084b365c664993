"""Writing files so that a kill or a full disk leaves the old one or the new one, whole."""

import os
import shutil
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import IO, Any

from ringmatch.errors import InputError
from ringmatch.geo.file_version import FileVersion, version_of


class FileChanged(InputError):
    """Somebody saved a file between our reading it and our replacing it."""


class CannotWrite(InputError):
    """The disk is full, or the place is not writable."""


@contextmanager
def writing(path: Path) -> Iterator[None]:
    """Report a failed write as one line."""
    try:
        yield
    except OSError as error:
        cause = (error.strerror or str(error)).lower()
        raise CannotWrite(f"{path}: cannot be written ({cause}); fix that and run again") from None


@contextmanager
def replacing(
    path: Path,
    binary: bool = False,
    *,
    expected: FileVersion | None = None,
    original: bool = False,
    shared: bool = False,
) -> Iterator[IO[Any]]:
    """A file that takes the place of `path`, its owner and its attributes, once it is complete.

    With `expected`, any other version of the file is left alone. An `original`, such as a user's
    photo, also keeps its times, and is left alone rather than given another owner. A `shared`
    file is one that several processes may write at once, all with the same content.
    """
    text: dict[str, Any] = (
        {} if binary else {"encoding": "utf-8", "errors": "replace", "newline": ""}
    )
    with writing(path):
        target = path.resolve()  # a link stays a link
        writer = f".{os.getpid()}" if shared else ""  # otherwise a rerun clears what a kill left
        partial = target.with_name(f".{target.name}{writer}.partial")
        partial.unlink(missing_ok=True)
        try:
            with partial.open("xb" if binary else "x", **text) as file:
                old = target.stat() if target.exists() else None
                if old:
                    _copy_attributes(target, partial)
                yield file
                file.flush()
                os.fsync(file.fileno())
            if old and original:
                new = partial.stat()
                if (new.st_uid, new.st_gid) != (old.st_uid, old.st_gid):
                    raise InputError(f"{path}: would change its owner or group; run as its owner")
                os.utime(partial, ns=(old.st_atime_ns, old.st_mtime_ns))
            if expected is not None and version_of(target) != expected:
                raise FileChanged(f"{path}: another program is saving it; run again")
            partial.replace(target)
        finally:
            partial.unlink(missing_ok=True)


def _copy_attributes(source: Path, destination: Path) -> None:
    old, new = source.stat(), destination.stat()
    # Anyone may choose among their own groups, but only root may give a file away.
    if old.st_gid != new.st_gid:
        with suppress(PermissionError):
            shutil.chown(destination, group=old.st_gid)
    if old.st_uid != new.st_uid:
        with suppress(PermissionError):
            shutil.chown(destination, user=old.st_uid)
    shutil.copystat(source, destination)
