"""What the heads read, as plain rings for plots and verifiers."""

import numpy as np
from scipy.ndimage import map_coordinates

from ringmatch.geo.frames import Box, Grid, turn_deg
from ringmatch.geo.layout import PIXEL_M, RANGE_RATIO, WALL_EDGES_M
from ringmatch.geo.ring import BEARINGS, MAX_RANGE_M, Ring
from ringmatch.models.photo_head import Reading
from ringmatch.scoring.walls.sites import Site, kept_layout

CLASS_RANGES_M = np.r_[WALL_EDGES_M / RANGE_RATIO**0.5, MAX_RANGE_M]
STEPS_M = np.arange(1.5, MAX_RANGE_M, PIXEL_M)
UNKNOWN_FREE_PATH_M = 30.0  # guessed: how far a ray goes over ground that nobody has seen


def seen_ring(reading: Reading) -> Ring:
    """From the photo's centre column, and NaN where it does not see."""
    ranges_m = _mean_m(reading.wall_logits.softmax(1).cpu().numpy(), CLASS_RANGES_M)
    shares, azimuths_deg = reading.shares.cpu().numpy(), reading.azimuths_deg.cpu().numpy()
    columns = abs(turn_deg(azimuths_deg, np.arange(BEARINGS)[:, None])) / reading.column_deg
    weights = (1 - columns).clip(min=0) * (shares > 0)
    seen = weights.sum(1) >= 0.5
    return Ring(np.where(seen, weights @ ranges_m / weights.sum(1).clip(min=0.5), np.nan))


def read_ring(site: Site, east_m: float, north_m: float) -> Ring:
    """From north. It is whole, so that it does not show how near a place is to the image's edge."""
    grid = Grid.covering(Box.about(east_m, north_m, MAX_RANGE_M), PIXEL_M)
    layout, bearings = kept_layout(site, grid), np.radians(np.arange(BEARINGS))[:, None]
    x, y = grid.to_cells(east_m + STEPS_M * np.sin(bearings), north_m + STEPS_M * np.cos(bearings))
    building, unknown = (
        map_coordinates(layer / 255, [y - 0.5, x - 0.5], order=1, mode="nearest")
        for layer in (layout[0], layout[-1])
    )
    clear = 1 - np.maximum.accumulate(building, 1)
    clear *= np.exp(-unknown.cumsum(1) * PIXEL_M / UNKNOWN_FREE_PATH_M)
    endings = -np.diff(clear, prepend=1, append=0)
    return Ring(_mean_m(endings, np.r_[STEPS_M, MAX_RANGE_M]).clip(max=MAX_RANGE_M))


def _mean_m(probabilities: np.ndarray, ranges_m: np.ndarray) -> np.ndarray:
    """Of the root of the range: between metres (all far field) and ratios (all near field)."""
    return (probabilities @ np.sqrt(ranges_m)) ** 2
