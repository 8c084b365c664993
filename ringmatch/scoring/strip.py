"""A photo's colours, or its tokens, over a range of directions."""

from dataclasses import dataclass, replace

import numpy as np
import torch
from torch import Tensor

from ringmatch.geo.photo import Photo
from ringmatch.scoring.images import as_tensor, sampled


@dataclass(frozen=True)
class Strip:
    """Values over a range of directions. Azimuths are from the photo's centre column."""

    values: Tensor  # channels x rows x columns
    seen: Tensor  # rows x columns
    left_deg: float
    right_deg: float
    top_deg: float
    bottom_deg: float

    @property
    def whole(self) -> bool:
        """Whether it goes all the way round."""
        return self.right_deg - self.left_deg > 359

    def centres_deg(self) -> tuple[Tensor, Tensor]:
        """The azimuth of each column, and the elevation of each row."""
        down, across = ((torch.arange(count) + 0.5) / count for count in self.seen.shape)
        return (
            self.left_deg + across * (self.right_deg - self.left_deg),
            self.top_deg + down * (self.bottom_deg - self.top_deg),
        )

    def flipped(self) -> Strip:
        """With its columns in the other order; the directions are left as they were."""
        return replace(self, values=self.values.flip(-1), seen=self.seen.flip(-1))

    def trimmed(self) -> Strip:
        """Without the rows and columns that are wholly unseen. Other gaps take the mean value."""
        rows, columns = (np.flatnonzero(self.seen.numpy().any(axis)) for axis in (1, 0))
        if not len(rows):
            rows, columns = (np.arange(count) for count in self.seen.shape)
        top, bottom, left, right = rows[0], rows[-1] + 1, columns[0], columns[-1] + 1
        values, seen = self.values[:, top:bottom, left:right], self.seen[top:bottom, left:right]
        if not seen.all():
            mean = (values * seen).sum((1, 2), keepdim=True) / seen.sum().clamp(min=1)
            values = values.where(seen, mean)
        row_count, column_count = self.seen.shape
        across_deg = np.interp([left, right], [0, column_count], [self.left_deg, self.right_deg])
        down_deg = np.interp([top, bottom], [0, row_count], [self.top_deg, self.bottom_deg])
        return Strip(values, seen, *across_deg.tolist(), *down_deg.tolist())

    def at(self, azimuth_deg: Tensor, elevation_deg: Tensor) -> Tensor:
        """The values in a 2D array of directions, and the nearest where those are unseen."""
        return sampled(self.values, self._lookup(azimuth_deg, elevation_deg), "bilinear", "border")

    def sees(self, azimuth_deg: Tensor, elevation_deg: Tensor) -> Tensor:
        lookup = self._lookup(azimuth_deg, elevation_deg)
        return sampled(self.seen[None].to(lookup), lookup, "nearest", "zeros")[0] > 0

    def _lookup(self, azimuth_deg: Tensor, elevation_deg: Tensor) -> Tensor:
        azimuth_deg = azimuth_deg - 360 * (azimuth_deg / 360 + 0.5).floor()  # % is far slower
        x = (azimuth_deg - self.left_deg) * (2 / (self.right_deg - self.left_deg)) - 1
        y = (self.top_deg - elevation_deg) * (2 / (self.top_deg - self.bottom_deg)) - 1
        return torch.stack([x, y], -1).to(self.values)


def photo_strip(photo: Photo, width_px: int, top_deg: float, bottom_deg: float) -> Strip:
    """The part of an equirectangular band that the photo sees."""
    rgb, seen = photo.band(width_px, top_deg, bottom_deg)
    return Strip(as_tensor(rgb), torch.tensor(seen), -180, 180, top_deg, bottom_deg).trimmed()
