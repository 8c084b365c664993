"""Writing files so that a kill or a full disk leaves the old one or the new one, whole."""

import os
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import IO, Any

from ringmatch.errors import InputError


@contextmanager
def writing(path: Path) -> Iterator[None]:
    """Report a failed write as one line."""
    try:
        yield
    except OSError as error:
        cause = (error.strerror or str(error)).lower()
        raise InputError(f"{path}: cannot be written ({cause}); fix that and run again") from None


@contextmanager
def replacing(path: Path, binary: bool = False) -> Iterator[IO[Any]]:
    """A file that takes the place of `path`, and its permissions, once it is complete."""
    partial = path.with_name(f".{path.name}.partial")  # a rerun clears what a kill left
    text: dict[str, Any] = (
        {} if binary else {"encoding": "utf-8", "errors": "replace", "newline": ""}
    )
    with writing(path):
        partial.unlink(missing_ok=True)
        try:
            with partial.open("xb" if binary else "x", **text) as file:
                if path.exists():
                    shutil.copymode(path, partial)
                yield file
                file.flush()
                os.fsync(file.fileno())
            partial.replace(path)
        finally:
            partial.unlink(missing_ok=True)
