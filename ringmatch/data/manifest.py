"""Manifests: which photos to locate, and where to look for each."""

import csv
import os
from collections import Counter
from collections.abc import Iterable
from pathlib import Path
from typing import Any

from pydantic import ValidationError

from ringmatch.data.records import BadRow, Case, Odometry, Query, Truth
from ringmatch.data.table import Row, as_text, read_table
from ringmatch.errors import InputError
from ringmatch.geo.pixels import PHOTO_SUFFIXES

QUERY_TEXT = ("photo", "aerial", "map", "crs")
ODOMETRY = [f"odom_{name}" for name in Odometry.model_fields]
TRUTH = [f"true_{name}" for name in Truth.model_fields]
COLUMNS = ["id", "place", *Query.model_fields, "sequence", *ODOMETRY, *TRUTH]
ALIASES = {"near_latitude": "near_lat", "near_longitude": "near_lon", "near_lng": "near_lon"}


def read_cases(path: Path | str) -> list[Case | BadRow]:
    """Every row of a manifest, or every photo in a folder, in order."""
    path = Path(path)
    if path.is_dir():
        cases = _folder_cases(path)
    else:
        cases = _manifest_cases(path)
    if not cases:
        raise InputError(f"{path}: lists no photos; give a manifest or a folder that has some")
    return cases


def _folder_cases(folder: Path) -> list[Case | BadRow]:
    photos = sorted(
        file
        for file in folder.iterdir()
        if file.suffix.lower() in PHOTO_SUFFIXES and not file.name.startswith(".")
    )
    return [Case(id=photo.name, query=Query(photo=photo)) for photo in photos]


def _manifest_cases(path: Path) -> list[Case | BadRow]:
    cases: list[Case | BadRow] = []
    uses: Counter[str] = Counter()
    for row in read_table(path, COLUMNS, "photo", ALIASES):
        name = row.text("id") or row.text("photo") or f"row-{row.line}"
        uses[name] += 1
        name += f"#{uses[name]}" * (uses[name] > 1)
        try:
            cases.append(_case(name, row, path.parent))
        except ValidationError as error:
            first = error.errors()[0]
            cause = f"{first['loc'][0]} is {first['input']}: {first['msg'].lower()}"
            cases.append(BadRow(id=name, error=f"{path}, row {row.line}: {cause}"))
        except ValueError as error:
            cases.append(BadRow(id=name, error=f"{path}, row {row.line}: {error}"))
    return cases


def resolve(cell: str, folder: Path) -> str:
    if "://" in cell or cell.startswith("<"):
        return cell
    return str(folder / cell.replace("\\", "/"))


def _case(name: str, row: Row, folder: Path) -> Case:
    if row.fault or not row.text("photo"):
        raise ValueError(row.fault or "the photo cell is empty; name a file")
    query: dict[str, Any] = {"crs": row.text("crs")}
    for column in Query.model_fields:
        cell = row.text(column)
        if cell and column in ("photo", "aerial", "map"):
            query[column] = resolve(cell, folder)
        elif cell and column == "heading_deg" and cell.lower() == "unknown":
            query[column] = "unknown"
        elif column not in QUERY_TEXT:
            query[column] = row.number(column)
    odometry = {column.removeprefix("odom_"): row.number(column) for column in ODOMETRY}
    return Case(
        id=name,
        query=Query(**query),
        place=row.text("place"),
        truth=Truth(**{column.removeprefix("true_"): row.number(column) for column in TRUTH}),
        sequence=row.text("sequence"),
        odometry=None if set(odometry.values()) == {None} else Odometry.model_validate(odometry),
    )


def write_manifest(cases: Iterable[Case], path: Path | str) -> None:
    """Write the columns that are in use, with paths relative to the manifest."""
    path = Path(path)
    rows = [_cells(case, path.parent) for case in cases]
    used = [column for column in COLUMNS if column == "photo" or any(column in row for row in rows)]
    with path.open("w", encoding="utf-8", newline="") as file:
        writer = csv.DictWriter(file, used)
        writer.writeheader()
        writer.writerows(rows)


def _cells(case: Case, folder: Path) -> dict[str, Any]:
    cells = {"id": case.id, "place": case.place, "sequence": case.sequence, **dict(case.query)}
    cells |= {f"true_{name}": value for name, value in case.truth}
    cells |= {f"odom_{name}": value for name, value in case.odometry or ()}
    for column in ("photo", "aerial", "map"):
        if cells[column] and "://" not in str(cells[column]) and str(cells[column])[0] != "<":
            cells[column] = Path(os.path.relpath(cells[column], folder)).as_posix()
    return {
        column: as_text(value) if isinstance(value, str) else value
        for column, value in cells.items()
        if value is not None
    }
