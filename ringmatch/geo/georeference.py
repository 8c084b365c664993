"""Where a raster's pixels lie on the Earth."""

import math
from dataclasses import dataclass
from functools import cached_property, lru_cache
from pathlib import Path

import numpy as np
from affine import Affine
from pyproj import CRS, Transformer
from pyproj.exceptions import ProjError
from rasterio.io import DatasetReader
from rasterio.transform import from_gcps

from ringmatch.errors import InputError
from ringmatch.geo.frames import LocalFrame, Number, turn_deg

MAX_CONTROL_ERROR_PX = 2.0


def applied(transform: Affine, x: Number, y: Number) -> tuple[Number, Number]:
    a, b, c, d, e, f = transform[:6]
    return a * x + b * y + c, d * x + e * y + f


@lru_cache(maxsize=16)
def _from_wgs84(crs: CRS) -> Transformer:
    return Transformer.from_crs("EPSG:4326", crs, always_xy=True)


@dataclass(frozen=True)
class Georeference:
    """`transform` takes pixels to the coordinates of `crs`, easting or longitude first."""

    transform: Affine
    crs: CRS
    width_px: int = 0

    @cached_property
    def _transformer(self) -> Transformer:
        return _from_wgs84(self.crs)

    def to_lat_lon(self, x_px: Number, y_px: Number) -> tuple[Number, Number]:
        x, y = applied(self.transform, x_px, y_px)
        lon, lat = self._transformer.transform(x, y, direction="INVERSE")
        return lat, lon

    def to_pixels(self, lat: Number, lon: Number) -> tuple[Number, Number]:
        x, y = self._transformer.transform(lon, lat)
        if self.crs.is_geographic:  # a file may run past 180°, or count from 0 to 360
            middle_lon = self.transform.c + self.transform.a * self.width_px / 2
            x = middle_lon + turn_deg(middle_lon, x)
        return applied(~self.transform, x, y)

    def pixel_size_m(self, x_px: float, y_px: float) -> tuple[float, float]:
        """A pixel's width and height on the ground, which a projection's units are not."""
        lat, lon = self.to_lat_lon(x_px + np.array([0, 1, 0]), y_px + np.array([0, 0, 1]))
        east_m, north_m = LocalFrame(lat[0], lon[0]).to_local(lat, lon)
        return math.hypot(east_m[1], north_m[1]), math.hypot(east_m[2], north_m[2])


@lru_cache(maxsize=16)
def _crs_of(text: str) -> CRS:
    """Cached, so that tiles in one system share one object."""
    return CRS.from_user_input(text)


def parse_crs(text: str, name: str) -> CRS:
    """An EPSG code, PROJ or WKT text, or the path of a file that holds one."""
    try:
        is_file = len(text) < 250 and Path(text).is_file()
        return _crs_of(Path(text).read_text("utf-8-sig", "replace") if is_file else text)
    except ProjError:
        raise InputError(
            f"{name}: {text[:60]!r} is no coordinate system; give an EPSG code or a WKT file"
        ) from None


def stated_placement(
    dataset: DatasetReader, name: str, crs: str | None
) -> tuple[Affine | None, CRS | None]:
    """A file's transform and coordinate system; it may lack either. `crs` beats its own."""
    transform, own = dataset.transform, dataset.crs
    if transform.is_identity and dataset.gcps[0]:
        points, own = dataset.gcps
        transform = from_gcps(points)
        if transform.is_degenerate or any(
            math.dist(~transform @ (point.x, point.y), (point.col, point.row))
            > MAX_CONTROL_ERROR_PX
            for point in points
        ):
            raise InputError(f"{name}: placed only by control points; rectify it with gdalwarp")
    if transform.is_identity or transform.is_degenerate:
        return None, None
    if crs or own:
        return transform, parse_crs(crs, name) if crs else _crs_of(own.to_wkt())
    for suffix in (".prj", ".PRJ") if Path(dataset.name).is_absolute() else ():
        if (sidecar := Path(dataset.name).with_suffix(suffix)).is_file():
            return transform, parse_crs(str(sidecar), name)
    return transform, None
