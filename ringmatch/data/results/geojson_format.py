"""Results as GeoJSON. Whatever a GIS or a person added to the file is written back."""

import json
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from ringmatch.data.results.sheet import COLUMNS, FORMAT_VERSION, ResultRow, Sheet
from ringmatch.data.table import Row, as_text
from ringmatch.errors import InputError

OPENING = {"type": "FeatureCollection", "generator": "ringmatch", "format_version": FORMAT_VERSION}
WGS84_NAMES = ("CRS84", ":4326")


def read(path: Path, text: str) -> Sheet:
    try:
        collection = json.loads(text.removeprefix("\ufeff"))
        features = collection.pop("features")
        if not features and collection.get("generator") != "ringmatch":
            raise LookupError
        crs = collection["crs"]["properties"]["name"] if collection.get("crs") else "CRS84"
        in_degrees = crs.endswith(WGS84_NAMES)
        rows = [_row(number, feature) for number, feature in enumerate(features, 1)]
    except json.JSONDecodeError as error:
        raise InputError(f"{path}, line {error.lineno}: not JSON ({error.msg}); mend it") from None
    except ValueError, LookupError, TypeError, AttributeError:
        raise InputError(
            f"{path}: holds something else than the points that batch writes; name another file"
        ) from None
    if not in_degrees:
        raise InputError(f"{path}: its points are in {crs}; save it in WGS 84 (EPSG:4326)")
    return Sheet(rows, collection)


def text(sheet: Sheet) -> Iterator[str]:
    members = OPENING | (sheet.layout or {}) | OPENING
    members.pop("bbox", None)  # the points may leave it
    yield json.dumps(members).removesuffix("}") + ', "features": [\n'
    for index, row in enumerate(sheet.rows):
        yield ",\n" * bool(index) + json.dumps(_feature(row))
    yield "\n]}\n"


def _row(number: int, feature: dict[str, Any]) -> ResultRow:
    properties = feature.pop("properties")
    if not properties.keys() & {"status", "id", "photo"}:
        raise LookupError
    ours = {name: cell for name, cell in properties.items() if name in COLUMNS}
    added = {name: cell for name, cell in properties.items() if name not in COLUMNS}
    ours["point_lon"], ours["point_lat"] = _coordinates(feature)[:2] or (None, None)
    # A Row takes off the guard against formulas, which JSON does not have.
    cells = {name: as_text(str(cell)) for name, cell in ours.items() if cell is not None}
    row = Row(number, dict.fromkeys(ours, "") | cells, ".")
    return ResultRow.read(row, ours, added=added, members=feature)


def _coordinates(feature: dict[str, Any]) -> list[float]:
    geometry = feature.get("geometry")
    return [float(value) for value in geometry["coordinates"]] if geometry else []


def _feature(row: ResultRow) -> dict[str, Any]:
    lon, lat = (row.cells.get(f"point_{name}", row.cells[name]) for name in ("lon", "lat"))
    point = {"type": "Point", "coordinates": [lon, lat, *_coordinates(row.members)[2:]]}
    ours = {name: row.edited.get(name, cell) for name, cell in row.written_cells().items()}
    return {
        "type": "Feature",
        **row.members,
        "geometry": None if lat is None else point,
        "properties": ours | row.added,
    }
