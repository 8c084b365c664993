"""Places from all over one DATA, which stand for the rest of a region in training."""

import math
from collections.abc import Iterable

import numpy as np
import torch
from torch import Tensor

from ringmatch.finetune.matcher.tiles import Look, Tile

POOL, DRAWN = 4096, 256
MAX_TILES = 512
APART_M = 15.0  # a nearer place may be the right one


class Rivals:
    def __init__(self, tiles: list[Tile], looks: Iterable[Look], seed: int) -> None:
        rng = np.random.default_rng(seed)
        sample = [tiles[index] for index in rng.permutation(len(tiles))[:MAX_TILES]]
        self._pools = {look: _pool(sample, look, rng) for look in looks}

    def drawn(self, own: Tile, look: Look, rng: np.random.Generator) -> Tensor:
        """The spectra of some places away from a tile; or of any, if there are no others."""
        spectra, places_m = self._pools[look]
        far = np.flatnonzero(np.hypot(*(places_m - own.grid.box.centre_m).T) > APART_M)
        chosen = rng.choice(far if len(far) else len(places_m), DRAWN)
        return spectra[chosen].permute(1, 2, 0)


def _pool(tiles: list[Tile], look: Look, rng: np.random.Generator) -> tuple[Tensor, np.ndarray]:
    """Spectra, place by place, and where each place is. They are drawn as cameras stand."""
    spectra, places_m = [], []
    for tile in tiles:
        places = tile.places(look, rng)
        weights = places.standing.cpu().double().numpy()
        cells = rng.choice(len(weights), math.ceil(POOL / len(tiles)), p=weights / weights.sum())
        spectra.append(places.spectra[:, :, torch.from_numpy(cells)].permute(2, 0, 1))
        places_m.append(np.stack(tile.grid.centres_m(), -1).reshape(-1, 2)[cells])
    return torch.cat(spectra), np.concatenate(places_m)
