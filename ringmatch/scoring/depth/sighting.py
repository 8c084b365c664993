"""What a photo shows of the things on a map: walls, the space before them, and the road."""

from dataclasses import dataclass

import numpy as np

from ringmatch.geo.photo import Photo
from ringmatch.geo.ring import BEARINGS
from ringmatch.models.depth import DepthModel
from ringmatch.models.surfaces import SurfaceProbe
from ringmatch.scoring.depth.ring import ground_ranges_m
from ringmatch.scoring.depth.views import View, level_views

FULL_WALL_DEG = 2.5  # this much building in a column, about one patch, makes it a wall
WALL_QUANTILE = 0.6  # beyond the median, since the label spreads onto poles and trees in front
EAVES_M = 5.0  # a ray can pass over a house higher up, so it says nothing of what stands below
CLEAR_QUANTILE = 0.8
GROUND_RANGES_M = np.arange(7.0, 31.0)  # nearer, it shows the road's width, which maps seldom know
HIDDEN_SHARE = 0.7  # of the ground's range: anything nearer stands in front of it
FAR_M = 1000.0


@dataclass(frozen=True)
class Sighting:
    """Each array has a column for every degree clockwise from the photo's centre."""

    seen: np.ndarray
    wall_share: np.ndarray  # 0 to 1: how surely a building is in view
    wall_m: np.ndarray  # its range, looking past cars and between trees
    clear_m: np.ndarray  # how far the eye gets below the eaves
    road: np.ndarray  # a row for each of GROUND_RANGES_M: 1 road, 0 not road, NaN hidden

    def mirrored(self) -> Sighting:
        opposite = -np.arange(BEARINGS)
        return Sighting(*(values[..., opposite] for values in vars(self).values()))


def sight(
    photo: Photo, depth_model: DepthModel, probe: SurfaceProbe, camera_height_m: float
) -> Sighting:
    views = level_views(photo)
    depths_m = [depth_model.depth_m(view.rgb) for view in views]
    ranges_m = ground_ranges_m(views, depths_m, camera_height_m)
    surfaces = [probe.shares(view.rgb) for view in views]
    return sighting_of(views, ranges_m, surfaces, camera_height_m)


def sighting_of(
    views: list[View],
    ranges_m: list[np.ndarray],
    surfaces: list[dict[str, np.ndarray]],
    camera_height_m: float,
) -> Sighting:
    seen = np.zeros(BEARINGS, bool)
    walls = np.zeros((3, BEARINGS))
    road = np.full((len(GROUND_RANGES_M), BEARINGS), np.nan)
    for view, range_m, shares in zip(views, ranges_m, surfaces, strict=True):
        first, last = view.azimuths_deg[[0, -1]].round().astype(int)
        bearings = np.arange(first, last + 1)
        columns = np.abs(view.azimuths_deg - bearings[:, None]).argmin(1)
        visible = view.seen[: len(view.seen) // 2, columns].any(0)
        bearings, columns = bearings[visible] % BEARINGS, columns[visible]
        range_m = range_m.clip(max=FAR_M)
        seen[bearings] = True
        walls[:, bearings] = _walls(view, columns, range_m, shares["building"], camera_height_m)
        road[:, bearings] = _road(view, columns, range_m, shares, camera_height_m)
    wall_share, wall_m, clear_m = walls
    return Sighting(seen, wall_share, wall_m, clear_m, road)


def _walls(
    view: View, columns: np.ndarray, range_m: np.ndarray, building: np.ndarray, eye_m: float
) -> list[np.ndarray]:
    above = np.s_[: len(range_m) // 2, columns]
    stretch = np.hypot(1, view.right[columns])
    rise = view.up[above[0]] / stretch
    range_m, seen = range_m[above], view.seen[above]
    wall = (2 * building[above] - 1).clip(min=0) * seen
    wall_deg = np.degrees(wall.sum(0) / (view.focal_px * stretch))
    low = (eye_m + rise * range_m < EAVES_M) & seen
    low[-1] = True
    return [
        (wall_deg / FULL_WALL_DEG).clip(max=1),
        np.quantile(range_m, WALL_QUANTILE, 0, weights=wall + 1e-9, method="inverted_cdf"),
        np.quantile(range_m, CLEAR_QUANTILE, 0, weights=low, method="inverted_cdf"),
    ]


def _road(
    view: View,
    columns: np.ndarray,
    range_m: np.ndarray,
    shares: dict[str, np.ndarray],
    eye_m: float,
) -> np.ndarray:
    """Read where flat ground would appear, which is more exact than predicted depth."""
    depth_m = GROUND_RANGES_M[:, None] / np.hypot(1, view.right[columns])
    rows = (len(range_m) / 2 + view.focal_px * eye_m / depth_m).astype(int)
    at = rows.clip(max=len(range_m) - 1), columns
    visible = (rows == at[0]) & view.seen[at] & (shares["object"][at] < 0.5)
    visible &= range_m[at] > HIDDEN_SHARE * GROUND_RANGES_M[:, None]
    return np.where(visible, shares["road"][at] / (1 - shares["object"][at]).clip(min=0.5), np.nan)
