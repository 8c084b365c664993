"""One picture of a candidate for a small model: photo, region and rings over the same bearings.

Whatever lies along one bearing is in one column, so matching needs no turning and no geometry.
"""

from dataclasses import dataclass

import numpy as np
from PIL import Image, ImageColor

from ringmatch.data.evidence import PATCH_SIDE_M, CandidateEvidence
from ringmatch.geo.ring import BEARINGS, MAX_RANGE_M, Ring
from ringmatch.verify.ring_plot import AERIAL_COLOUR, GROUND_COLOUR

PHOTO_SHARE, ABOVE_SHARE = 0.3125, 0.3125  # of the height; the rings have the rest
STREET_ROW_SHARE = 0.08  # of the rings' height, for each of three rows
PHOTO_REACH_DEG = 30.0  # above and below the horizon
NEAREST_M = 2.0
BLACK_LEVEL = 8
MISMATCH_COLOUR = "#d6002a"
BAND_OPACITY = 0.25
HALF_SURE = 0.45  # the doubt of both rings together at which a gap is drawn half as strongly


@dataclass(frozen=True)
class Comparison:
    """Columns run clockwise over what the photo sees. In every part, farther is higher."""

    photo: Image.Image
    ground_ring: Ring
    candidate: CandidateEvidence

    def drawn(self, side_px: int, visual: bool, rings: bool) -> Image.Image:
        picture = Image.new("RGB", (side_px, side_px), "white")
        photo_px, above_px = (round(share * side_px) for share in (PHOTO_SHARE, ABOVE_SHARE))
        half_deg = _half_fov_deg(self.photo)
        azimuths_deg = ((np.arange(side_px) + 0.5) / side_px * 2 - 1) * half_deg
        if visual:
            picture.paste(self._horizon(half_deg, (side_px, photo_px)), (0, 0))
            picture.paste(self._unwrapped(azimuths_deg, above_px), (0, photo_px))
        if rings:
            top_px = photo_px + above_px
            picture.paste(self._rings(azimuths_deg, side_px - top_px), (0, top_px))
        return picture

    def _horizon(self, half_deg: float, size_px: tuple[int, int]) -> Image.Image:
        centre_px, px_per_deg = np.divide(self.photo.size, 2), self.photo.width / 360
        reach_px = np.minimum(np.multiply((half_deg, PHOTO_REACH_DEG), px_per_deg), centre_px)
        (left, top), (right, bottom) = centre_px - reach_px, centre_px + reach_px
        return self.photo.resize(size_px, box=(left, top, right, bottom))

    def _unwrapped(self, azimuths_deg: np.ndarray, height_px: int) -> Image.Image:
        patch = np.asarray(self.candidate.patch)
        bearings = np.radians(azimuths_deg + self.candidate.heading_deg)
        ranges_m = np.linspace((PATCH_SIDE_M / 2) ** 0.5, NEAREST_M**0.5, height_px) ** 2
        ranges_px = ranges_m * len(patch) / PATCH_SIDE_M
        rows, columns = (
            (len(patch) / 2 + np.outer(ranges_px, step)).astype(int).clip(0, len(patch) - 1)
            for step in (-np.cos(bearings), np.sin(bearings))
        )
        return Image.fromarray(patch[rows, columns])

    def _rings(self, azimuths_deg: np.ndarray, height_px: int) -> Image.Image:
        ours = _along(self.ground_ring, azimuths_deg)
        theirs = _along(self.candidate.ring, azimuths_deg + self.candidate.heading_deg)
        row_px = max(1, round(STREET_ROW_SHARE * height_px))
        parts = _walls(ours, theirs, height_px - 3 * row_px), _streets(ours, theirs, row_px)
        return Image.fromarray(np.concatenate(parts).round().astype(np.uint8))


@dataclass(frozen=True)
class _Columns:
    """A ring, for each column of the picture. Whatever is NaN is not drawn."""

    log_ranges: np.ndarray
    doubts: np.ndarray
    streets: np.ndarray


def _half_fov_deg(photo: Image.Image) -> float:
    seen = np.flatnonzero(np.asarray(photo.convert("L")).mean(0) > BLACK_LEVEL)
    if not len(seen):
        return 180.0
    return max(photo.width / 2 - seen[0], seen[-1] + 1 - photo.width / 2) * 360 / photo.width


def _along(ring: Ring, bearings_deg: np.ndarray) -> _Columns:
    at = np.round(bearings_deg).astype(int) % BEARINGS
    return _Columns(
        np.log(ring.ranges_m[at].clip(NEAREST_M)),
        np.zeros(len(at)) if ring.doubts is None else ring.doubts[at],
        np.full(len(at), np.nan) if ring.streets is None else ring.streets[at],
    )


def _walls(ours: _Columns, theirs: _Columns, height_px: int) -> np.ndarray:
    """Each ring as a line in a band of its doubt. The surer both are, the stronger their gap."""
    levels, step = np.linspace(np.log(MAX_RANGE_M), np.log(NEAREST_M), height_px, retstep=True)
    canvas = np.full((height_px, len(ours.doubts), 3), 255, np.float32)
    above_ours, above_theirs = (levels[:, None] - each.log_ranges for each in (ours, theirs))
    rings = (theirs, above_theirs, AERIAL_COLOUR), (ours, above_ours, GROUND_COLOUR)
    for ring, above, colour in rings:
        _tint(canvas, colour, BAND_OPACITY * (abs(above) < ring.doubts))
    sureness = 1 / (1 + (ours.doubts**2 + theirs.doubts**2) / HALF_SURE**2)
    _tint(canvas, MISMATCH_COLOUR, (above_ours * above_theirs < 0) * sureness)
    for _, above, colour in rings:
        _tint(canvas, colour, abs(above) < abs(step))
    return canvas


def _streets(ours: _Columns, theirs: _Columns, row_px: int) -> np.ndarray:
    """Where the photo shows a street, where the region does, and between them their difference."""
    canvas = np.full((3, 1, len(ours.streets), 3), 255, np.float32)
    shares = ours.streets, abs(ours.streets - theirs.streets), theirs.streets
    colours = GROUND_COLOUR, MISMATCH_COLOUR, AERIAL_COLOUR
    for row, colour, share in zip(canvas, colours, shares, strict=True):
        _tint(row, colour, share[None])
    return canvas[:, 0].repeat(row_px, 0)


def _tint(canvas: np.ndarray, colour: str, opacity: np.ndarray) -> None:
    opacity = np.nan_to_num(opacity.astype(np.float32))[..., None]
    canvas += opacity * (np.array(ImageColor.getrgb(colour), np.float32) - canvas)
