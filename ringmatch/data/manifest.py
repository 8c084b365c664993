"""Manifests: which photos to locate, and where to look for each."""

import csv
import os
from collections import Counter
from collections.abc import Iterable
from pathlib import Path, PureWindowsPath
from typing import Any

from pydantic import ValidationError

from ringmatch.data.records import BadRow, Case, Odometry, Query, Truth
from ringmatch.data.table import EMPTY_CELLS, Row, as_text, read_table
from ringmatch.errors import InputError
from ringmatch.geo.pixels import PHOTO_SUFFIXES

PATHS = ("photo", "aerial", "map")
ODOMETRY = [f"odom_{name}" for name in Odometry.model_fields]
TRUTH = [f"true_{name}" for name in Truth.model_fields]
COLUMNS = ["id", "place", *Query.model_fields, "sequence", *ODOMETRY, *TRUTH]
OTHER_NAMES = {
    "photo": "image file filename file_name photo_path photo_file image_path panorama",
    "aerial": "aerial_image aerial_path aerial_file orthophoto",
    "heading_deg": "bearing",
    "fov_deg": "field_of_view hfov",
    "metres_per_pixel": "m_per_px mpp",
    "near_lat": "near_latitude",
    "near_lon": "near_longitude near_lng near_long",
    "search_radius_m": "radius",
    "sequence": "sequence_id",
}
ALIASES = {name: column for column, names in OTHER_NAMES.items() for name in names.split()}
# A bare position may be a prior or the truth, and to guess would leak one into the other.
UNCLEAR = dict.fromkeys(("lat", "latitude"), "near_lat")


def read_cases(path: Path | str) -> list[Case | BadRow]:
    """Every row of a manifest, or every photo in a folder, in order and with unique ids."""
    path = Path(path)
    cases = _folder_cases(path) if path.is_dir() else _manifest_cases(path)
    if not cases:
        raise InputError(f"{path}: lists no photos; give a manifest or a folder that has some")
    return cases


def _folder_cases(folder: Path) -> list[Case | BadRow]:
    """The folder's own photos or, if it has none, those of its subfolders."""
    for files in (folder.glob("*"), folder.rglob("*")):
        found = sorted(
            file.relative_to(folder) for file in files if file.suffix.lower() in PHOTO_SUFFIXES
        )
        if shown := [file for file in found if not any(part[0] == "." for part in file.parts)]:
            return [_file_case(folder, file) for file in shown]
    return []


def _file_case(folder: Path, file: Path) -> Case | BadRow:
    name = file.as_posix().encode(errors="replace").decode()
    if name != file.as_posix():
        return BadRow(id=name, error=f"{folder / name}: its name is not UTF-8; rename it")
    return Case(id=name, query=Query(photo=folder / file, aerial=None))


def _manifest_cases(path: Path) -> list[Case | BadRow]:
    cases: list[Case | BadRow] = []
    uses: Counter[str] = Counter()
    for row in read_table(path, COLUMNS, "photo", ALIASES, UNCLEAR):
        name = row.text("id") or PureWindowsPath(row.text("photo") or f"row-{row.line}").name
        while uses[name]:
            uses[name] += 1
            name = f"{name}#{uses[name]}"
        uses[name] = 1
        try:
            cases.append(_case(name, row, path.parent))
        except ValueError as error:
            cases.append(BadRow(id=name, error=f"{path}, row {row.line}: {one_line(error)}"))
    return cases


def one_line(error: ValueError) -> str:
    """The first fault in a row, without pydantic's layout."""
    if not isinstance(error, ValidationError):
        return str(error)
    first = error.errors()[0]
    value = "empty" if first["input"] is None else first["input"]
    return f"{first['loc'][0]} is {value}; {first['msg'].lower()}"


def resolve(cell: str, folder: Path) -> str:
    """A path as typed on any system, relative to `folder`. URLs and VRT text pass through."""
    if _is_not_a_path(cell):
        return cell
    typed = PureWindowsPath(cell.strip('"'))
    if typed.drive and os.name != "nt":  # the survey was moved here together with its manifest
        for start in range(1, len(typed.parts)):
            tail = Path(*typed.parts[start:])
            telling = len(tail.parts) > 1 or typed.parent.name == folder.absolute().name
            if telling and (folder / tail).exists():
                return str(folder / tail)
        return str(typed.as_posix())
    return str(folder / os.path.expanduser(typed.as_posix()))  # noqa: PTH111


def _is_not_a_path(source: str) -> bool:
    return "://" in source or source.startswith("<")


def _case(name: str, row: Row, folder: Path) -> Case:
    if row.fault or not row.text("photo"):
        raise ValueError(row.fault or "the photo cell is empty; name a file")
    query: dict[str, Any] = {}
    for column in Query.model_fields:
        cell = row.text(column) or ""
        if column == "photo" or (column in PATHS and cell.lower() not in EMPTY_CELLS):
            query[column] = resolve(cell, folder)
        elif column == "crs" and cell.lower() not in EMPTY_CELLS:
            query[column] = (
                resolve(cell, folder) if cell.lower().endswith((".prj", ".wkt")) else cell
            )
        elif column == "heading_deg" and cell.lower() == "unknown":
            query[column] = "unknown"
        else:
            query[column] = row.number(column)
    if (query["near_lat"] is None) != (query["near_lon"] is None):
        raise ValueError("only one of near_lat and near_lon is given; give both or neither")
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
    for column in PATHS:
        if cells[column] and not _is_not_a_path(str(cells[column])):
            cells[column] = Path(
                os.path.relpath(Path(cells[column]).resolve(), folder.resolve())
            ).as_posix()
    return {
        column: as_text(value) if isinstance(value, str) else value
        for column, value in cells.items()
        if value is not None
    }
