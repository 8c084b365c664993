"""The layout about each training photo, and its rings as a poorer map or an image gives them."""

import math
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

import numpy as np
import torch
from scipy.ndimage import gaussian_filter, grey_opening, zoom
from torch import Tensor

from ringmatch.data.cache import content_key
from ringmatch.data.records import Against
from ringmatch.finetune.matcher.data import Example
from ringmatch.finetune.store import Stored, Tensors
from ringmatch.geo.file_version import version_of
from ringmatch.geo.frames import Grid
from ringmatch.geo.layout import CELL_M, PIXEL_M, STANDING, cast_rings, in_sight, standing
from ringmatch.geo.map_file import open_map
from ringmatch.models.device import CPU
from ringmatch.models.heads import load_aerial_head
from ringmatch.scoring.walls.harmonics import place_spectra
from ringmatch.scoring.walls.sites import AerialSite, MapSite, Site

MARGIN_M = 7.0  # beyond where the camera may stand, so that a near miss is a wrong answer too
CUT_OFF_SHARE, CUT_OFF_M = 0.25, (6.0, 40.0)
SMUDGE_PATCHES = 14  # across a layout: each is about a house wide
STREET_PX = 4  # a path this wide looks like a road from above
SEEN_PATHS_SHARE = 0.3
Look = Literal["whole", "outlines", "image"]
"""A map as it is, with its buildings alone, or as the aerial head would read it."""


@dataclass(frozen=True)
class Places:
    spectra: Tensor
    standing: Tensor
    whole: bool  # whether the rings still hold all that the layout has


@dataclass(frozen=True)
class Tile:
    grid: Grid  # of the cameras
    stored: Stored
    against: Against

    def places(self, look: Look, rng: np.random.Generator) -> Places:
        """One for each cell, row by row."""
        layout = self.stored.read(CPU)["layout"].numpy()
        if look == "outlines":
            layout[1:-1] = 0
        weights = np.nan_to_num(standing(layout), nan=STANDING["elsewhere"])
        if look == "image" and self.against == "map":
            layout = _smudged(layout, rng)
        if cut_off := rng.random() < CUT_OFF_SHARE:
            layout = _cut_off(layout, rng)
        spectra = place_spectra(cast_rings(layout))
        by_cell = torch.from_numpy(weights).flatten().to(spectra.device)
        return Places(spectra, by_cell, whole=look != "outlines" and not cut_off)


def stored_tile(example: Example, gps_radius_m: float, folder: Path) -> Tile:
    region, fix = example.region, example.fix
    column, row = math.floor(fix.east_m / CELL_M), math.ceil(fix.north_m / CELL_M)
    reach_cells = math.ceil((gps_radius_m + MARGIN_M) / CELL_M)
    grid = Grid(column * CELL_M, row * CELL_M, CELL_M, 1, 1).padded(reach_cells)

    def read() -> Tensors:
        site: Site
        if region.against == "map":
            site = MapSite(open_map(region.source), region.frame)
        else:
            site = AerialSite(region.aerial, *load_aerial_head())
        return {"layout": torch.from_numpy(site.layout(in_sight(grid)))}

    key = content_key(repr((region, version_of(Path(region.source)), grid)))
    return Tile(grid, Stored.of(folder, key, read), region.against)


def _smudged(layout: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """As a head reads an image: soft edges, things half missed, and things half imagined."""
    smudged, side_px = layout.copy(), layout.shape[1]
    _, road, path, *_ = smudged
    np.maximum(road, grey_opening(path, STREET_PX), out=road)
    path *= rng.random() < SEEN_PATHS_SHARE
    for layer in smudged[:-1]:
        if layer.any():
            coarse = rng.normal(size=(SMUDGE_PATCHES, SMUDGE_PATCHES)).astype(np.float32)
            noise = zoom(coarse, side_px / SMUDGE_PATCHES, order=1)
            soft = gaussian_filter(layer / np.float32(255), rng.uniform(0.5, 1.8))
            layer[:] = 255 / (1 + np.exp(3.5 - 6 * soft - rng.uniform(0.5, 1.8) * noise))
    return smudged


def _cut_off(layout: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """As near the edge of an image: unknown beyond a straight line."""
    axis_m = (np.arange(layout.shape[1]) - layout.shape[1] / 2) * PIXEL_M
    turn = rng.uniform(0, math.tau)
    beyond = axis_m[:, None] * math.cos(turn) + axis_m * math.sin(turn) > rng.uniform(*CUT_OFF_M)
    cut = layout * ~beyond
    cut[-1, beyond] = 255
    return cut
