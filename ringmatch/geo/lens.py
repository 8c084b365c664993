"""Telling from a photo's tags and shape which directions its pixels cover."""

import math
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

import numpy as np

from ringmatch.errors import InputError
from ringmatch.geo.frames import turn_deg
from ringmatch.geo.pixels import Picture
from ringmatch.geo.tags import Tags, number

FILM_DIAGONAL_MM = 43.27
SENSOR_SHAPES = (4 / 3, 3 / 2, 16 / 9)
CROP_TAGS = (
    "FullPanoWidthPixels",
    "FullPanoHeightPixels",
    "CroppedAreaImageWidthPixels",
    "CroppedAreaImageHeightPixels",
    "CroppedAreaLeftPixels",
    "CroppedAreaTopPixels",
)


@dataclass(frozen=True)
class Lens:
    """A panorama's part of the equirectangular sphere, or a pinhole's width."""

    kind: Literal["panorama", "perspective"]
    fov_deg: float | None
    top_deg: float = 90.0
    bottom_deg: float = -90.0
    yaw_deg: float = 0.0  # of the centre column, from the full sphere's


def find_lens(path: Path, tags: Tags, size: tuple[int, int], fov_deg: float | None) -> Lens:
    """A stated field of view beats GPano tags, which beat the image's shape."""
    if fov_deg is not None and not 0 < fov_deg <= 360:
        raise InputError(f"{path}: a field of view of {fov_deg:g}° is impossible; give 1 to 360")
    aspect = size[0] / size[1]
    tagged = _tagged_lens(path, tags, size)
    if tagged and (fov_deg is None or math.isclose(fov_deg, tagged.fov_deg or 0, abs_tol=1)):
        return tagged
    if fov_deg is not None:
        if tagged:
            tags.warnings.append(f"{fov_deg:g}° is used, although the tags say {tagged.fov_deg:g}°")
        return _centred(fov_deg, aspect) if fov_deg >= 180 else Lens("perspective", fov_deg)

    if tags.gpano("ProjectionType"):
        if abs(aspect - 2) < 0.02:
            return Lens("panorama", 360.0)
        if not _wraps_around(path):
            tags.warnings.append("it is not clear how much of the sphere this shows; give --fov")
            return Lens("panorama", None)
        tags.warnings.append("taken for 360° with the horizon in the middle; if not, give --fov")
        return _centred(360.0, aspect)
    focal_mm = tags.focal_35mm()
    # Some phones shoot 2:1 through an ordinary lens, and drones tag their spheres with one.
    if abs(aspect - 2) < 0.02 and (not focal_mm or focal_mm < 12 or _wraps_around(path)):
        tags.warnings.append("taken for a 360° panorama from its 2:1 shape; if not, give --fov")
        return Lens("panorama", 360.0)
    elongation = max(aspect, 1 / aspect)
    if not focal_mm or elongation > 2.5:  # a sweep carries the focal length of one of its frames
        tags.warnings.append("the tags give no field of view; give --fov (360 for a panorama)")
        return Lens("perspective", None)
    if all(abs(elongation - shape) > 0.02 for shape in SENSOR_SHAPES):
        tags.warnings.append("the photo seems cropped, so its field of view may be wrong")
    focal_px = focal_mm * math.hypot(*size) / FILM_DIAGONAL_MM
    return Lens("perspective", 2 * math.degrees(math.atan(size[0] / 2 / focal_px)))


def _centred(fov_deg: float, aspect: float) -> Lens:
    half_deg = min(90.0, fov_deg / aspect / 2)
    return Lens("panorama", fov_deg, half_deg, -half_deg)


def _tagged_lens(path: Path, tags: Tags, size: tuple[int, int]) -> Lens | None:
    projection = (tags.gpano("ProjectionType") or "equirectangular").lower()
    if projection != "equirectangular":
        raise InputError(f"{path}: a {projection!r} panorama; export it as equirectangular")
    full_width, full_height, width, height, left, top = (
        number(tags.gpano(name)) or 0 for name in CROP_TAGS
    )
    if min(full_width, width, height) <= 0:
        return None
    # A resize keeps the shape, give or take rounding; a later crop does not.
    if abs(size[0] * height / width - size[1]) > 1 + 0.005 * size[1]:
        tags.warnings.append(
            f"the GPano tags describe {width:.0f}x{height:.0f} pixels but the image has "
            f"{size[0]}x{size[1]}, so its crop tags were ignored"
        )
        return None
    if full_height <= 0:
        full_height = full_width / 2
    # Some stitchers give the strip's own height as the sphere's; pixels are square regardless.
    deg_per_px = 360 / full_width
    top_deg = (full_height / 2 - top) * deg_per_px
    fov_deg = 360.0 if width >= full_width - 2 else width * deg_per_px
    yaw_deg = turn_deg(180, (left + width / 2) * deg_per_px)
    if abs(yaw_deg) > 0.5 and tags.pose_heading_deg() is not None:
        tags.warnings.append(
            f"the tagged heading is the sphere's; this crop's centre is {yaw_deg:+.1f}° from it"
        )
    return Lens("panorama", fov_deg, top_deg, top_deg - height * deg_per_px, yaw_deg)


def _wraps_around(path: Path) -> bool:
    """Whether the left edge continues the right edge about as well as nearby columns do."""
    rgb = Picture(path, 256, 128).array.astype(float)
    return bool(
        np.abs(rgb[:, 0] - rgb[:, -1]).mean() <= 1.5 * np.abs(rgb[:, 3:] - rgb[:, :-3]).mean()
    )
