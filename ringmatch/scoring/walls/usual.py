"""How a photo fits a region on the whole, and how much better it should fit where it was taken."""

from dataclasses import dataclass

import torch

from ringmatch.geo.frames import Box
from ringmatch.geo.layout import CHANNELS, GROUND_CLASSES, WALL_CLASSES
from ringmatch.models.photo_head import Reading
from ringmatch.scoring.walls.field import blocks_over
from ringmatch.scoring.walls.sites import Site


@dataclass(frozen=True)
class Usual:
    standing: float  # the mean over the region's known ground
    nats: float  # the mean over its poses
    boldness: float  # what the right pose should add to that


def usual_fit(reading: Reading, site: Site, box: Box, cell_m: float) -> Usual:
    total, weight, cells = torch.zeros(CHANNELS), 0.0, 0
    # Tile by tile, so that a wide region's layout is never read whole.
    blocks = {
        block.grid: block for tile in box.tiles() for block in blocks_over(site, tile, cell_m, box)
    }
    for block in blocks.values():
        inside = torch.from_numpy(box.contains(*block.grid.centres_m()))
        standing = block.standing.where(inside, torch.nan).flatten()
        total += block.total_ring(standing.nan_to_num(0))
        weight += float(standing[block.outdoors].nansum())
        cells += int((~standing.isnan()).sum())
    if not weight:  # all of it is unknown or indoors
        return Usual(standing=1.0, nats=0.0, boldness=0.0)
    ring = (total / weight).to(reading.nats)
    gains = reading.shares @ (reading.nats * (reading.expected - ring))
    nats = reading.shares @ reading.nats @ ring
    return Usual(weight / cells, float(nats), float(gains @ _available(ring)))


def _available(ring: torch.Tensor) -> torch.Tensor:
    """For each channel, how much of it the region can show: none of a layer that its map lacks."""
    layers = ring[WALL_CLASSES:].view(-1, GROUND_CLASSES)
    known = 1 - layers[-1]
    ground = (layers[:-1].sum(1, keepdim=True) > 0) * known
    walls = known[(torch.arange(WALL_CLASSES) // 2).clamp(max=GROUND_CLASSES - 1)]
    return torch.cat([walls, ground.flatten(), 0 * known])
