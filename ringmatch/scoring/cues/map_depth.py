"""Scoring poses against a map by a depth model, with nothing trained on maps.

Three kinds of evidence add: the walls seen against the first wall of the map along each bearing,
the road seen against the map's roads, and where cameras tend to stand.
"""

import math
from collections.abc import Iterator
from functools import partial
from itertools import product
from pathlib import Path

import numpy as np
import torch
import torch.nn.functional as F
from scipy.ndimage import gaussian_filter
from scipy.special import ndtr
from torch import Tensor

from ringmatch.geo.frames import Grid
from ringmatch.geo.rays import first_hits
from ringmatch.geo.ring import BEARINGS, MAX_RANGE_M
from ringmatch.geo.street_map import StreetMap
from ringmatch.models.depth import DepthModel
from ringmatch.models.surfaces import SurfaceProbe
from ringmatch.scoring.bands import is_wide
from ringmatch.scoring.correlator import Correlator, turning
from ringmatch.scoring.cues import NamedCue, Poses
from ringmatch.scoring.depth.sighting import GROUND_RANGES_M, Sighting, sight
from ringmatch.scoring.scene import Scene
from ringmatch.scoring.volume import PoseVolume

REACH_M = MAX_RANGE_M  # a map's window should reach this far past the grid
RAYS_DEG = np.arange(0.0, BEARINGS, 2)
EDGES_M = np.geomspace(2, MAX_RANGE_M, 27)  # of the classes that a ray's range falls into
CLASS_RANGES_M = np.r_[1.7, np.sqrt(EDGES_M[1:] * EDGES_M[:-1]), 130]
OPEN, UNMAPPED = len(EDGES_M), len(EDGES_M) + 1
MAPPED_FOR_M = 50.0  # a ray is open only if the map still covers it this far out
TILE_CELLS = 64

SCALES = np.exp(0.14 * np.arange(-2, 3))  # all of a photo's ranges share an unknown factor
SCALE_SIGMA = 0.17
OUTLINE_SIGMA_M = 0.8
RANGE_SIGMA = 0.1  # as a share of the range
RANGE_SIGMA_PER_M = 0.006  # the same, growing with range
STRAY_WALLS, UNMAPPED_WALLS = 0.05, 0.1  # shares of the walls seen: anywhere, and in front
SEEN_THROUGH = 0.15  # how often the eye gets past a wall that the map has
IN_VIEW_NEAR, IN_VIEW_FAR, HIDING_M = 0.9, 0.1, 50.0  # trees hide the farther walls
OPEN_RAYS = 0.25  # the share of rays that hit nothing, in a street taken at random
NO_WALL_WEIGHT = 0.6
SIGHTINGS_PER_ROOT_DEG = 1.5  # bearings share errors: 14 independent ones in 80 degrees, 28 in 360
ROAD_THRESHOLD = 0.4  # under a half, since shadows on a road are often taken for something else
ROAD_NATS_PER_M = 5.0
LOOK_ALIKE_SHARE = 0.25  # of a perfect match: what walls elsewhere in a town often reach

STANDING = {"road": 1.0, "roadside": 0.15, "elsewhere": 0.03, "building": 0.003}
ROADSIDE_M = 3.0


class MapDepthCue(NamedCue):
    name, max_cell_m = "depth", 1.75
    wall_share = 0.5  # the best on held-out ordinary photos, in towns seen and unseen

    def __init__(
        self,
        depth_model: DepthModel,
        backbone_id: str | None,
        probe: Path | None = None,
        any_photo: bool = False,
    ) -> None:
        self._depth_model, self._probe = depth_model, SurfaceProbe(probe, backbone_id)
        self._any_photo = any_photo

    def applies(self, scene: Scene) -> bool:
        """By default to ordinary photos, which the photo head alone places less often."""
        return scene.map_file is not None and (self._any_photo or not is_wide(scene.photo))

    def score(self, scene: Scene, poses: Poses) -> Tensor:
        """NaN off the map, so that it neither draws the answer in nor pushes it out."""
        assert scene.street_map
        look = partial(sight, scene.photo, self._depth_model, self._probe, scene.camera_height_m)
        sighting = scene.remembered(self, look)
        sighting = sighting.mirrored() if poses.mirrored else sighting
        scores = map_volume(sighting, scene.street_map, poses.grid, poses.headings_deg).scores
        return scores.where(torch.from_numpy(scene.street_map.covers(poses.grid)), torch.nan)

    def look_alike(self, scene: Scene) -> float:
        """A pose scores 0 where it fits no better than a look-alike would."""
        return 0.0


def map_volume(
    sighting: Sighting, street_map: StreetMap, grid: Grid, headings_deg: Tensor
) -> PoseVolume:
    """In nats. A pose on a road scores 0 if it explains the photo no better than a look-alike."""
    weight_per_deg = SIGHTINGS_PER_ROOT_DEG / math.sqrt(max(1, sighting.seen.sum()))
    standing = _standing(street_map, grid)
    bearing_scores = weight_per_deg * _bearing_scores(sighting)
    table = _ray_table(bearing_scores, headings_deg)
    scale_priors = torch.tensor(-0.5 * (np.log(SCALES) / SCALE_SIGMA) ** 2).float().log_softmax(0)
    scores = torch.full((len(headings_deg), *grid.shape), -torch.inf)
    offsets = torch.arange(len(RAYS_DEG)) * (UNMAPPED + 1)
    for rows, columns, classes in _ray_classes(street_map, grid, standing > STANDING["building"]):
        sums = F.embedding_bag(torch.from_numpy(classes) + offsets, table, mode="sum")
        by_scale = sums.unflatten(1, (len(SCALES), -1)) + scale_priors[:, None]
        scores[:, rows, columns] = by_scale.logsumexp(1).T
    if street_map.of("road") and sighting.seen.any():
        scores += _road_scores(sighting, street_map, grid, headings_deg)
    # The map may be out of date, so a poor match is no worse than no match.
    scores = F.softplus(scores - LOOK_ALIKE_SHARE * bearing_scores.max((1, 2)).sum())
    return PoseVolume(scores + torch.from_numpy(standing).float().log(), headings_deg, grid)


def _beyond(range_m: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """How many sigmas each class of ray lies beyond a measured range, and that sigma."""
    range_m = range_m.clip(CLASS_RANGES_M[0], CLASS_RANGES_M[-1])
    variance = RANGE_SIGMA**2 + (RANGE_SIGMA_PER_M * range_m) ** 2
    sigma = np.sqrt(variance + (OUTLINE_SIGMA_M / range_m) ** 2)
    return np.log(CLASS_RANGES_M / range_m) / sigma, sigma


def _bearing_scores(sighting: Sighting) -> np.ndarray:
    """Bearings x classes of ray x scales: the log-likelihood ratio of what the photo shows."""
    scales = SCALES[:, None, None]
    sigmas, sigma = _beyond(scales * sighting.wall_m[:, None])
    log_span = math.log(EDGES_M[-1] / EDGES_M[0])
    matched = np.exp(-0.5 * sigmas**2) * log_span / (sigma * math.sqrt(2 * math.pi))
    matched *= 1 - STRAY_WALLS - UNMAPPED_WALLS
    in_view = IN_VIEW_FAR + (IN_VIEW_NEAR - IN_VIEW_FAR) * np.exp(-CLASS_RANGES_M / HIDING_M)
    wall = in_view * (matched + STRAY_WALLS + 2 * UNMAPPED_WALLS * ndtr(sigmas))
    sigmas, _ = _beyond((scales * sighting.clear_m[:, None]).clip(max=MAX_RANGE_M))
    no_wall = (1 - in_view) * (SEEN_THROUGH + (1 - SEEN_THROUGH) * ndtr(sigmas + 1))
    usual = np.r_[np.full(OPEN, (1 - OPEN_RAYS) / OPEN), OPEN_RAYS]
    wall, no_wall = (np.log(chance / (chance @ usual)[..., None]) for chance in (wall, no_wall))
    share = sighting.wall_share[:, None]
    scores = (share * wall + NO_WALL_WEIGHT * (1 - share) * no_wall) * sighting.seen[:, None]
    return np.pad(scores, ((0, 0), (0, 0), (0, 1))).transpose(1, 2, 0)


def _ray_table(bearing_scores: np.ndarray, headings_deg: Tensor) -> Tensor:
    """A row for each ray and class, a column for each scale and heading. A pose sums its rows."""
    scores = torch.from_numpy(bearing_scores).float()
    scores = scores + (scores.roll(1, 0) + scores.roll(-1, 0)) / 2  # a ray stands for two degrees
    azimuths_deg = torch.from_numpy(RAYS_DEG).float()[:, None] - headings_deg.float()
    before, after = (scores[(azimuths_deg.floor().long() + step) % BEARINGS] for step in (0, 1))
    turned = before.lerp(after, (azimuths_deg % 1)[..., None, None])
    return turned.permute(0, 2, 3, 1).flatten(2).flatten(0, 1).contiguous()


def _ray_classes(
    street_map: StreetMap, grid: Grid, outdoors: np.ndarray
) -> Iterator[tuple[np.ndarray, np.ndarray, np.ndarray]]:
    """Tile by tile: the rows and columns of the outdoor cells, and cells x rays of classes."""
    walls_m, reach = street_map.walls_m, math.ceil(MAPPED_FOR_M / grid.cell_m)
    covered = street_map.covers(grid.padded(reach))
    bearings = np.radians(RAYS_DEG)
    down, right = np.rint(reach * (1 + np.array([-np.cos(bearings), np.sin(bearings)]))).astype(int)
    for top, left in product(range(0, grid.rows, TILE_CELLS), range(0, grid.columns, TILE_CELLS)):
        rows, columns = np.nonzero(outdoors[top : top + TILE_CELLS, left : left + TILE_CELLS])
        if not len(rows):
            continue
        rows, columns = rows + top, columns + left
        places_m = np.stack(grid.to_local(columns + 0.5, rows + 0.5), 1)
        low_m, high_m = places_m.min(0) - REACH_M, places_m.max(0) + REACH_M
        near = ((walls_m.max(1) > low_m) & (walls_m.min(1) < high_m)).all(1)
        classes = EDGES_M.searchsorted(first_hits(walls_m[near], places_m, RAYS_DEG))
        if not covered.all():
            mapped = covered[rows[:, None] + down, columns[:, None] + right]
            classes[(classes == OPEN) & ~mapped] = UNMAPPED
        yield rows, columns, classes


def _road_scores(
    sighting: Sighting, street_map: StreetMap, grid: Grid, headings_deg: Tensor
) -> Tensor:
    """The road seen, less the ground seen not to be road, that falls on the map's roads."""
    contrast = np.nan_to_num(sighting.road - ROAD_THRESHOLD)
    reach = math.ceil(GROUND_RANGES_M[-1] / grid.cell_m)
    down_m, right_m = np.mgrid[-reach : reach + 1, -reach : reach + 1] * grid.cell_m
    range_m = np.hypot(right_m, down_m)
    row = np.abs(range_m[..., None] - GROUND_RANGES_M).argmin(2)
    bearing = np.rint(np.degrees(np.arctan2(right_m, -down_m))).astype(int) % BEARINGS
    within = (range_m >= GROUND_RANGES_M[0]) & (range_m <= GROUND_RANGES_M[-1])
    cell_deg = np.degrees(grid.cell_m / range_m.clip(min=1))
    template = within * contrast[row, bearing] * grid.cell_m * cell_deg / sighting.seen.sum()
    roads = street_map.rasterise(grid.padded(reach), ("road",))[0]
    field = gaussian_filter(roads.astype(np.float32), 1 / grid.cell_m)
    correlator = Correlator(torch.from_numpy(field)[None], reach, reach)
    scores = correlator.scores(turning(torch.from_numpy(template).float()[None]), headings_deg)
    return ROAD_NATS_PER_M * scores


def _standing(street_map: StreetMap, grid: Grid) -> np.ndarray:
    """How likely a camera is to stand in each cell, against the middle of a road."""
    if not street_map.of("road"):  # outlines alone
        building = street_map.rasterise(grid, ("building",))[0]
        return np.where(building, STANDING["building"], STANDING["road"])
    margin = math.ceil(3 * ROADSIDE_M / grid.cell_m)
    kinds = ("building", "road", "path", "paved")
    building, road, path, paved = street_map.rasterise(grid.padded(margin), kinds)
    middle, beside = (
        gaussian_filter(road.astype(np.float32), sigma_m / grid.cell_m)
        for sigma_m in (ROADSIDE_M / 2, ROADSIDE_M)
    )
    standing = np.where((beside > 0.1) | path | paved, STANDING["roadside"], STANDING["elsewhere"])
    standing = np.maximum(standing, STANDING["road"] * middle**3)
    standing[building & ~road & ~path] = STANDING["building"]  # passages lead through buildings
    return standing[margin:-margin, margin:-margin]
