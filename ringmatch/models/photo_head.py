"""A small head that reads, from a photo's tokens, what lies along each of its bearings."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from ringmatch.data.records import Against
from ringmatch.geo.layout import CHANNELS, GROUND_CLASSES, WALL_CLASSES

# Every photo's tokens are pooled onto one lattice, whatever their own scale.
STEP_DEG = 360 / 64
ROWS, TOP_DEG = 13, 7 * STEP_DEG
TAUGHT_HEIGHT_M = 2.5
RIM_COLUMNS = 4  # how far the convolutions reach
PACKED_COLUMNS = 64  # a batch is padded to a multiple, since each new shape compiles new kernels
ATTENTION_HEADS = 4
SCALES = 5
GROUND_CHANNELS = CHANNELS - WALL_CLASSES - GROUND_CLASSES  # all but those of unknown ground


@dataclass(frozen=True)
class Band:
    """A photo's tokens by direction."""

    tokens: Tensor  # channels x rows x columns
    seen: Tensor  # rows x columns
    azimuths_deg: Tensor  # of the columns, evenly spaced
    elevations_deg: Tensor  # of the rows
    camera_height_m: float
    against: Against  # an image shows every tree, but its walls and roads are less sure


@dataclass(frozen=True)
class Reading:
    """What the head makes of each column of a photo."""

    azimuths_deg: Tensor
    column_deg: float
    shares: Tensor  # of the circle that each column stands for; 0 where it is unseen
    wall_logits: Tensor  # columns x classes of the first wall's range, the last being "none"
    ground_logits: Tensor  # columns x GROUND_CHANNELS: road, path and plants at each range
    nats: Tensor  # columns x CHANNELS: what each thing that a ray might meet adds to a pose

    @property
    def expected(self) -> Tensor:
        """Columns x CHANNELS: the ring that the right place should have."""
        known = torch.cat([self.wall_logits.softmax(1)[:, :-1], self.ground_logits.sigmoid()], 1)
        return F.pad(known, (0, GROUND_CLASSES))

    def joined(self, flipped: Reading) -> Reading:
        """The mean of this one and of the same photo's, read from its mirror image."""
        names = "wall_logits", "ground_logits", "nats"
        means = {name: (getattr(self, name) + getattr(flipped, name).flip(0)) / 2 for name in names}
        return replace(self, **means)


@dataclass(frozen=True)
class _Pooled:
    features: Tensor  # (width + 1) x ROWS x columns, with a rim; the last is how much is seen
    azimuths_deg: Tensor
    column_deg: float


class PhotoHead(nn.Module):
    def __init__(
        self, channels: int, width: int = 64, column_width: int = 128, dropout: float = 0.25
    ) -> None:
        """`channels` is of all the blocks together."""
        super().__init__()
        self.settings = {"channels": channels, "width": width, "column_width": column_width}
        self.dropout = dropout
        self.token_mean = nn.Buffer(torch.zeros(channels))
        self.embed = nn.Linear(channels, width)
        self.place = nn.Linear(ROWS + 1, width)
        self.mix = nn.ModuleList(nn.Conv2d(width, width, 3, padding=1) for _ in range(2))
        self.by_row = nn.Linear(width, width // 4)
        self.attention = nn.Linear(width, ATTENTION_HEADS)
        self.column = nn.Linear(ROWS * (width // 4) + width, column_width)
        self.along = nn.ModuleList(
            nn.Conv1d(column_width, column_width, 3, padding=1) for _ in range(2)
        )
        self.walls = nn.Linear(column_width, WALL_CLASSES + 1)
        self.ground = nn.Linear(column_width, GROUND_CHANNELS)
        self.nats = nn.Linear(column_width, CHANNELS)
        self.image_nats = nn.Linear(column_width, CHANNELS)  # added against an aerial image
        self.scale_logits = nn.Parameter(-0.3 * (torch.arange(SCALES) - SCALES // 2) ** 2)
        self.sharing = nn.Parameter(torch.tensor(0.4))

    def forward(self, bands: Sequence[Band]) -> list[Reading]:
        """The photos are laid side by side, and read as one picture."""
        weight = self.embed.weight * F.dropout(
            torch.ones_like(self.token_mean), self.dropout, self.training
        )
        bias = self.embed.bias - weight @ self.token_mean
        weight = weight.to(bands[0].tokens)
        photos = [self._pooled(band, weight, bias) for band in bands]
        packed = torch.cat([photo.features for photo in photos], 2)
        packed = F.pad(packed, (0, -packed.shape[2] % PACKED_COLUMNS))
        seen = packed[-1:].detach() > 0.25
        columns = self._columns(packed[:-1] * seen, seen)
        walls, ground, nats, image_nats = (
            each(columns).float() for each in (self.walls, self.ground, self.nats, self.image_nats)
        )
        readings, start = [], RIM_COLUMNS
        for band, photo in zip(bands, photos, strict=True):
            own = slice(start, start + len(photo.azimuths_deg))
            start = own.stop + 2 * RIM_COLUMNS
            shares = seen[0, :, own].any(0) * photo.column_deg / 360
            # Neighbouring bearings share their errors, so each of a narrow photo's counts for more.
            gain = 10 * shares.sum().clamp(min=0.05) ** -self.sharing
            own_nats = nats[own] + (band.against == "aerial") * image_nats[own]
            read = walls[own], ground[own], gain * own_nats
            readings.append(Reading(photo.azimuths_deg, photo.column_deg, shares, *read))
        return readings

    def _pooled(self, band: Band, weight: Tensor, bias: Tensor) -> _Pooled:
        count, (first_deg, last_deg) = len(band.azimuths_deg), band.azimuths_deg[[0, -1]].tolist()
        token_deg = abs(last_deg - first_deg) / (count - 1) if count > 1 else STEP_DEG
        columns = max(1, round(count * token_deg / STEP_DEG))
        down = _row_shares(band.elevations_deg, band.camera_height_m)
        centres = (torch.arange(columns, device=bias.device) + 0.5) * count / columns - 0.5
        across = _tents(torch.arange(count).to(centres), centres, max(count / columns, 1))
        across = across / across.sum(0)
        hidden = (weight @ band.tokens.flatten(1)).unflatten(1, band.seen.shape)
        with torch.autocast(bias.device.type, enabled=False):
            place = self.place(F.pad(down, (0, 1), value=math.log(token_deg / 4))) + bias
            hidden = F.silu(hidden + place.T[..., None])
            hidden = torch.cat([hidden, torch.ones_like(hidden[:1])]) * band.seen
            hidden = (down / down.sum(0).clamp(min=1)).T @ (hidden @ across)
        rim = "circular" if count * token_deg > 359 else "constant"
        azimuths_deg = first_deg + centres * math.copysign(token_deg, last_deg - first_deg)
        return _Pooled(
            F.pad(hidden, (RIM_COLUMNS, RIM_COLUMNS), rim),
            azimuths_deg,
            count * token_deg / columns,
        )

    def _columns(self, features: Tensor, seen: Tensor) -> Tensor:
        """Columns x column_width."""
        hidden = features[None].contiguous(memory_format=torch.channels_last)
        for mix in self.mix:
            hidden = hidden + F.silu(mix(hidden)) * seen
        hidden, seen = hidden[0].permute(1, 2, 0), seen.permute(1, 2, 0)
        attention = (self.attention(hidden) - 1e3 * ~seen).softmax(0)
        attended = (attention[..., None] * hidden.unflatten(2, (ATTENTION_HEADS, -1))).sum(0)
        by_row = (self.by_row(hidden) * seen).transpose(0, 1)
        columns = torch.cat([by_row.flatten(1), attended.flatten(1)], 1)
        in_view = seen.any(0).T
        columns = F.silu(self.column(F.dropout(columns, 0.1, self.training))).T * in_view
        for along in self.along:
            columns = columns + F.silu(along(columns)) * in_view
        return columns.T


def _row_shares(elevations_deg: Tensor, camera_height_m: float) -> Tensor:
    """Token rows x ROWS. The ground is put where a camera at the taught height would see it."""
    slopes = elevations_deg.deg2rad().tan() * TAUGHT_HEIGHT_M / camera_height_m
    at_deg = elevations_deg.where(elevations_deg > 0, slopes.atan().rad2deg())
    centres_deg = TOP_DEG - (torch.arange(ROWS).to(at_deg) + 0.5) * STEP_DEG
    return _tents(at_deg, centres_deg, STEP_DEG)


def _tents(places: Tensor, centres: Tensor, reach: float) -> Tensor:
    """Places x centres: weights that fall from 1 to 0 over a reach."""
    return (1 - (places[:, None] - centres).abs() / reach).clamp(min=0)
