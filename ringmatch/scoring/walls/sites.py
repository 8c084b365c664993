"""Where a layout comes from: a map, or an aerial image as a head reads it."""

import threading
from dataclasses import dataclass, replace
from itertools import islice, product

import numpy as np
import torch
import torch.nn.functional as F

from ringmatch.geo.aerial import Aerial
from ringmatch.geo.frames import Grid, LocalFrame
from ringmatch.geo.layout import PIXEL_M, map_layout
from ringmatch.geo.map_file import MapFile
from ringmatch.models.aerial_head import CELLS_PER_TOKEN, CLASSES, AerialHead
from ringmatch.models.backbone import Backbone
from ringmatch.scoring.aerial_features import TOKEN_M, Window, blend, windows
from ringmatch.scoring.volume import cropped

TILE_PX = 32
KEPT_TILES = 10_000  # 50 MB, and more than the widest region


@dataclass(frozen=True)
class MapSite:
    map_file: MapFile
    frame: LocalFrame

    def layout(self, grid: Grid) -> np.ndarray:
        return map_layout(self.map_file.part(self.frame, grid.box), grid)


@dataclass(frozen=True)
class AerialSite:
    aerial: Aerial
    head: AerialHead
    backbone: Backbone
    thorough: bool = False

    def layout(self, grid: Grid) -> np.ndarray:
        tokens = Grid.covering(grid.box, TOKEN_M)
        pixels = Grid.covering(tokens.box, grid.cell_m)
        parts = windows(self.aerial, tokens, self.backbone, self.head, self.thorough)
        field = blend(map(_in_pixels, parts), pixels, len(CLASSES))
        shares = cropped(torch.cat([field.features, ~field.valid[None]]), pixels, grid)
        return (255 * shares).round().byte().cpu().numpy()


def _in_pixels(window: Window) -> Window:
    assert window.shares is not None
    valid = F.interpolate(window.valid[None, None].float(), scale_factor=CELLS_PER_TOKEN)[0, 0] > 0
    row, column = window.row * CELLS_PER_TOKEN, window.column * CELLS_PER_TOKEN
    return replace(window, row=row, column=column, tokens=window.shares, valid=valid)


Site = MapSite | AerialSite
_tiles: dict[tuple[Site, int, int], np.ndarray] = {}  # by row and column from the site's origin
_lock = threading.Lock()


def kept_layout(site: Site, grid: Grid) -> np.ndarray:
    """As `site.layout`, but ground that was read lately is not read again."""
    tiles = Grid.covering(grid.box, TILE_PX * PIXEL_M)
    west, north = (round(edge_m / tiles.cell_m) for edge_m in (tiles.west_m, tiles.north_m))
    rows, columns = range(-north, tiles.rows - north), range(west, west + tiles.columns)
    with _lock:
        found = {at: _tiles.pop((site, *at), None) for at in product(rows, columns)}
        if missing := [at for at, tile in found.items() if tile is None]:
            found |= _read_tiles(site, missing)
        _tiles.update({(site, *at): tile for at, tile in found.items() if tile is not None})
        for oldest in list(islice(_tiles, max(len(_tiles) - KEPT_TILES, 0))):
            del _tiles[oldest]
    whole = np.block([[found[row, column] for column in columns] for row in rows])
    left, top = map(round, Grid.covering(tiles.box, PIXEL_M).to_cells(grid.west_m, grid.north_m))
    return whole[:, top : top + grid.rows, left : left + grid.columns]


def _read_tiles(site: Site, places: list[tuple[int, int]]) -> dict[tuple[int, int], np.ndarray]:
    """All in one read."""
    corners_px = TILE_PX * np.array(places)
    top_px, left_px = corners_px.min(0).tolist()
    shape = (np.ptp(corners_px, axis=0) + TILE_PX).tolist()
    layout = site.layout(Grid(left_px * PIXEL_M, -top_px * PIXEL_M, PIXEL_M, *shape))
    return {
        at: layout[:, y : y + TILE_PX, x : x + TILE_PX].copy()
        for at, (y, x) in zip(places, corners_px - (top_px, left_px), strict=True)
    }
