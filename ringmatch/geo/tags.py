"""What a photo's EXIF and XMP tags say of its position, heading and lens."""

import json
import math
import re
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, Self
from xml.etree import ElementTree

from PIL import Image
from PIL.ExifTags import GPS, IFD, Base

from ringmatch.geo.frames import turn_deg

GPANO = "http://ns.google.com/photos/1.0/panorama/"
XMP_EXIF = "http://ns.adobe.com/exif/1.0/"
XMP_EXIF_EX = "http://cipa.jp/exif/1.0/"
XMP_DJI = "http://www.dji.com/drone-dji/1.0/"
DJI_LATITUDES = ("GpsLatitude", "Latitude")
DJI_LONGITUDES = ("GpsLongitude", "GpsLongtitude", "Longitude")  # some models misspell it
HEADINGS_AGREE_DEG = 2.0


def number(value: Any) -> float | None:
    """A tag as a finite number. Cameras write 0/0 for unknown, and XMP spells rationals as a/b."""
    try:
        top, _, bottom = value.partition("/") if isinstance(value, str) else (value, "", "")
        result = float(top) / float(bottom or 1)
    except TypeError, ValueError, ZeroDivisionError:
        return None
    return result if math.isfinite(result) else None


def letter(value: Any) -> str:
    """A one-letter reference tag such as N or M; empty if absent or NUL."""
    text = value.decode("latin-1") if isinstance(value, bytes) else str(value or "")
    return text.strip("\0 ").upper()[:1]


def degrees(value: Any, reference: Any) -> float | None:
    """EXIF's (degrees, minutes, seconds) or XMP's "0,4.216S" as signed degrees."""
    if isinstance(value, str):
        if hemisphere := re.search("[NSEW]$", value.upper()):
            value, reference = value[:-1], hemisphere[0]
        value = tuple(value.split(","))
    parts = [number(part) for part in (value if isinstance(value, tuple) else (value,))]
    if not parts or parts[0] is None:
        return None
    size = sum(abs(part or 0) / 60**place for place, part in enumerate(parts))
    return -size if letter(reference) in ("S", "W") or math.copysign(1, parts[0]) < 0 else size


def xmp_properties(packet: bytes) -> dict[str, str]:
    """Simple properties by "{namespace}Name", whether written as attributes or as elements."""
    found: dict[str, str] = {}
    for element in ElementTree.fromstring(packet[: packet.rfind(b">") + 1].strip()).iter():
        found |= element.attrib
        if text := (element.text or "").strip():
            found[element.tag] = text
    return found


def mapillary_fields(description: Any) -> dict[str, Any]:
    """The JSON that Mapillary's apps keep in ImageDescription; empty for any other text."""
    try:
        fields = json.loads(description.rstrip("\0"))
    except AttributeError, TypeError, ValueError:
        return {}
    return fields if isinstance(fields, dict) and "MAPLatitude" in fields else {}


@dataclass(frozen=True)
class Tags:
    """A photo's tags. Whatever had to be assumed while reading them is added to `warnings`."""

    exif: dict[int, Any]
    gps: dict[int, Any]
    xmp: dict[str, str]
    warnings: list[str]

    @classmethod
    def of(cls, image: Image.Image) -> Self:
        warnings, exif, gps, xmp = [], {}, {}, {}
        try:
            tags = image.getexif()
            exif, gps = {**tags, **tags.get_ifd(IFD.Exif)}, tags.get_ifd(IFD.GPSInfo)
        except SyntaxError, ValueError, TypeError, LookupError:
            warnings.append("the EXIF tags are damaged and were ignored")
        try:
            xmp = xmp_properties(image.info["xmp"]) if image.info.get("xmp") else {}
        except ElementTree.ParseError:
            warnings.append("the XMP tags are damaged and were ignored")
        return cls(exif, gps, xmp, warnings)

    def gpano(self, name: str) -> str | None:
        return self.xmp.get(f"{{{GPANO}}}{name}")

    def in_xmp(self, name: str) -> str | None:
        return self.xmp.get(f"{{{XMP_EXIF}}}{name}") or self.xmp.get(f"{{{XMP_EXIF_EX}}}{name}")

    def _gps_tag(self, tag: GPS) -> Any:
        return self.gps[tag] if tag in self.gps else self.in_xmp(tag.name)

    def position(self) -> tuple[float, float] | None:
        """Latitude and longitude. Cameras write 0, 0 when they have no fix."""
        for lat, lon in self._stated_positions():
            if lat is None or lon is None:
                continue
            if (lat or lon) and abs(lat) <= 90 and abs(lon) <= 180:
                return lat, lon
            self.warnings.append(f"the GPS tag ({lat:g}, {lon:g}) is no position and was ignored")
        return None

    def _stated_positions(self) -> Iterator[tuple[float | None, float | None]]:
        """The standard tags first, and then the vendors' own."""
        for read in (self.gps.get, lambda tag: self.in_xmp(tag.name)):
            yield (
                degrees(read(GPS.GPSLatitude), read(GPS.GPSLatitudeRef)),
                degrees(read(GPS.GPSLongitude), read(GPS.GPSLongitudeRef)),
            )
        yield self._in_dji(DJI_LATITUDES), self._in_dji(DJI_LONGITUDES)
        mapillary = mapillary_fields(self.exif.get(Base.ImageDescription))
        yield number(mapillary.get("MAPLatitude")), number(mapillary.get("MAPLongitude"))

    def _in_dji(self, names: tuple[str, ...]) -> float | None:
        values = (self.xmp.get(f"{{{XMP_DJI}}}{name}") for name in names)
        return number(next(filter(None, values), None))

    def gps_error_m(self) -> float | None:
        error_m = number(self._gps_tag(GPS.GPSHPositioningError))
        return error_m if error_m and error_m > 0 else None

    def focal_35mm(self) -> float | None:
        """The lens's 35 mm equivalent, stated or found from the sensor's pixel pitch."""
        if (stated := number(self.exif.get(Base.FocalLengthIn35mmFilm))) and stated > 0:
            return stated
        needed = (
            Base.FocalLength,
            Base.FocalPlaneXResolution,
            Base.ExifImageWidth,
            Base.ExifImageHeight,
        )
        focal_mm, density, width_px, height_px = (number(self.exif.get(tag)) for tag in needed)
        unit_mm = {2: 25.4, 3: 10.0, 4: 1.0}.get(self.exif.get(Base.FocalPlaneResolutionUnit, 2))
        if not (focal_mm and density and width_px and height_px and unit_mm):
            return None
        sensor_mm = math.hypot(width_px, height_px) / density * unit_mm
        return focal_mm * 43.27 / sensor_mm if 3 < sensor_mm < 70 and focal_mm > 0 else None

    def pose_heading_deg(self) -> float | None:
        return number(self.gpano("PoseHeadingDegrees"))

    def heading_deg(self, position: tuple[float, float] | None, yaw_deg: float) -> float | None:
        """The centre column's true bearing. `yaw_deg` is that column's place on a full sphere."""
        pose_deg, direction_deg = self.pose_heading_deg(), self._direction_deg(position)
        if pose_deg is None:
            track_deg = number(self._gps_tag(GPS.GPSTrack))
            if direction_deg is None and track_deg is not None:
                self.warnings.append(
                    f"no heading; the direction of travel, {track_deg:.1f}°, is not used as one"
                )
            return None if direction_deg is None else direction_deg % 360
        if direction_deg is not None:
            # Cameras copy one compass reading to both tags, and only EXIF can call it magnetic.
            if abs(turn_deg(pose_deg, number(self._gps_tag(GPS.GPSImgDirection)))) < 0.1:
                pose_deg = direction_deg
            elif abs(turn_deg(pose_deg + yaw_deg, direction_deg)) > HEADINGS_AGREE_DEG:
                self.warnings.append(
                    f"the pose heading, {pose_deg:.1f}°, is used although the GPS direction "
                    f"is {direction_deg:.1f}°"
                )
        return (pose_deg + yaw_deg) % 360

    def _direction_deg(self, position: tuple[float, float] | None) -> float | None:
        direction_deg = number(self._gps_tag(GPS.GPSImgDirection))
        if direction_deg is None or abs(direction_deg) > 360:
            return None
        reference = letter(self._gps_tag(GPS.GPSImgDirectionRef))
        if reference == "M":
            return direction_deg + self._declination_deg(position)
        if reference != "T":
            self.warnings.append("the heading is marked neither true nor magnetic; taken as true")
        return direction_deg

    def _declination_deg(self, position: tuple[float, float] | None) -> float:
        if position is None:
            self.warnings.append("the heading is magnetic, and uncorrected for want of a position")
            return 0.0
        from pygeomag import GeoMag

        taken = (self.exif.get(Base.DateTimeOriginal), self.gps.get(GPS.GPSDateStamp))
        dated = re.search(r"\b((?:19|20)\d\d)[:-](\d\d)", str(taken))
        year = int(dated[1]) + (int(dated[2]) - 0.5) / 12 if dated else 2025.0
        model = GeoMag(base_year=min(max(int(year), 2010), 2029))  # the years that have a model
        declination_deg = model.calculate(*position, 0, year, allow_date_outside_lifespan=True).d
        self.warnings.append(f"the magnetic heading was corrected by {declination_deg:+.1f}°")
        return declination_deg
