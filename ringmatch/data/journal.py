"""The record of finished work from which a run resumes: one JSON line each, in any order."""

import os
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, suppress
from pathlib import Path
from typing import Literal

from filelock import FileLock, Timeout
from pydantic import ValidationError

from ringmatch.data.files import writing
from ringmatch.data.records import Record
from ringmatch.errors import InputError


class Entry[Kept: Record](Record):
    format_version: Literal[1] = 1
    key: str
    result: Kept


def read_journal[Kept: Record](path: Path, kind: type[Kept]) -> Iterator[Kept]:
    """Every sound record, oldest first. This takes no lock and changes nothing."""
    entry: type[Entry[Kept]] = Entry[kind]  # type: ignore[valid-type]
    with suppress(FileNotFoundError), path.open("rb") as lines:
        for line in lines:
            with suppress(ValidationError):
                yield entry.model_validate_json(line).result


class Journal[Kept: Record]:
    """Records of one kind, for one process at a time. Only their offsets are kept in memory.

    `fixed` gives, by key, the offsets of earlier records that have no `error`.
    """

    def __init__(self, path: Path, kind: type[Kept]) -> None:
        self.path = path
        self.fixed: dict[str, int] = {}
        self._entry: type[Entry[Kept]] = Entry[kind]  # type: ignore[valid-type]
        with ExitStack() as stack, writing(path):
            try:
                stack.enter_context(FileLock(path.with_name(f".{path.name}.lock"), timeout=0))
            except Timeout:
                raise InputError(
                    f"{path}: another run is writing it; wait, or change --out"
                ) from None
            self._file = stack.enter_context(path.open("a+b", buffering=0))
            self._recover()
            self.close = stack.pop_all().close

    def finished(self, keys: Sequence[str], sequences: Sequence[str | None]) -> dict[int, int]:
        """The offsets of the rows that need no more work, by each row's index.

        A sequence is fused, so none of it is finished until all of it is.
        """
        rows = list(zip(keys, sequences, strict=True))
        unfinished = {sequence for key, sequence in rows if sequence and key not in self.fixed}
        return {
            index: self.fixed[key]
            for index, (key, sequence) in enumerate(rows)
            if key in self.fixed and sequence not in unfinished
        }

    def append(self, key: str, result: Kept) -> int:
        """The record's offset, once it is safely on disk."""
        line = memoryview(self._entry(key=key, result=result).model_dump_json().encode() + b"\n")
        offset = self._file.seek(0, os.SEEK_END)
        with writing(self.path):
            while line:
                line = line[self._file.write(line) :]
            os.fsync(self._file.fileno())
        return offset

    def read(self, offset: int) -> Kept:
        with self.path.open("rb") as lines:
            lines.seek(offset)
            return self._entry.model_validate_json(lines.readline()).result

    def _recover(self) -> None:
        offset = 0
        with self.path.open("rb") as lines:
            for line in lines:
                if not line.endswith(b"\n"):  # torn by a kill or a full disk
                    self._file.truncate(offset)
                    break
                with suppress(ValidationError):  # damaged, or of another version: done again
                    entry = self._entry.model_validate_json(line)
                    if getattr(entry.result, "error", None) is None:
                        self.fixed[entry.key] = offset
                offset += len(line)
