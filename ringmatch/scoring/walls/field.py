"""The rings of every place in a region, cast in blocks that later photos share."""

import math
import threading
from dataclasses import dataclass
from itertools import product

import numpy as np
import torch
from torch import Tensor

from ringmatch.geo.frames import Box, Grid
from ringmatch.geo.layout import (
    CHANNELS,
    COARSE_CELL_M,
    GROUND_CLASSES,
    RAYS,
    STANDING,
    WALL_CLASSES,
    cast_rings,
    in_sight,
    standing,
)
from ringmatch.scoring.walls.harmonics import HARMONICS, matched, place_spectra
from ringmatch.scoring.walls.sites import Site, kept_layout

BLOCK_CELLS = 32
BLOCK_BYTES = BLOCK_CELLS**2 * HARMONICS * 2 * CHANNELS * 2  # at most
KEPT_BYTES = 180_000_000  # the fine blocks of about 500 m square
PACKED_CELLS = 128  # a block keeps a multiple, since each new shape compiles new kernels
INDOORS = 5 * STANDING["building"]


@dataclass(frozen=True, eq=False)
class Block:
    grid: Grid
    standing: Tensor  # rows x columns; NaN on unknown ground
    outdoors: Tensor  # the indices of the cells that have rings
    channels: Tensor  # of the walls, and of the layers that it has
    spectra: Tensor

    def matched(self, photo: Tensor) -> Tensor:
        own = photo.unflatten(3, (2, CHANNELS))[..., self.channels].flatten(3)
        return matched(own, self.spectra)

    def total_ring(self, weights: Tensor) -> Tensor:
        """Each channel's mean over bearings, summed over the cells with these weights."""
        means = self.spectra[0, : len(self.channels)].float().cpu()
        return torch.zeros(CHANNELS).index_add(0, self.channels, means @ weights[self.outdoors])


_kept: dict[tuple[Site, Grid], Block] = {}
_lock = threading.Lock()


def block_lattice(box: Box, cell_m: float) -> Grid:
    """One cell for each block."""
    return Grid.covering(box, BLOCK_CELLS * cell_m)


def blocks_over(site: Site, box: Box, cell_m: float, region: Box) -> list[Block]:
    """There is always room to keep the coarse blocks of the whole region that is searched."""
    lattice, whole = block_lattice(box, cell_m), block_lattice(region, COARSE_CELL_M)
    limit_bytes = KEPT_BYTES + whole.rows * whole.columns * BLOCK_BYTES
    grids = [
        Grid(*lattice.to_local(float(column), float(row)), cell_m, BLOCK_CELLS, BLOCK_CELLS)
        for row, column in product(range(lattice.rows), range(lattice.columns))
    ]
    with _lock:
        found = {grid: kept for grid in grids if (kept := _kept.pop((site, grid), None))}
        if missing := [grid for grid in grids if grid not in found]:
            _make_room(limit_bytes - len(grids) * BLOCK_BYTES)
            kept_layout(site, in_sight(lattice))  # one read is far quicker than many
            found |= {grid: _block(grid, kept_layout(site, in_sight(grid))) for grid in missing}
        _kept.update({(site, grid): block for grid, block in found.items()})
    return [found[grid] for grid in grids]


def _block(grid: Grid, layout: np.ndarray) -> Block:
    weights = standing(layout, grid.cell_m)
    count = math.ceil((weights > INDOORS).sum() / PACKED_CELLS) * PACKED_CELLS
    outdoors = np.sort(np.argsort(-weights, axis=None)[:count])
    present = [layer.any() for layer in layout[1:]]
    channels = np.flatnonzero([*[True] * WALL_CLASSES, *np.repeat(present, GROUND_CLASSES)])
    rings = cast_rings(layout, grid.cell_m).reshape(RAYS, CHANNELS, -1)
    spectra = place_spectra(rings.take(channels, 1).take(outdoors, 2))
    return Block(
        grid, torch.tensor(weights), torch.tensor(outdoors), torch.tensor(channels), spectra
    )


def _make_room(limit_bytes: float) -> None:
    """Forgets the blocks that were used longest ago."""
    held_bytes = sum(map(_bytes, _kept.values()))
    while _kept and held_bytes > limit_bytes:
        held_bytes -= _bytes(_kept.pop(next(iter(_kept))))


def _bytes(block: Block) -> int:
    """As in bf16: a processor without it keeps as many rings, in twice the memory."""
    return 2 * block.spectra.numel() + block.standing.nbytes
