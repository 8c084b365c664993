"""Frozen DINOv2, run straight from its checkpoint.

transformers gives the same features, but takes six seconds to import, and on a CPU its attention
gains nothing from bf16.
"""

import json
from functools import cache
from pathlib import Path

import torch
import torch.nn.functional as F
from safetensors.torch import load_file
from torch import Tensor

from ringmatch.models.hub import best_device, fast_dtype, model_file

DEFAULT_BACKBONE = "facebook/dinov2-small"
PATCH_PX = 14
IMAGENET_MEAN = (0.485, 0.456, 0.406)
IMAGENET_STD = (0.229, 0.224, 0.225)
CPU_BATCH_TOKENS = 1400  # larger batches fall out of the processor's cache
GPU_BATCH_TOKENS = 2**17
ATTENTION_QUERIES = 352


class Backbone:
    def __init__(self, model_id: str = DEFAULT_BACKBONE) -> None:
        config = json.loads(Path(model_file(model_id, "config.json")).read_text())
        self.model_id = model_id
        self.channels: int = config["hidden_size"]
        self.depth: int = config["num_hidden_layers"]
        self.device, self.dtype = best_device(), fast_dtype()
        self._heads: int = config["num_attention_heads"]
        weights = load_file(model_file(model_id, "model.safetensors"))
        self._position_table = weights["embeddings.position_embeddings"][0]
        self._positions = cache(self._interpolate_positions)
        for block in range(self.depth):
            _fuse_block(weights, f"encoder.layer.{block}", self.channels // self._heads)
        self._weights = {name: w.to(self.device, self.dtype) for name, w in weights.items()}

    def features(self, rgb: Tensor) -> Tensor:
        """The last block's patch tokens: images x channels x rows x columns.

        `rgb` is images x 3 x height x width in 0..1, with sides that are multiples of 14.
        """
        return self.blocks(rgb, (self.depth,))[0]

    @torch.no_grad()
    def blocks(self, rgb: Tensor, depths: tuple[int, ...]) -> list[Tensor]:
        """The tokens after each of these blocks (counted from 1), layer-normalised, in fp32."""
        rows, columns = rgb.shape[2] // PATCH_PX, rgb.shape[3] // PATCH_PX
        budget = CPU_BATCH_TOKENS if self.device.type == "cpu" else GPU_BATCH_TOKENS
        kept: dict[int, list[Tensor]] = {depth: [] for depth in depths}
        for batch in rgb.split(max(1, budget // (rows * columns))):
            tokens = self._embed(batch.to(self.device))
            for block in range(max(depths)):
                tokens = self._block(tokens, f"encoder.layer.{block}")
                if block + 1 in kept:
                    kept[block + 1].append(F.layer_norm(tokens[:, 1:].float(), (self.channels,)))
        return [torch.cat(kept[depth]).mT.unflatten(2, (rows, columns)) for depth in depths]

    def _embed(self, rgb: Tensor) -> Tensor:
        mean, std = (rgb.new_tensor(v).view(3, 1, 1) for v in (IMAGENET_MEAN, IMAGENET_STD))
        pixels = ((rgb - mean) / std).to(self.dtype)
        projection = self._layer("embeddings.patch_embeddings.projection")
        patches = F.conv2d(pixels, *projection, stride=PATCH_PX)
        first = self._weights["embeddings.cls_token"].expand(len(rgb), -1, -1)
        return torch.cat([first, patches.flatten(2).mT], 1) + self._positions(*patches.shape[2:])

    def _interpolate_positions(self, rows: int, columns: int) -> Tensor:
        first, table = self._position_table[:1], self._position_table[1:]
        side = round(len(table) ** 0.5)
        resized = F.interpolate(table.T.reshape(1, -1, side, side), (rows, columns), mode="bicubic")
        return torch.cat([first, resized[0].flatten(1).T]).to(self.device, self.dtype)

    def _block(self, tokens: Tensor, name: str) -> Tensor:
        normed = F.layer_norm(tokens, (self.channels,), *self._layer(f"{name}.norm1"), eps=1e-6)
        packed = F.linear(normed, *self._layer(f"{name}.qkv")).unflatten(2, (3, self._heads, -1))
        attended = _attend(*packed.permute(2, 0, 3, 1, 4)).transpose(1, 2).flatten(2)
        tokens = tokens + F.linear(attended, *self._layer(f"{name}.attention.output.dense"))
        normed = F.layer_norm(tokens, (self.channels,), *self._layer(f"{name}.norm2"), eps=1e-6)
        hidden = F.gelu(F.linear(normed, *self._layer(f"{name}.mlp.fc1")))
        return tokens + F.linear(hidden, *self._layer(f"{name}.mlp.fc2"))

    def _layer(self, name: str) -> tuple[Tensor, Tensor]:
        return self._weights[f"{name}.weight"], self._weights[f"{name}.bias"]


def _attend(query: Tensor, key: Tensor, value: Tensor) -> Tensor:
    if query.device.type == "cpu" and query.dtype == torch.bfloat16:
        # The fused kernel runs at fp32's speed. In chunks, the weights stay in the cache.
        chunks = query.split(ATTENTION_QUERIES, 2)
        return torch.cat([(chunk @ key.mT).softmax(-1) @ value for chunk in chunks], 2)
    return F.scaled_dot_product_attention(query, key, value, scale=1.0)


def _fuse_block(weights: dict[str, Tensor], name: str, head_channels: int) -> None:
    """Join query, key and value, and fold the block's constant scales into its matrices."""
    for part in ("weight", "bias"):
        query, key, value = (
            weights.pop(f"{name}.attention.attention.{role}.{part}")
            for role in ("query", "key", "value")
        )
        weights[f"{name}.qkv.{part}"] = torch.cat([query * head_channels**-0.5, key, value])
        for layer, gain in ("attention.output.dense", "layer_scale1"), ("mlp.fc2", "layer_scale2"):
            scale = weights[f"{name}.{gain}.lambda1"]
            output = f"{name}.{layer}.{part}"
            weights[output] = weights[output] * (scale[:, None] if part == "weight" else scale)


@cache
def load_backbone(model_id: str = DEFAULT_BACKBONE) -> Backbone:
    return Backbone(model_id)
