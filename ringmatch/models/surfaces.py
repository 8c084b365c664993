"""What each part of a street view shows, by a linear probe on frozen DINOv2."""

from functools import cache
from typing import Literal, get_args

import numpy as np
import torch
import torch.nn.functional as F
from safetensors.torch import load_file
from torch import Tensor

from ringmatch.models.backbone import PATCH_PX, load_backbone
from ringmatch.models.hub import SHIPPED_WEIGHTS

Surface = Literal["building", "plant", "sky", "road", "verge", "object"]
SURFACES = get_args(Surface)
WEIGHTS_FILE = "surfaces.safetensors"


def patch_features(rgb: np.ndarray) -> Tensor:
    """Channels x rows x columns, of a view resized to whole patches."""
    size = [max(1, round(side / PATCH_PX)) * PATCH_PX for side in rgb.shape[:2]]
    pixels = F.interpolate(torch.tensor(rgb).permute(2, 0, 1)[None] / 255, size, mode="bilinear")
    return load_backbone().features(pixels)[0].cpu()


def surface_shares(rgb: np.ndarray) -> dict[str, np.ndarray]:
    """For each surface, the probability at every pixel."""
    probe = _probe()
    logits = F.conv2d(patch_features(rgb)[None], probe["weight"][..., None, None], probe["bias"])
    shares = F.interpolate(logits, rgb.shape[:2], mode="bilinear")[0].softmax(0)
    return dict(zip(SURFACES, shares.numpy(), strict=True))


@cache
def _probe() -> dict[str, Tensor]:
    return load_file(SHIPPED_WEIGHTS / WEIGHTS_FILE)
