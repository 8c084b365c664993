"""Encoding the band about a photo's horizon."""

import math
from collections.abc import Sequence
from dataclasses import replace

import torch
import torch.nn.functional as F
from torch import Tensor

from ringmatch.geo.photo import Photo
from ringmatch.models.backbone import PATCH_PX, Backbone
from ringmatch.scoring.aerial_features import MATCH_BLOCK
from ringmatch.scoring.strip import Strip, photo_strip

BAND_DEG = 45.0
BAND_COLUMNS = 64
BAND_BLOCKS = (4, 7, MATCH_BLOCK)
DETAILED_DEG = (22.5, -33.75)
POOLED_COLUMNS = 4
MAX_MAGNIFICATION = 2.0  # a narrow photo is encoded more finely, at no more cost than a panorama

# The photo head needs tokens about 3° wide, which the band of a wide photo does not have.
WIDE_FOV_DEG = 150.0
FINE_BAND_DEG = (28.125, -33.75)
PIECES, PIECE_COLUMNS = 8, 16  # round the circle, and tokens across each


def is_wide(photo: Photo) -> bool:
    return (photo.fov_deg or 0) >= WIDE_FOV_DEG


def _band_pools(strip: Strip, rows: int, columns: int) -> Tensor:
    """Steep rows show what is close to the camera, where several tokens span under one cell."""
    row_deg = (strip.top_deg - strip.bottom_deg) / rows
    elevations_deg = strip.top_deg - (torch.arange(rows)[:, None] + 0.5) * row_deg
    steep = (elevations_deg > DETAILED_DEG[0]) | (elevations_deg < DETAILED_DEG[1])
    labels = torch.arange(rows * columns).view(rows, columns)
    return labels - steep * (torch.arange(columns) % POOLED_COLUMNS)


def band_width_px(fov_deg: float) -> int:
    """Of the whole circle, at the scale at which a photo this wide is encoded."""
    magnification = min(MAX_MAGNIFICATION, math.sqrt(360 / min(fov_deg, 360)))
    return round(BAND_COLUMNS * magnification) * PATCH_PX


def encoded_band(strip: Strip, backbone: Backbone) -> Strip:
    """The tokens of a band of colours, after each of BAND_BLOCKS in turn."""
    shape = [max(1, round(side_px / PATCH_PX)) for side_px in strip.seen.shape]
    rgb = F.interpolate(strip.values[None], [n * PATCH_PX for n in shape], mode="bilinear")
    pools = _band_pools(strip, *shape) if strip.whole else None
    tokens = torch.cat(backbone.blocks(rgb, BAND_BLOCKS, pools), 1)[0]
    return replace(strip, values=tokens, seen=_token_shares(strip, shape).to(tokens.device) > 0.5)


def _token_shares(strip: Strip, shape: Sequence[int]) -> Tensor:
    """How much of each token is seen. On the CPU, since Apple's GPU pools only by whole factors."""
    return F.adaptive_avg_pool2d(strip.seen[None].float(), (shape[0], shape[1]))[0]


def fine_strip(photo: Photo) -> Strip:
    return photo_strip(photo, PIECES * PIECE_COLUMNS * PATCH_PX, *FINE_BAND_DEG)


def encoded_in_pieces(strip: Strip, backbone: Backbone) -> Strip:
    """Attention over a whole panorama at this scale is far slower, and reads it no better."""
    rows, columns = (max(1, round(side_px / PATCH_PX)) for side_px in strip.seen.shape)
    pieces = max(1, round(columns / PIECE_COLUMNS))
    shape = rows, pieces * PIECE_COLUMNS
    rgb = F.interpolate(strip.values[None], [n * PATCH_PX for n in shape], mode="bilinear")
    by_piece = torch.cat(backbone.blocks(torch.cat(rgb.chunk(pieces, 3)), BAND_BLOCKS), 1)
    tokens = torch.cat(list(by_piece), 2)
    return replace(strip, values=tokens, seen=_token_shares(strip, shape).to(tokens.device) > 0.5)
