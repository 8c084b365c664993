"""Noise, foliage and facades, looked up by position."""

from functools import cache

import numpy as np

from ringmatch.data.town.scenery import Facade
from ringmatch.data.town.style import GLASS

NOISE_PX = 1024
TILE_PX = 64
BAY_M = 2.9


@cache
def _noise_tile(falloff: float) -> np.ndarray:
    frequency = np.hypot(np.fft.fftfreq(NOISE_PX)[:, None], np.fft.rfftfreq(NOISE_PX))
    white = np.random.default_rng(round(falloff * 100)).normal(size=(NOISE_PX, NOISE_PX))
    tile = np.fft.irfft2(np.fft.rfft2(white) * (frequency + 0.01) ** -falloff)
    return ((tile - tile.mean()) / tile.std()).astype(np.float32).ravel()


def noise(x: np.ndarray, y: np.ndarray | int, step: float, falloff: float = 1.0) -> np.ndarray:
    """Unit-variance noise with one value every `step`; a higher `falloff` is smoother."""
    column, row = (np.floor(axis * (1 / step)).astype(np.int32) & NOISE_PX - 1 for axis in (x, y))
    return _noise_tile(falloff).take(row * NOISE_PX + column)


def mottle(east_m: np.ndarray, north_m: np.ndarray) -> np.ndarray:
    """The stains and bare patches of the ground, which both views share."""
    return 0.09 * noise(east_m, north_m, 0.19, 2.0) + 0.07 * noise(east_m, north_m, 0.07, 1.1)


def foliage(x: np.ndarray, y: np.ndarray, key: float, to_sun: complex) -> tuple[np.ndarray, ...]:
    """Where a crown covers the plane, in units of its radius, and how bright it is there."""
    x_key, y_key = x + key, y + 7 * key
    clumps, leaves = noise(x_key, y_key, 0.02, 2.0), noise(x_key, y_key, 0.016, 0.9)
    squared = x * x + y * y
    covered = squared < 0.9 + 0.11 * clumps + 0.11 * leaves
    lit = x * to_sun.real + y * to_sun.imag
    return covered, 1.04 + 0.3 * lit - 0.2 * squared + 0.11 * clumps + 0.17 * leaves


@cache
def facade_tiles() -> np.ndarray:
    """Facade x (ground floor, upper floor) x up x along x RGBA, one bay by one floor each.

    A tile's colour is its RGB plus A times the wall's.
    """
    tiles = np.zeros((len(Facade), 2, TILE_PX, TILE_PX, 4), np.float32)
    tiles[..., 3] = 1
    up, along = np.mgrid[:TILE_PX, :TILE_PX]
    pane = np.dstack([np.array(GLASS) * (0.8 + up[..., None] / 60), np.zeros_like(up)])

    def window(tile: np.ndarray, bottom: int, top: int, margin: int) -> None:
        tile[bottom - 4 : bottom - 2, margin - 2 : 2 - margin or None, 3] = 0.65
        tile[bottom - 2 : top + 2, margin - 2 : 2 - margin or None] = (150, 150, 146, 0.35)
        for columns in (slice(margin, 31), slice(33, -margin)):
            tile[bottom:top, columns] = pane[bottom:top, columns]

    for floor in (0, 1):
        window(tiles[Facade.HOUSE, floor], 23, 48, 20)
        window(tiles[Facade.FLATS, floor], 18, 52, 19)
        window(tiles[Facade.OFFICES, floor], 18, 56, 3)
    window(tiles[Facade.SHOPS, 0], 9, 48, 6)
    window(tiles[Facade.SHOPS, 1], 20, 50, 14)
    tiles[Facade.SHOPS, 0, 52:62, :, 3] = 0.45
    tiles[Facade.FLATS, :, 61:, :, 3] = 0.85
    tiles[Facade.HOUSE : Facade.CAR, 0, :6, :, 3] = 0.68
    car = tiles[Facade.CAR, 0]
    car[..., 3] = 0.62 + up / 48
    car[:5] = (26, 26, 28, 0)
    for axle in (11, 53):
        reach = np.hypot((along - axle) / 5.4, (up - 6.5) / 7)
        car[reach < 1], car[reach < 0.55] = (20, 20, 22, 0), (140, 142, 146, 0)
    return tiles
