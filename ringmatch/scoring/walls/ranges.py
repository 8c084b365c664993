"""What the heads read, as plain rings for plots and verifiers."""

import numpy as np
from scipy.ndimage import map_coordinates

from ringmatch.geo.frames import Box, Grid, turn_deg
from ringmatch.geo.layout import GROUND_CLASSES, PIXEL_M, RANGE_RATIO, WALL_EDGES_M
from ringmatch.geo.ring import BEARINGS, MAX_RANGE_M, Ring
from ringmatch.models.photo_head import Reading
from ringmatch.scoring.walls.sites import Site, kept_layout

CLASS_RANGES_M = np.r_[WALL_EDGES_M / RANGE_RATIO**0.5, MAX_RANGE_M]
STEPS_M = np.arange(1.5, MAX_RANGE_M, PIXEL_M)
UNKNOWN_FREE_PATH_M = 30.0  # guessed: how far a ray goes over ground that nobody has seen
STREET_CLASSES = slice(3, 6)  # of the ground's; each is sampled at two of the walls' edges
STREET_STEPS = np.searchsorted(STEPS_M, WALL_EDGES_M[6:12])


def seen_ring(reading: Reading) -> Ring:
    """From the photo's centre column, and NaN where it does not see."""
    endings = reading.wall_logits.softmax(1).cpu().numpy()
    road, path, _ = reading.ground_logits.sigmoid().cpu().numpy().T.reshape(3, GROUND_CLASSES, -1)
    streets = (road + path).clip(max=1)[STREET_CLASSES].mean(0)
    shares, azimuths_deg = reading.shares.cpu().numpy(), reading.azimuths_deg.cpu().numpy()
    columns = abs(turn_deg(azimuths_deg, np.arange(BEARINGS)[:, None])) / reading.column_deg
    weights = (1 - columns).clip(min=0) * (shares > 0)
    seen = weights.sum(1) >= 0.5
    weights = np.where(seen[:, None], weights / weights.sum(1, keepdims=True).clip(min=0.5), np.nan)
    by_column = _mean_m(endings, CLASS_RANGES_M), _doubts(endings, CLASS_RANGES_M), streets
    return Ring(*(weights @ values for values in by_column))


def read_ring(site: Site, east_m: float, north_m: float) -> Ring:
    """From north. It is whole, so that it does not show how near a place is to the image's edge."""
    grid = Grid.covering(Box.about(east_m, north_m, MAX_RANGE_M), PIXEL_M)
    layout, bearings = kept_layout(site, grid), np.radians(np.arange(BEARINGS))[:, None]
    x, y = grid.to_cells(east_m + STEPS_M * np.sin(bearings), north_m + STEPS_M * np.cos(bearings))
    building, road, path, _, unknown = (
        map_coordinates(layer / 255, [y - 0.5, x - 0.5], order=1, mode="nearest")
        for layer in layout
    )
    clear = 1 - np.maximum.accumulate(building, 1)
    clear *= np.exp(-unknown.cumsum(1) * PIXEL_M / UNKNOWN_FREE_PATH_M)
    endings, ends_m = -np.diff(clear, prepend=1, append=0), np.r_[STEPS_M, MAX_RANGE_M]
    streets = np.minimum(road + path, clear)[:, STREET_STEPS].mean(1)
    return Ring(_mean_m(endings, ends_m).clip(max=MAX_RANGE_M), _doubts(endings, ends_m), streets)


def _mean_m(probabilities: np.ndarray, ranges_m: np.ndarray) -> np.ndarray:
    """Of the root of the range: between metres (all far field) and ratios (all near field)."""
    return (probabilities @ np.sqrt(ranges_m)) ** 2


def _doubts(probabilities: np.ndarray, ranges_m: np.ndarray) -> np.ndarray:
    logs = np.log(ranges_m)
    return np.sqrt((probabilities @ logs**2 - (probabilities @ logs) ** 2).clip(min=0))
