"""The one resolver of parts that users bring: cues, samplers, ring sources and verifiers.

A part is an object with its protocol's method, a plain function, or `package.module:name`. Any
other text is a built-in name, a folder or a MODEL, which each seam knows for itself.
"""

import hashlib
import importlib
import inspect
import logging
import re
import sys
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import Any

from ringmatch.errors import InputError, first_line

IMPORT_PATH = re.compile(r"(?!openai:|hf:)[^\W\d][\w.]*:[^\W\d][\w.]*", re.IGNORECASE)
log = logging.getLogger(__name__)


class PartFailure(Exception):
    """A user's part raised, or gave something unusable. The search goes on without it."""


@dataclass(frozen=True)
class UsersPart:
    name: str
    function: Callable[..., Any]

    def call[Result](self, read: Callable[[Any], Result], *arguments: Any) -> Result:
        """`read` checks what the part returned, and puts it in the form that the search uses."""
        try:
            return read(self.function(*arguments))
        except Exception as error:
            log.info("%s raised", self.name, exc_info=True)
            raise PartFailure(f"{type(error).__name__}: {first_line(error)}") from error

    @property
    def revision(self) -> str:
        """Changes when its source file does, so that a run does not resume with old answers."""
        written = inspect.unwrap(getattr(self.function, "func", self.function))
        with suppress(OSError, TypeError):
            file = inspect.getfile(written if inspect.isroutine(written) else type(written))
            source = Path(file).read_bytes()
            return hashlib.sha256(source).hexdigest()[:12]
        return "unknown"


def users_part(part: Any, method: str) -> UsersPart | None:
    """None if it names something built in, a folder or a MODEL."""
    if isinstance(part, str | Path) and not IMPORT_PATH.fullmatch(str(part)):
        return None
    found = _imported(str(part)) if isinstance(part, str | Path) else part
    function = getattr(found, method, found)
    if inspect.isclass(found) or not callable(function):
        raise InputError(f"{name_of(part)}: give a function, or an object with a `{method}` method")
    return UsersPart(name_of(part), function)


def name_of(part: Any) -> str:
    if isinstance(part, str | Path):
        return str(part)
    return getattr(part, "name", None) or getattr(part, "__name__", type(part).__name__)


def _imported(path: str) -> Any:
    """The working folder is importable, after everything that is installed."""
    module, _, name = path.partition(":")
    if (folder := str(Path.cwd())) not in sys.path:
        sys.path.append(folder)
    try:
        found = importlib.import_module(module)
        for attribute in name.split("."):
            found = getattr(found, attribute)
        return _instance(found) if inspect.isclass(found) else found
    except Exception as error:
        cause = f"{type(error).__name__}: {first_line(error)}"
        raise InputError(f"{path}: could not be loaded ({cause}); check it") from error


@cache
def _instance(kind: type) -> Any:
    """One for a process, since making it may load a model."""
    return kind()
