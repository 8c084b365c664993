"""Published datasets and manifests, as one kind of sequence of cases."""

import importlib
from collections.abc import Sequence
from pathlib import Path
from typing import Any, Literal
from urllib.parse import parse_qsl

from pydantic import ValidationError, validate_call

from ringmatch.data.datasets.lazy import LazyCases
from ringmatch.data.files import replacing
from ringmatch.data.manifest import read_cases
from ringmatch.data.records import BadRow, Case, Record
from ringmatch.errors import InputError

LOADERS = {
    "vigor": "vigor",
    "vigor-pro": "vigor_pro",
    "cvusa": "cvusa",
    "cvact": "cvact",
    "kitti": "kitti",
    "mgl": "mgl",
}
"""A dataset's name, and the module here whose `load(root, **options)` reads it."""


class Recipe(Record):
    """A dataset with its options, saved so that every run meets the same cases."""

    format_version: Literal[1] = 1
    dataset: str
    root: Path
    options: dict[str, Any]
    count: int

    def save(self, path: Path) -> None:
        if path.suffix.lower() != ".json" or (path.exists() and _read_recipe(path) is None):
            raise InputError(f"{path}: not a recipe's place. Name a new file ending in .json.")
        with replacing(path) as file:
            file.write(self.model_dump_json(indent=2))


def open_cases(data: str | Path) -> Sequence[Case | BadRow]:
    """Open a manifest, a recipe (.json), or a dataset written as `NAME:ROOT?option=value&...`."""
    name, _, rest = str(data).partition(":")
    if name in LOADERS and rest:
        root, _, options = rest.partition("?")
        return open_dataset(name, Path(root), dict(parse_qsl(options, keep_blank_values=True)))
    path = Path(data)
    return _open_recipe(path) if path.suffix.lower() == ".json" else read_cases(path)


def open_dataset(name: str, root: Path, options: dict[str, Any]) -> Sequence[Case | BadRow]:
    root = root.expanduser().resolve()
    if not root.is_dir():
        raise InputError(f"{root}: no such folder. Name the folder that holds {name}.")
    load = importlib.import_module(f"{__name__}.{LOADERS[name]}").load
    try:
        return validate_call(load)(root, **options)
    except ValidationError as error:
        fault = error.errors()[0]
        raise InputError(
            f"{name}:{root}: option {fault['loc'][0]}: {fault['msg']}. See docs/datasets.md."
        ) from error


def note_of(cases: Sequence[Case | BadRow]) -> str:
    """What a score on these cases should state, such as VIGOR's label set."""
    return cases.note if isinstance(cases, LazyCases) else ""


def _read_recipe(path: Path) -> Recipe | None:
    try:
        return Recipe.model_validate_json(path.read_bytes())
    except OSError, ValidationError:
        return None


def _open_recipe(path: Path) -> Sequence[Case | BadRow]:
    recipe = _read_recipe(path)
    if recipe is None or recipe.dataset not in LOADERS:
        raise InputError(
            f"{path}: not a readable recipe. Name a manifest, or run `ringmatch build vigor-pro`."
        )
    cases = open_dataset(recipe.dataset, path.parent / recipe.root, recipe.options)
    if len(cases) != recipe.count:
        raise InputError(
            f"{path}: it was built with {recipe.count} examples, but {recipe.root} now gives "
            f"{len(cases)}. Restore the labels, or build it again."
        )
    return cases
