"""Results as CSV, GeoJSON and GPX text, produced a row at a time."""

import csv
import io
import json
import re
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any
from xml.sax.saxutils import escape

from ringmatch.data.rows import Result
from ringmatch.data.table import as_text

DECIMALS = {"lat": 8, "lon": 8, "x_px": 2, "y_px": 2, "heading_deg": 2, "radius_m": 2}
COLUMNS = ["id", *DECIMALS, "status", "seconds", "error", "photo", "moved_m", "notes"]
NOT_IN_XML = re.compile("[\0-\b\v\f\x0e-\x1f\ufffe\uffff]")
Cells = dict[str, Any]


def cells(result: Result, folder: Path) -> Cells:
    """A result under COLUMNS. A photo inside `folder` is named relative to it, so both can move."""
    row: Cells = dict.fromkeys(COLUMNS) | {
        "id": result.id,
        "status": result.status,
        "error": result.error,
    }
    if photo := result.photo:
        row["photo"] = (
            photo.relative_to(folder) if photo.is_relative_to(folder) else photo
        ).as_posix()
    if fix := result.fix:
        numbers: Cells = dict(fix) | {"moved_m": result.moved_m}
        for column, decimals in (DECIMALS | {"seconds": 2, "moved_m": 2}).items():
            row[column] = None if numbers[column] is None else round(numbers[column], decimals)
        row["heading_deg"] %= 360
        row["notes"] = " | ".join(fix.notes) or None
    return row


def csv_line(row: Cells) -> str:
    text = io.StringIO()
    csv.writer(text).writerow(
        as_text(cell) if isinstance(cell, str) else cell for cell in row.values()
    )
    return text.getvalue()


def _feature(row: Cells) -> str:
    point = (
        None if row["lat"] is None else {"type": "Point", "coordinates": [row["lon"], row["lat"]]}
    )
    return json.dumps({"type": "Feature", "geometry": point, "properties": row})


def _waypoint(row: Cells) -> str:
    """GPX has no place for a row without a latitude."""
    if row["lat"] is None:
        return ""
    return (
        f'<wpt lat="{row["lat"]:.8f}" lon="{row["lon"]:.8f}">'
        f"<name>{escape(NOT_IN_XML.sub(' ', row['id']))}</name>"
        f"<desc>heading {row['heading_deg']} degrees, within {row['radius_m']} m</desc>"
        f"<type>{row['status']}</type></wpt>\n"
    )


@dataclass(frozen=True)
class Format:
    """`opening` also tells an earlier result file from somebody's other file."""

    opening: str
    line: Callable[[Cells], str]
    separator: str = ""
    closing: str = ""

    def text(self, rows: Iterable[Cells]) -> Iterator[str]:
        yield self.opening
        for index, row in enumerate(rows):
            yield self.separator * bool(index) + self.line(row)
        yield self.closing


CSV = Format(",".join(COLUMNS) + "\r\n", csv_line)
GEOJSON = Format(
    '{"type": "FeatureCollection", "generator": "ringmatch", "format_version": 1, "features": [\n',
    _feature,
    separator=",\n",
    closing="\n]}\n",
)
GPX = Format(
    '<?xml version="1.0" encoding="UTF-8"?>\n'
    '<gpx version="1.1" creator="ringmatch" xmlns="http://www.topografix.com/GPX/1/1">\n',
    _waypoint,
    closing="</gpx>\n",
)
FORMATS = {".csv": CSV, ".geojson": GEOJSON, ".json": GEOJSON, ".gpx": GPX}
