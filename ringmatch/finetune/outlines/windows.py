"""Windows cut from a labelled image at any turn, scale, sharpness and light, and encoded."""

import math
from collections.abc import Iterator
from functools import cache, partial
from pathlib import Path

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

from ringmatch.data.cache import content_key
from ringmatch.finetune.colours import recoloured
from ringmatch.finetune.outlines.sources import PIXEL_M, UNKNOWN, Sheet, Source, open_sheet
from ringmatch.finetune.store import Stored, Tensors
from ringmatch.models.aerial_head import CELLS_PER_TOKEN, PIXELS_PER_CELL
from ringmatch.models.backbone import PATCH_PX, Backbone
from ringmatch.scoring.aerial_features import WINDOW_TOKENS
from ringmatch.scoring.images import as_tensor, blurred, toned

SIDE_PX, SIDE_CELLS = WINDOW_TOKENS * PATCH_PX, WINDOW_TOKENS * CELLS_PER_TOKEN
COARSE_SHARE, COARSEST_M = 0.35, 0.6
SHADOW_SHARE = 0.3
ON_BUILDINGS_SHARE = 0.8  # of the windows; fields teach little


def encoded_windows(
    source: Source, backbone: Backbone, blocks: tuple[int, ...], folder: Path
) -> Iterator[Stored]:
    sheet = cache(partial(open_sheet, source))
    name = content_key(
        Path(source.aerial).name, source.model_dump_json(include={"classes", "partial", "bounds"})
    )
    for number in range(source.windows):
        key = content_key(name, str(number), backbone.fingerprint, repr(blocks))
        rng = np.random.default_rng(int(content_key(name, str(number)), 16))
        yield Stored.of(folder, key, lambda rng=rng: _encoded(sheet(), rng, backbone, blocks))  # type: ignore[misc]


def _encoded(
    sheet: Sheet, rng: np.random.Generator, backbone: Backbone, blocks: tuple[int, ...]
) -> Tensors:
    rgb, valid, labels = _cut(sheet, rng)
    if rng.random() < SHADOW_SHARE:
        rgb = _shadowed(rgb, labels[0] == 1, rng)
    if rng.random() < COARSE_SHARE:
        coarse_px = round(SIDE_PX * PIXEL_M / rng.uniform(PIXEL_M, COARSEST_M))
        coarse = F.interpolate(rgb[None], coarse_px, mode="bilinear", antialias=True)
        rgb = F.interpolate(coarse, SIDE_PX, mode="bilinear")[0]
    picture = toned(recoloured(rgb, rng), valid)[None]
    known, present = (
        F.adaptive_avg_pool2d(each.float(), SIDE_CELLS) for each in (labels != UNKNOWN, labels == 1)
    )
    return {
        "tokens": torch.cat(backbone.blocks(picture, blocks), 1)[0],
        "rgb": F.interpolate(
            picture, SIDE_CELLS * PIXELS_PER_CELL, mode="bilinear", antialias=True
        )[0].half(),
        "known": known > 0.75,
        "shares": (present / known.clamp(min=0.1)).half(),
    }


def _cut(sheet: Sheet, rng: np.random.Generator) -> tuple[Tensor, Tensor, Tensor]:
    """The picture, where it has pixels, and its labels."""
    built = sheet.labels[0, ::16, ::16] == 1
    centres = np.argwhere(
        built if built.any() and rng.random() < ON_BUILDINGS_SHARE else sheet.valid[::16, ::16]
    )
    centre = 16 * rng.choice(centres) + rng.uniform(-SIDE_PX / 3, SIDE_PX / 3, 2)
    half = np.minimum(SIDE_PX, sheet.valid.shape) / 2
    centre = centre.clip(half, np.subtract(sheet.valid.shape, half))
    top, left = (max(0, int(at) - SIDE_PX) for at in centre)
    part = np.s_[top : top + 2 * SIDE_PX, left : left + 2 * SIDE_PX]
    turn, scale, hand = rng.uniform(0, math.tau), math.exp(rng.normal(0, 0.12)), rng.choice([-1, 1])
    axis = (torch.arange(SIDE_PX) + 0.5 - SIDE_PX / 2) * scale
    down, across = torch.meshgrid(axis, axis * int(hand), indexing="ij")
    rows, columns = sheet.valid[part].shape
    x = (centre[1] - left + across * math.cos(turn) - down * math.sin(turn)) / columns
    y = (centre[0] - top + across * math.sin(turn) + down * math.cos(turn)) / rows
    sample = partial(
        F.grid_sample, grid=2 * torch.stack([x, y], -1)[None].float() - 1, align_corners=False
    )
    rgb = sample(as_tensor(sheet.rgb[part])[None], mode="bicubic")[0].clamp(0, 1)
    stacked = np.concatenate([sheet.valid[part][None], sheet.labels[:, *part] - UNKNOWN])
    marks = sample(torch.tensor(stacked)[None].float(), mode="nearest")[0]
    return rgb, marks[0] > 0, marks[1:] + UNKNOWN


def _shadowed(rgb: Tensor, building: Tensor, rng: np.random.Generator) -> Tensor:
    """With the shadows that a low sun would cast from its buildings."""
    down_px, across_px = rng.normal(0, 6 / PIXEL_M, 2)
    padded = F.pad(building, (SIDE_PX,) * 4)
    cast = torch.zeros_like(padded)
    for share in np.linspace(0, 1, 12):
        cast |= padded.roll((round(share * down_px), round(share * across_px)), (0, 1))
    shadow = blurred((cast[SIDE_PX:-SIDE_PX, SIDE_PX:-SIDE_PX] & ~building)[None].float(), 1.0)
    skylight = rng.uniform(0.25, 0.6) * torch.tensor([0.9, 1.0, 1.15])[:, None, None]
    return rgb * (1 - shadow * (1 - skylight))
