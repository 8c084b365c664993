"""A query with its files opened: the photo, the region, and what is known of the camera."""

from collections.abc import Callable, Hashable, Iterator
from dataclasses import dataclass, field, replace
from functools import lru_cache, partial
from pathlib import Path
from typing import Any

import numpy as np

from ringmatch.data.records import Query, Truth
from ringmatch.errors import InputError
from ringmatch.geo.aerial import Aerial, open_aerial
from ringmatch.geo.file_version import version_of
from ringmatch.geo.frames import Box, Grid, LocalFrame
from ringmatch.geo.geotag_record import before_geotag
from ringmatch.geo.map_file import MapFile, open_map
from ringmatch.geo.photo import Photo, read_photo
from ringmatch.geo.ring import MAX_RANGE_M
from ringmatch.geo.street_map import StreetMap
from ringmatch.models.backbone import Backbone
from ringmatch.scoring.level import levelled
from ringmatch.scoring.photo_features import PhotoFeatures
from ringmatch.scoring.prior import MARGIN_M, Prior

DEFAULT_RADIUS_M = 100.0
DEFAULT_GPS_ERROR_M = 10.0  # of a tag that states none: a phone or action camera among buildings
RADII_PER_GPS_ERROR = 3.0
GPS_RADIUS_LIMITS_M = (50.0, 1000.0)
MAX_REGION_M = 2500.0
MIN_REGION_M = 4.0
WIDE_PICTURE_M = 500.0
EDGE_M = 5.0
MAX_CAMERA_HEIGHT_M = 20.0
# Heights, and how common each is taken to be: car roofs, helmets, hands and windscreens.
# A phone's sweep is hand-held, as perspective photos mostly are.
HEIGHT_PRIORS = {
    "panorama": {2.5: 0.8, 2.0: 0.12, 1.6: 0.08},
    "perspective": {1.6: 0.6, 2.5: 0.25, 2.0: 0.15},
}
LatLon = tuple[float, float]


@dataclass(frozen=True, eq=False)
class Scene:
    """Positions in it are metres east and north of its frame's origin."""

    photo: Photo
    aerial: Aerial | None
    map_file: MapFile | None
    frame: LocalFrame | None
    extent: Box  # of the image or map
    prior: Prior
    height_prior: dict[float, float]
    notes: tuple[str, ...]
    place: str | None = None  # weights that were fitted on it are not used for it
    encodings: dict[Backbone, PhotoFeatures] = field(default_factory=dict)
    failures: dict[str, str] = field(default_factory=dict)  # of the user's parts, by name
    _memory: dict[Hashable, Any] = field(default_factory=dict)

    def remembered[Kept](self, key: Hashable, make: Callable[[], Kept]) -> Kept:
        """For work that is done once a search, such as reading the photo."""
        if key not in self._memory:
            self._memory[key] = make()
        return self._memory[key]

    def features(self, backbone: Backbone) -> PhotoFeatures:
        return self.encodings.setdefault(backbone, PhotoFeatures(self.photo, backbone))

    @property
    def street_map(self) -> StreetMap | None:
        """All of the map that the camera might see."""
        if not (self.map_file and self.frame):
            return None
        read = partial(self.map_file.part, self.frame, self.prior.wider_box.padded(MAX_RANGE_M))
        return self.remembered(StreetMap, read)

    def map_about(self, box: Box) -> StreetMap:
        assert self.map_file and self.frame
        return self.map_file.part(self.frame, box)

    @property
    def box(self) -> Box:
        """Where the camera is looked for."""
        return self.prior.box

    @property
    def camera_height_m(self) -> float:
        """As given, or else the most common for this kind of photo."""
        return next(iter(self.height_prior))

    def picture(self, grid: Grid) -> np.ndarray:
        """The region from above, as RGB."""
        if self.aerial and grid.box.side_m > WIDE_PICTURE_M:
            return _wide_picture(self.aerial, grid).copy()
        if self.aerial:
            return self.aerial.read(grid)[0]
        return self.map_about(grid.box).picture(grid)

    def near_the_edge(self, east_m: float, north_m: float) -> bool:
        """Whether the image or map ends so close by that the camera may stand beyond it."""
        grid = Grid.fitting(Box.about(east_m, north_m, EDGE_M), 8)
        if self.aerial:
            return self.aerial.read(grid)[1].mean() < 0.9
        return not self.map_about(grid.box).covers(grid).all()

    def coordinates(self, east_m: float, north_m: float) -> dict[str, float | None]:
        """A point as the caller knows it: `lat`, `lon`, `x_px` and `y_px`."""
        lat, lon = self.frame.to_lat_lon(east_m, north_m) if self.frame else (None, None)
        x_px, y_px = self.aerial.to_pixels(east_m, north_m) if self.aerial else (None, None)
        return {"lat": lat, "lon": lon, "x_px": x_px, "y_px": y_px}

    def to_local(self, point: Truth) -> tuple[float, float] | None:
        """East and north of a point, if it is given in coordinates that this region has."""
        if self.aerial and point.x_px is not None and point.y_px is not None:
            return self.aerial.to_local(point.x_px, point.y_px)
        if self.frame and point.lat is not None and point.lon is not None:
            return self.frame.to_local(point.lat, point.lon)
        return None


@lru_cache(maxsize=2)  # it can take seconds to read, and every photo in it shows the same
def _wide_picture(aerial: Aerial, grid: Grid) -> np.ndarray:
    return aerial.read(grid)[0]


def no_imagery(name: str) -> InputError:
    return InputError(
        f"{name}: has nothing but no-data where the photo is looked for; check --near and "
        "--radius, or give another file"
    )


def query_photo(query: Query) -> Photo:
    """The photo, tilted as the query says or else as its tags or its vertical edges do."""
    photo = before_geotag(read_photo(query.photo, query.fov_deg))
    if query.pitch_deg is None and query.roll_deg is None:
        return levelled(photo)
    return replace(photo, pitch_deg=query.pitch_deg or 0.0, roll_deg=query.roll_deg or 0.0)


def height_prior(query: Query, photo: Photo) -> dict[float, float]:
    """Camera heights and their probabilities, the likeliest first."""
    if query.camera_height_m is None:
        return HEIGHT_PRIORS["perspective" if photo.lens.cylindrical else photo.kind]
    if not 1 / 5 <= query.camera_height_m <= MAX_CAMERA_HEIGHT_M:
        raise InputError(
            f"{query.photo}: a street camera is not {query.camera_height_m:g} m above the ground; "
            "give --camera-height in metres"
        )
    return {query.camera_height_m: 1.0}


def open_scene(query: Query, frame: LocalFrame | None = None) -> Scene:
    """Runs no network. `frame` is used when only a map is given, so that scenes can share one."""
    if not (query.aerial or query.map):
        raise InputError(f"{query.photo}: there is nowhere to look for it; give --aerial or --map")
    photo = query_photo(query)
    near = _prior_position(query, photo)
    aerial = _open_aerial(query, near) if query.aerial else None
    map_file = open_map(query.map) if query.map else None
    name = aerial.name if aerial else str(query.map)
    notes = [*photo.warnings, *(aerial.warnings if aerial else ())]
    if aerial:
        frame, extent = aerial.frame, aerial.box
    elif map_file:
        frame = frame or LocalFrame(*near or (map_file.lat, map_file.lon))
        extent = map_file.extent(frame)
    if frame is None and (map_file or query.near_lat is not None):
        raise InputError(
            f"{name}: has no georeference, which --near and --map need; give --crs, or drop them"
        )
    near_m = frame.to_local(*near) if frame and near else None
    prior = _prior(query, photo, name, extent, near_m)
    if map_file and frame:
        map_file.require_buildings(frame, prior.wider_box.padded(MAX_RANGE_M))
    return Scene(
        photo=photo,
        aerial=aerial,
        map_file=map_file,
        frame=frame,
        extent=extent,
        prior=prior,
        height_prior=height_prior(query, photo),
        notes=(*notes, *_unused_options(query, prior)),
    )


def _prior(
    query: Query, photo: Photo, name: str, extent: Box, near_m: tuple[float, float] | None
) -> Prior:
    from_tag = query.near_lat is None
    error_m = query.gps_error_m or (photo.gps_error_m if from_tag else None)
    box = _search_box(name, extent, near_m, query.search_radius_m or _default_radius_m(error_m))
    if from_tag and not error_m:
        error_m = DEFAULT_GPS_ERROR_M
    heading_deg = None if isinstance(query.heading_deg, str) else query.heading_deg
    return Prior(
        box=box,
        wider_box=box.padded(MARGIN_M).overlap(extent) or box,
        near_m=near_m,
        gps_error_m=error_m if near_m else None,
        heading_deg=None if heading_deg is None else heading_deg % 360,
        heading_tolerance_deg=None if heading_deg is None else query.heading_tolerance_deg,
        tagged_heading_deg=photo.heading_deg if query.heading_deg is None else None,
    )


def _unused_options(query: Query, prior: Prior) -> Iterator[str]:
    if prior.near_m is None and query.search_radius_m:
        yield "the radius has no position to lie about, so the whole region was searched"
    if prior.near_m is None and query.gps_error_m:
        yield "the GPS error has no position to lie about, so it was not used"
    if prior.heading_deg is None and query.heading_tolerance_deg:
        yield "the heading tolerance has no heading to lie about, so all were searched"


def _prior_position(query: Query, photo: Photo) -> LatLon | None:
    if (query.near_lat is None) != (query.near_lon is None):
        raise InputError(
            f"{query.photo}: only half a position is given; give near_lat and near_lon"
        )
    lat, lon = (
        (photo.lat, photo.lon) if query.near_lat is None else (query.near_lat, query.near_lon)
    )
    return None if lat is None or lon is None else (lat, lon)


def _default_radius_m(gps_error_m: float | None) -> float:
    if not gps_error_m:
        return DEFAULT_RADIUS_M
    return float(np.clip(RADII_PER_GPS_ERROR * gps_error_m, *GPS_RADIUS_LIMITS_M))


def _search_box(
    name: str, extent: Box, prior_m: tuple[float, float] | None, radius_m: float
) -> Box:
    box: Box | None = extent
    if prior_m:
        box = Box.about(*prior_m, radius_m).overlap(extent)
    if box is None:
        distance_m = np.hypot(*np.subtract(prior_m or 0, extent.centre_m))
        raise InputError(
            f"{name}: the prior position is outside it, {distance_m:,.0f} m from its centre; check "
            "--near (latitude first) or the photo's GPS tag, or raise --radius"
        )
    if box.side_m > MAX_REGION_M:
        raise InputError(
            f"{name}: the region to search is {box.side_m:,.0f} m wide, over the limit of "
            f"{MAX_REGION_M:,.0f} m; narrow it with --near and --radius"
        )
    if min(box.width_m, box.height_m) < MIN_REGION_M:
        raise InputError(
            f"{name}: the region to search is under {MIN_REGION_M:g} m wide; "
            "check --metres-per-pixel, --near and --radius"
        )
    return box


def _open_aerial(query: Query, near: LatLon | None) -> Aerial:
    """Photos in one area get the same object, and with it the features kept for it."""
    assert query.aerial
    version = version_of(Path(query.aerial))
    opened = _opened(query.aerial, version, query.metres_per_pixel, query.crs)
    area = near and (round(near[0], 1), round(near[1], 1))
    if area not in opened:
        aerial = open_aerial(query.aerial, query.metres_per_pixel, query.crs, near)
        opened[area] = next((old for old in opened.values() if old.frame == aerial.frame), aerial)
    return opened[area]


@lru_cache(maxsize=2)
def _opened(*_identity: object) -> dict[LatLon | None, Aerial]:
    return {}
