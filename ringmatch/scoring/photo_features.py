"""DINOv2 features of a photo: its band about the horizon, and its ground seen from above.

Distances here are for a camera at NOMINAL_HEIGHT_M. Another height only rescales them.
"""

from dataclasses import replace
from functools import cached_property, lru_cache

import torch
import torch.nn.functional as F
from torch import Tensor

from ringmatch.geo.photo import Photo
from ringmatch.models.backbone import PATCH_PX, Backbone
from ringmatch.scoring.aerial_features import MATCH_BLOCK
from ringmatch.scoring.bands import (
    BAND_BLOCKS,
    BAND_DEG,
    band_width_px,
    encoded_band,
    encoded_in_pieces,
    fine_strip,
    is_wide,
)
from ringmatch.scoring.images import toned
from ringmatch.scoring.strip import Strip, photo_strip

NOMINAL_HEIGHT_M = 2.5
GROUND_WIDTH_PX = 1536
GROUND_DEG = (0.0, -75.0)  # further down is the car, the helmet or the hand


def polar(offsets_m: Tensor) -> tuple[Tensor, Tensor]:
    """Range, and degrees clockwise from up, over the square grid with these offsets."""
    up_m, right_m = torch.meshgrid(-offsets_m, offsets_m, indexing="ij")
    return torch.hypot(right_m, up_m), torch.atan2(right_m, up_m).rad2deg()


def elevation_deg(range_m: Tensor, height_m: float = 0.0) -> Tensor:
    """Of a point this high above flat ground."""
    return torch.atan2(torch.tensor(height_m - NOMINAL_HEIGHT_M), range_m).rad2deg()


@lru_cache(maxsize=8)
def ground_directions(
    reach_m: float, side_px: int, camera_height_m: float = NOMINAL_HEIGHT_M
) -> tuple[Tensor, Tensor]:
    """The bearing and elevation of flat ground, over a north-up square about the camera.

    There are two samples along each side of a pixel, to be averaged.
    """
    samples = 2 * side_px
    range_m, bearing_deg = polar(((torch.arange(samples) + 0.5) * 2 / samples - 1) * reach_m)
    return bearing_deg, elevation_deg(range_m * (NOMINAL_HEIGHT_M / camera_height_m))


class PhotoFeatures:
    """Each view is encoded when it is first asked for."""

    def __init__(self, photo: Photo, backbone: Backbone) -> None:
        self.photo, self.backbone = photo, backbone
        self._overheads: dict[tuple[float, int, float], Tensor] = {}

    @cached_property
    def colours(self) -> Strip:
        width_px = band_width_px(self.photo.picture.width_px / self.photo.px_per_deg)
        return photo_strip(self.photo, width_px, BAND_DEG, -BAND_DEG)

    @cached_property
    def deep_band(self) -> Strip:
        return encoded_band(self.colours, self.backbone)

    @cached_property
    def band(self) -> Strip:
        """The tokens of the one block that aerial tokens are matched with."""
        by_block = self.deep_band.values.chunk(len(BAND_BLOCKS))
        return replace(self.deep_band, values=by_block[BAND_BLOCKS.index(MATCH_BLOCK)])

    @cached_property
    def fine_colours(self) -> Strip:
        return fine_strip(self.photo) if is_wide(self.photo) else self.colours

    @cached_property
    def fine_band(self) -> Strip:
        """What the photo head reads."""
        if not is_wide(self.photo):
            return self.deep_band
        return encoded_in_pieces(self.fine_colours, self.backbone)

    @cached_property
    def flipped_fine_band(self) -> Strip:
        encoded = encoded_in_pieces if is_wide(self.photo) else encoded_band
        return encoded(self.fine_colours.flipped(), self.backbone)

    @cached_property
    def _ground(self) -> Strip:
        return photo_strip(self.photo, GROUND_WIDTH_PX, *GROUND_DEG)

    def sees_ground(self, range_m: Tensor, azimuth_deg: Tensor) -> Tensor:
        return self._ground.sees(azimuth_deg, elevation_deg(range_m))

    def flattened(self, reach_m: float, side_px: int, heading_deg: float) -> tuple[Tensor, Tensor]:
        """The ground from above, north-up if the photo has this heading; and where it is seen."""
        bearing_deg, down_deg = ground_directions(reach_m, side_px)
        azimuth_deg = bearing_deg - heading_deg
        seen = self._ground.sees(azimuth_deg[::2, ::2], down_deg[::2, ::2])
        return F.avg_pool2d(self._ground.at(azimuth_deg, down_deg), 2), seen

    def overhead(self, reach_m: float, tokens: int, heading_deg: float) -> Tensor:
        if (view := (reach_m, tokens, heading_deg)) not in self._overheads:
            self._overheads[view] = self._encode_overhead(*view)
        return self._overheads[view]

    def _encode_overhead(self, reach_m: float, tokens: int, heading_deg: float) -> Tensor:
        rgb, seen = self.flattened(reach_m, tokens * PATCH_PX, heading_deg)
        picture = toned(rgb, seen if self.photo.fov_deg != 360 else torch.ones_like(seen))
        return self.backbone.blocks(picture[None], (MATCH_BLOCK,))[0][0]
