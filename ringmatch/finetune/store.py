"""Encoded examples on disk, so that a training step is cheap and a stopped run loses little."""

from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

import torch
from safetensors.torch import load_file, save
from torch import Tensor

from ringmatch.data.files import replacing
from ringmatch.models.device import fast_dtype

TOKEN_STEP = 0.05  # tokens are layer-normalised, so a byte holds them well
Tensors = dict[str, Tensor]


@dataclass(frozen=True)
class Stored:
    path: Path

    @classmethod
    def of(cls, folder: Path, key: str, make: Callable[[], Tensors]) -> Stored:
        """Made now, unless an earlier run did."""
        path = folder / f"{key[:24]}.safetensors"
        if not path.exists():
            folder.mkdir(parents=True, exist_ok=True)
            tensors = {name: each.cpu().contiguous() for name, each in make().items()}
            if "tokens" in tensors:
                steps = (tensors["tokens"] / TOKEN_STEP).round()
                tensors["tokens"] = steps.clamp(-127, 127).to(torch.int8)
            with replacing(path, binary=True, shared=True) as file:
                file.write(save(tensors))
        return cls(path)

    def read(self, device: torch.device) -> Tensors:
        tensors = {name: each.to(device) for name, each in load_file(self.path).items()}
        if "tokens" in tensors:
            tensors["tokens"] = tensors["tokens"].to(fast_dtype()).mul_(TOKEN_STEP)
        return tensors
