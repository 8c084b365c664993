"""A photo's position, from its own tags and from an XMP sidecar beside it."""

from pathlib import Path
from xml.etree.ElementTree import ParseError

from PIL.ExifTags import GPS

from ringmatch.geo.datum import WGS84
from ringmatch.geo.tags import Tags, letter, xmp_properties

SIDECAR_AGREES_M = 3.0
LatLon = tuple[float, float]


def stated_position(path: Path, tags: Tags) -> LatLon | None:
    """The photo's own tags beat its sidecar, unless they leave the hemisphere open."""
    own, beside = tags.position(), _sidecar_position(path, tags.warnings)
    if own is None:
        return beside
    references = (tags.gps.get(tag) for tag in (GPS.GPSLatitudeRef, GPS.GPSLongitudeRef))
    if GPS.GPSLatitude in tags.gps and not all(map(letter, references)):
        if signed := Tags(tags.exif, {}, tags.xmp, []).position() or beside:
            return signed
        tags.warnings.append(
            f"the GPS tag lacks a hemisphere, and is taken as {own[0]:.5f}, {own[1]:.5f}; "
            "if that is wrong, give --near"
        )
    elif beside and (apart_m := WGS84.inv(*own[::-1], *beside[::-1])[2]) > SIDECAR_AGREES_M:
        tags.warnings.append(f"its GPS tag is used; its XMP sidecar puts it {apart_m:,.0f} m away")
    return own


def _sidecar_position(path: Path, warnings: list[str]) -> LatLon | None:
    """darktable and digiKam add .xmp to the photo's name; Lightroom replaces its suffix."""
    stems = (path.name, path.stem)
    names = (path.with_name(stem + suffix) for stem in stems for suffix in (".xmp", ".XMP"))
    try:
        sidecar = next((name for name in names if name.is_file()), None)
        return (
            Tags({}, {}, xmp_properties(sidecar.read_bytes()), []).position() if sidecar else None
        )
    except OSError, ParseError:
        warnings.append("its XMP sidecar cannot be read and was ignored")
        return None
