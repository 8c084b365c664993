"""Resampling a window of a large image through any smooth mapping.

Over a few hundred metres every map projection is affine to a small fraction of a pixel, so the
output is cut into pieces over which that holds, and each is a Pillow resize and, if turned, a warp.
"""

import math
from collections.abc import Callable
from typing import Protocol

import numpy as np
from affine import Affine
from PIL import Image
from rasterio.windows import Window

Mapping = Callable[[np.ndarray, np.ndarray], tuple[np.ndarray, np.ndarray]]

TOLERANCE_PX = 0.05
MAX_PIECE_PX = 4096
PROBES = np.stack(np.meshgrid([0, 0.5, 1], [0, 0.5, 1])).reshape(2, -1)


class Source(Protocol):
    width: int
    height: int

    def read(self, window: Window, step: int) -> tuple[np.ndarray, np.ndarray]:
        """RGB and validity of a window inside the image, one value for each step x step block."""


def resample(
    source: Source, to_source: Mapping, shape: tuple[int, int]
) -> tuple[np.ndarray, np.ndarray]:
    """RGB, black where invalid, and validity. `to_source` maps output pixels to the source's."""
    rgb, valid = np.zeros((*shape, 3), np.uint8), np.zeros(shape, bool)
    pieces = [Window(0, 0, shape[1], shape[0])]
    while pieces:
        piece = pieces.pop()
        local = PROBES * [[piece.width], [piece.height]]
        mapped = np.array(to_source(local[0] + piece.col_off, local[1] + piece.row_off))
        if not np.isfinite(mapped).all():
            continue
        design = np.vstack([local, np.ones(len(local[0]))]).T
        fit = np.linalg.lstsq(design, mapped.T)[0]
        affine = Affine(*fit.T.ravel())
        reduction = min(math.hypot(affine.a, affine.d), math.hypot(affine.b, affine.e))
        step = 2 ** max(0, math.floor(math.log2(reduction / 2) + 1e-6))
        bent = np.abs(design @ fit - mapped.T).max() > TOLERANCE_PX * step
        large = np.ptp(mapped, axis=1).max() > MAX_PIECE_PX * step
        if (bent or large) and max(piece.width, piece.height) > 16:
            pieces += _halves(piece)
        elif drawn := _draw(source, affine, (piece.width, piece.height), step):
            rgb[piece.toslices()], valid[piece.toslices()] = drawn
    if not valid.all():
        rgb[~valid] = 0
    return rgb, valid


def _halves(piece: Window) -> list[Window]:
    x, y, width, height = piece.flatten()
    if width > height:
        return [
            Window(x, y, width // 2, height),
            Window(x + width // 2, y, width - width // 2, height),
        ]
    return [
        Window(x, y, width, height // 2),
        Window(x, y + height // 2, width, height - height // 2),
    ]


def _draw(
    source: Source, affine: Affine, size: tuple[int, int], step: int
) -> tuple[np.ndarray, np.ndarray] | None:
    inside = _inside(source, affine, size)
    if not inside.any():
        return None
    step = min(step, source.width, source.height)
    affine = Affine.scale(1 / step) @ affine
    corners = np.array(affine @ tuple(PROBES * np.array(size)[:, None]))
    # The filters reach this far beyond what they draw.
    margin = 4 * max(1, math.hypot(affine.a, affine.b), math.hypot(affine.d, affine.e))
    start = np.floor(corners.min(axis=1) - margin).astype(int)
    stop = np.ceil(corners.max(axis=1) + margin).astype(int)
    first = start.clip(0)
    last = np.minimum(stop, [source.width // step, source.height // step])
    rgb, valid = source.read(
        Window(*(first * step).tolist(), *((last - first) * step).tolist()), step
    )

    affine = Affine.translation(*-start) @ affine
    overhang = [(first[axis] - start[axis], stop[axis] - last[axis]) for axis in (1, 0)]
    if np.any(overhang):
        rgb, valid = np.pad(rgb, [*overhang, (0, 0)], "edge"), np.pad(valid, overhang, "edge")
    if not valid.all():
        inside = inside & (_warp(valid * np.uint8(255), affine, size) > 127)
    return _warp(rgb, affine, size), inside


def _inside(source: Source, affine: Affine, size: tuple[int, int]) -> np.ndarray:
    """Which output pixels have their centre on the source."""
    inside = np.ones(size[::-1], bool)
    x, y = np.arange(size[0]) + 0.5, np.arange(size[1])[:, None] + 0.5
    for (per_x, per_y, offset), extent in (
        (affine[:3], source.width),
        (affine[3:6], source.height),
    ):
        along, down = per_x * x + offset, per_y * y
        if along.min() + down.min() < 0 or along.max() + down.max() > extent:
            inside &= (along >= -1e-6 - down) & (along <= extent + 1e-6 - down)
    return inside


def _warp(array: np.ndarray, affine: Affine, size: tuple[int, int]) -> np.ndarray:
    image, bicubic = Image.fromarray(array), Image.Resampling.BICUBIC
    skew_px = max(abs(affine.b) * size[1], abs(affine.d) * size[0]) / 2
    if skew_px < TOLERANCE_PX * max(1, affine.a) and affine.a > 0 and affine.e > 0:
        left, top = affine.c + affine.b * size[1] / 2, affine.f + affine.d * size[0] / 2
        box = (left, top, left + affine.a * size[0], top + affine.e * size[1])
        return np.asarray(image.resize(size, bicubic, box, reducing_gap=1.5))
    # Pillow's warp does not filter, so the image is first brought to the output's resolution.
    width = max(1, round(image.width / math.hypot(affine.a, affine.b)))
    height = max(1, round(image.height / math.hypot(affine.d, affine.e)))
    affine = Affine.scale(width / image.width, height / image.height) @ affine
    image = image.resize((width, height), bicubic)
    return np.asarray(image.transform(size, Image.Transform.AFFINE, affine[:6], bicubic))
