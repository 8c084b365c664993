"""Writing a batch's confident positions and headings into the photos' tags, through ExifTool."""

import json
import os
import shutil
import subprocess
from collections import Counter
from collections.abc import Iterator
from pathlib import Path

from PIL.ExifTags import GPS

from ringmatch.data.exports import COLUMNS
from ringmatch.data.files import replacing, writing
from ringmatch.data.manifest import one_line, resolve
from ringmatch.data.records import BadRow, Latitude, Longitude, Record
from ringmatch.data.table import Row, read_table
from ringmatch.errors import InputError
from ringmatch.geo.lens import find_lens
from ringmatch.geo.pixels import open_photo, upright_size
from ringmatch.geo.tags import Tags
from ringmatch.progress import track

MARK = "ringmatch"  # in GPSProcessingMethod; tells our copies from other files
TIMEOUT_S = 300


class Placement(Record):
    """A confident row of a results file."""

    photo: Path
    lat: Latitude
    lon: Longitude
    heading_deg: float | None
    radius_m: float | None


class Tagged(Record):
    """`folder` is None when the originals were changed."""

    folder: Path | None
    written: int
    not_confident: int
    errors: list[str]


def geotag(results: Path, out: Path | None = None, in_place: bool = False) -> Tagged:
    """Tag copies in `out`, by default `geotagged` beside the results, or else the originals."""
    if in_place and out:
        raise InputError(f"{out}: --out writes copies and --in-place does not; give only one")
    rows = list(_placements(results))
    exiftool = shutil.which("exiftool")
    if not exiftool:
        raise InputError(
            "exiftool: not installed, and geotag writes tags with it; `apt install "
            "libimage-exiftool-perl`, `brew install exiftool`, or see exiftool.org"
        )
    errors = [row.error for row in rows if isinstance(row, BadRow)]
    placements = list(dict.fromkeys(row for row in rows if isinstance(row, Placement)))
    folder = None if in_place else out or results.parent / "geotagged"
    claims = Counter(placement.photo.resolve() for placement in placements)
    written = 0
    for placement, target in zip(
        track(placements, "Tagging"), _targets(placements, folder), strict=True
    ):
        try:
            if claims[placement.photo.resolve()] > 1:
                raise InputError(f"{placement.photo}: has several positions; keep one of its rows")
            _check_target(target, in_place)
            content = _tagged_bytes(exiftool, placement)
        except InputError as error:
            errors.append(str(error))
            continue
        with writing(target):
            target.parent.mkdir(parents=True, exist_ok=True)
        with replacing(target, binary=True) as file:
            file.write(content)
        written += 1
    return Tagged(folder=folder, written=written, not_confident=rows.count(None), errors=errors)


def _rows(results: Path) -> Iterator[Row]:
    if results.suffix.lower() == ".gpx":
        raise InputError(
            f"{results}: GPX does not name the photos; give the CSV or GeoJSON results"
        )
    if results.suffix.lower() not in (".geojson", ".json"):
        yield from read_table(results, COLUMNS, "status")
        return
    try:
        for index, feature in enumerate(json.loads(results.read_bytes())["features"], 1):
            cells = feature["properties"]
            if feature["geometry"]:  # the point, which may have been moved by hand, is what counts
                cells["lon"], cells["lat"] = feature["geometry"]["coordinates"][:2]
            yield Row(index, {name: str(cell) for name, cell in cells.items() if cell is not None})
    except OSError as error:
        raise InputError(f"{results}: {(error.strerror or '').lower()}; check the path") from None
    except (ValueError, LookupError, TypeError, AttributeError):
        raise InputError(f"{results}: not the GeoJSON that batch writes; give that file") from None


def _placements(results: Path) -> Iterator[Placement | BadRow | None]:
    """None for each row that is not confident."""
    for row in _rows(results):
        if (row.text("status") or "").lower() != "confident":
            yield None
            continue
        try:
            numbers = {name: row.number(name) for name in Placement.model_fields if name != "photo"}
            if row.fault or numbers["lat"] is None:
                raise ValueError(
                    row.fault or "no latitude; use a georeferenced aerial image or a map"
                )
            photo = resolve(row.text("photo") or row.text("id") or "", results.parent)
            yield Placement.model_validate({"photo": Path(photo).absolute(), **numbers})
        except ValueError as error:
            yield BadRow(id=str(row.line), error=f"{results}, row {row.line}: {one_line(error)}")


def _targets(placements: list[Placement], folder: Path | None) -> list[Path]:
    """Copies keep the layout below the photos' common folder, so equal names do not collide."""
    originals = [placement.photo.resolve() for placement in placements]
    if folder is None or not placements:
        return originals
    photos = [placement.photo.parent.resolve() / placement.photo.name for placement in placements]
    root = os.path.commonpath([photo.parent for photo in photos])
    targets = [folder / photo.relative_to(root) for photo in photos]
    if {target.resolve() for target in targets} & set(originals):
        raise InputError(f"{folder}: holds the originals; choose another --out, or give --in-place")
    return targets


def _check_target(target: Path, in_place: bool) -> None:
    if not target.exists():
        return
    if not os.access(target, os.W_OK):
        raise InputError(f"{target}: is read-only; make it writable")
    if not in_place:
        with open_photo(target) as image:
            if MARK not in str(Tags.of(image).gps.get(GPS.GPSProcessingMethod)):
                raise InputError(
                    f"{target}: exists and is not a tagged copy; move it, or change --out"
                )


def _new_tags(placement: Placement) -> dict[str, str | float]:
    with open_photo(placement.photo) as image:
        old, size = Tags.of(image), upright_size(image)
    both: dict[str, str | float] = {"GPSMapDatum": "WGS-84"}
    if placement.radius_m is not None:
        both["GPSHPositioningError"] = placement.radius_m
    tags: dict[str, str | float] = {
        "GPS:GPSLatitude": f"{abs(placement.lat):.9f}",
        "GPS:GPSLatitudeRef": "S" if placement.lat < 0 else "N",
        "GPS:GPSLongitude": f"{abs(placement.lon):.9f}",
        "GPS:GPSLongitudeRef": "W" if placement.lon < 0 else "E",
        "GPS:GPSProcessingMethod": MARK,
    }
    if placement.heading_deg is not None:
        both |= {
            "GPSImgDirection": round(placement.heading_deg, 2) % 360,
            "GPSImgDirectionRef": "T",
        }
        lens = find_lens(placement.photo, old, size, None)
        if lens.kind == "panorama" or old.pose_heading_deg() is not None:
            # GPano's heading is that of the full sphere's centre, which a crop moves off.
            tags["XMP-GPano:PoseHeadingDegrees"] = (
                round(placement.heading_deg - lens.yaw_deg, 2) % 360
            )
    tags |= {f"GPS:{name}": value for name, value in both.items()}
    # XMP's copies are updated where they exist, or programs would disagree about the photo.
    both |= {"GPSLatitude": f"{placement.lat:.9f}", "GPSLongitude": f"{placement.lon:.9f}"}
    return tags | {f"XMP-exif:{name}": value for name, value in both.items() if old.in_xmp(name)}


def _tagged_bytes(exiftool: str, placement: Placement) -> bytes:
    """The photo goes through pipes: ExifTool never sees a file name, and never writes a file."""
    assignments = [f"-{name}={value}" for name, value in _new_tags(placement).items()]
    with placement.photo.open("rb") as photo:
        try:
            done = subprocess.run(
                [exiftool, "-config", "", "-n", *assignments, "-"],
                stdin=photo,
                capture_output=True,
                timeout=TIMEOUT_S,
            )
        except subprocess.TimeoutExpired:
            raise InputError(
                f"{placement.photo}: ExifTool did not finish; check the file"
            ) from None
    if done.returncode or not done.stdout:
        complaints = done.stderr.decode(errors="replace").splitlines()
        cause = next(
            (line for line in complaints if line.startswith("Error")), "Error"
        ).removesuffix(" - -")
        raise InputError(
            f"{placement.photo}: ExifTool would not rewrite it ({cause}); repair its tags"
        )
    return done.stdout
