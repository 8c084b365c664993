"""Levelling a perspective photo by the point where its vertical edges meet."""

import math
from dataclasses import replace

import numpy as np
from scipy.ndimage import gaussian_filter

from ringmatch.geo.photo import Photo

WORKING_PX = 800
EDGES = 3000
MIN_CONTRAST = 1.0  # grey levels per pixel
MIN_STRAIGHTNESS = 0.9  # of the structure tensor: 1 along a clean line, 0 in foliage
MAX_LEAN_DEG = 35.0
PITCHES_DEG, ROLLS_DEG = np.arange(-30, 30.5, 1), np.arange(-15, 15.25, 0.5)
EDGE_SIGMA_DEG = 1.5
MIN_GAIN = 1.25  # a tilt must explain this many times the edges that a level camera does
MIN_EDGES = 150
MIN_SPREAD = 0.1  # in focal lengths: edges bunched together do not show where they meet


def levelled(photo: Photo) -> Photo:
    """The photo with its pitch and roll estimated, unless it has them or shows no clear tilt."""
    if photo.kind == "panorama" or photo.pitch_deg or photo.roll_deg:
        return photo
    x, y, across_x, across_y = _upright_edges(photo)
    support = np.array([_votes(x, y, across_x, across_y, pitch).sum(1) for pitch in PITCHES_DEG])
    pitch, roll = np.unravel_index(support.argmax(), support.shape)
    level = support[np.abs(PITCHES_DEG).argmin(), np.abs(ROLLS_DEG).argmin()]
    if support.max() < max(MIN_EDGES, MIN_GAIN * level):
        return photo
    votes = _votes(x, y, across_x, across_y, PITCHES_DEG[pitch])[roll]
    if np.cov(x, aweights=votes) < MIN_SPREAD**2:
        return photo
    return replace(photo, pitch_deg=float(PITCHES_DEG[pitch]), roll_deg=float(ROLLS_DEG[roll]))


def _upright_edges(photo: Photo) -> list[np.ndarray]:
    """Edge points, right and up of the centre in focal lengths, and their unit normals."""
    image = photo.picture.image.convert("L")
    image.thumbnail((WORKING_PX, WORKING_PX))
    focal_px = math.degrees(photo.px_per_deg) * image.width / photo.picture.width_px
    grey = np.asarray(image, np.float32)[::-1]
    right, up = (gaussian_filter(grey, 1.2, order) for order in ((0, 1), (1, 0)))
    xx, yy, xy = (gaussian_filter(moment, (4, 2)) for moment in (right**2, up**2, right * up))
    lean = np.arctan2(2 * xy, xx - yy) / 2
    usable = (np.hypot(xx - yy, 2 * xy) > MIN_STRAIGHTNESS * (xx + yy)) & (xx > MIN_CONTRAST**2)
    crest = (np.abs(right) > np.abs(np.roll(right, 1, 1))) & (
        np.abs(right) >= np.abs(np.roll(right, -1, 1))
    )
    rows, columns = np.nonzero(usable & crest & (np.abs(lean) < math.radians(MAX_LEAN_DEG)))
    chosen = np.random.default_rng(0).permutation(len(rows))[:EDGES]
    rows, columns = rows[chosen], columns[chosen]
    x, y = (columns + 0.5 - image.width / 2) / focal_px, (rows + 0.5 - image.height / 2) / focal_px
    return [x, y, np.cos(lean[rows, columns]), np.sin(lean[rows, columns])]


def _votes(
    x: np.ndarray, y: np.ndarray, across_x: np.ndarray, across_y: np.ndarray, pitch_deg: float
) -> np.ndarray:
    """Rolls x edges: how well each edge points at the zenith of a camera tilted so."""
    pitch, roll = math.radians(pitch_deg), np.radians(ROLLS_DEG)[:, None]
    to_x = -math.cos(pitch) * np.sin(roll) - x * math.sin(pitch)
    to_y = math.cos(pitch) * np.cos(roll) - y * math.sin(pitch)
    miss = (to_x * across_x + to_y * across_y) / np.hypot(to_x, to_y)
    return 1 / (1 + (miss / math.radians(EDGE_SIGMA_DEG)) ** 2) ** 2
