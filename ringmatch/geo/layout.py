"""A town's layout as soft layers, and the rings that a camera would see from every cell of it.

A map and an aerial image both become a layout: LAYERS x rows x columns of bytes at PIXEL_M, in
which 255 is certain.
"""

import math

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from scipy.ndimage import uniform_filter

from ringmatch.geo.frames import Grid
from ringmatch.geo.ring import MAX_RANGE_M
from ringmatch.geo.street_map import StreetMap

LAYERS = ("building", "road", "path", "plant", "unknown")
MAP_KINDS = {
    "building": ("building",),
    "road": ("road",),
    "path": ("path", "paved"),
    "plant": ("green", "forest"),
}
PIXEL_M = 0.875
CELL_M = 2 * PIXEL_M  # between cameras
COARSE_CELL_M = 2 * CELL_M
REACH_PX = round(math.ceil(MAX_RANGE_M / COARSE_CELL_M) * COARSE_CELL_M / PIXEL_M)
RAYS = 72

# A ring's channels: the first wall's class of range, and then each other layer at several ranges.
WALL_EDGES_M = np.geomspace(2, MAX_RANGE_M, 16)  # the far end of each class
RANGE_RATIO = float(WALL_EDGES_M[1] / WALL_EDGES_M[0])
WALL_CLASSES, GROUND_CLASSES = len(WALL_EDGES_M), 7
CHANNELS = WALL_CLASSES + (len(LAYERS) - 1) * GROUND_CLASSES
SAMPLES_PER_CLASS = 3

# How likely a camera is to stand there, against a road. Guessed, for cars and people on foot.
STANDING = {"road": 1.0, "path": 0.6, "beside them": 0.25, "elsewhere": 0.08, "building": 0.003}
BESIDE_PX = 4


def map_layout(street_map: StreetMap, grid: Grid) -> np.ndarray:
    known = street_map.covers(grid)
    building, *ground = (street_map.rasterise(grid, kinds).any(0) for kinds in MAP_KINDS.values())
    layers = np.stack([building, *(layer & ~building for layer in ground)]) & known
    return 255 * np.concatenate([layers, ~known[None]]).astype(np.uint8)


def in_sight(cameras: Grid) -> Grid:
    """The pixels that rays from a grid of cells can reach."""
    return Grid.covering(cameras.box, PIXEL_M).padded(REACH_PX)


def cast_rings(layout: np.ndarray, cell_m: float = CELL_M) -> np.ndarray:
    """RAYS x CHANNELS x rows x columns of bytes, for the cameras that a layout is `in_sight` of.

    A ray has met a wall as surely as the surest pixel that it has crossed, since neighbouring
    pixels err together. One step of a ray is one shifted copy of the layout for all cameras.
    """
    layers, cell_px = len(layout), round(cell_m / PIXEL_M)
    shape = tuple((side_px - 2 * REACH_PX) // cell_px for side_px in layout.shape[1:])
    by_phase = _by_cell(layout, cell_px).transpose(0, 2, 4, 1, 3).copy()
    shifted = sliding_window_view(by_phase, shape, axis=(3, 4))
    present = [layer for layer in range(1, layers) if layout[layer].any()]
    bearings = np.arange(RAYS) * math.tau / RAYS

    def seen(layer: int, range_m: float) -> np.ndarray:
        steps_px = np.array([-np.cos(bearings), np.sin(bearings)]) * range_m / PIXEL_M
        cells, phases = np.divmod(np.floor(steps_px + cell_px / 2).astype(int) + REACH_PX, cell_px)
        return shifted[layer, *phases, *cells]

    rings = np.zeros((RAYS, CHANNELS, *shape), np.uint8)
    ground = rings[:, WALL_CLASSES:].reshape(RAYS, layers - 1, GROUND_CLASSES, *shape)
    blocked = np.zeros((RAYS, *shape), np.uint8)
    for index, edge_m in enumerate(WALL_EDGES_M):
        before = blocked.copy()
        for range_m in edge_m / RANGE_RATIO ** (np.arange(SAMPLES_PER_CLASS) / SAMPLES_PER_CLASS):
            np.maximum(blocked, seen(0, range_m), out=blocked)
        rings[:, index] = blocked - before
        if index < 2 * GROUND_CLASSES:  # two samples to a class, of ground that no wall hides
            in_view = ~blocked
            for layer in present:
                ground[:, layer - 1, index // 2] += np.minimum(seen(layer, edge_m), in_view) // 2
    return rings


def standing(layout: np.ndarray, cell_m: float = CELL_M) -> np.ndarray:
    """For the same cameras, how likely one is to stand there; NaN on unknown ground."""
    rim_px, cell_px = REACH_PX - BESIDE_PX, round(cell_m / PIXEL_M)
    beside_cells = BESIDE_PX // cell_px
    near = layout[:, rim_px:-rim_px, rim_px:-rim_px] / np.float32(255)
    building, road, path, _, unknown = _by_cell(near, cell_px).mean(2).mean(3)
    beside = (4 * uniform_filter(np.maximum(road, path), 2 * beside_cells + 1)).clip(max=1)
    shares = {"road": road, "path": path, "beside them": beside, "elsewhere": np.ones_like(road)}
    outdoors = np.max([STANDING[kind] * share for kind, share in shares.items()], 0)
    weights = np.where(unknown > 0.5, np.nan, outdoors * (1 - building) + STANDING["building"])
    return weights[beside_cells:-beside_cells, beside_cells:-beside_cells]


def _by_cell(layout: np.ndarray, cell_px: int) -> np.ndarray:
    """Layers x rows of cells x their pixel rows x columns of cells x their pixel columns."""
    return layout.reshape(len(layout), -1, cell_px, layout.shape[2] // cell_px, cell_px)
