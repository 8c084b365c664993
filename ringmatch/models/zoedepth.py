"""Changes to ZoeDepth that make it work, and quickly, on small views of streets."""

from functools import partial
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor

TRAINED_PATCHES = (24, 32)  # rows and columns of its 384 x 512 px training images
INFINITY_M = 100.0  # where its depth of flat ground tends, toward the horizon


def adapt_zoedepth(network: Any) -> None:
    head = network.metric_head
    head.float()  # it weighs depth bins by a sharp softmax, which bf16 would turn into steps
    head.register_forward_pre_hook(_head_inputs, with_kwargs=True)
    if hasattr(head, "mlp_classifier"):
        # The router takes most views of a panorama for rooms: vote for the longest reach instead.
        reaches_m = torch.tensor([[domain["max_depth"] for domain in head.bin_configurations]])
        head.mlp_classifier.register_forward_hook(lambda _module, _inputs, _votes: reaches_m)
    for module in network.backbone.modules():
        if hasattr(module, "relative_position_bias_table"):
            module.forward = partial(_position_bias, module)
    if network.device.type == "cpu" and network.dtype == torch.bfloat16:
        network.to(memory_format=torch.channels_last)
        network.backbone.set_attn_implementation("eager")  # the fused kernel runs at fp32's speed


def unsqueezed_m(depth_m: Tensor) -> Tensor:
    """Trained on lidar, it squeezes everything far, the sky too, into its last few metres."""
    return 1 / (1 / depth_m - 1 / INFINITY_M).clamp(min=0)


def _head_inputs(_head: Any, args: Any, features: dict[str, Any]) -> tuple[Any, dict[str, Any]]:
    """In fp32, and at half size: the full-size input was only interpolated up from there."""
    return args, {
        "outconv_activation": F.avg_pool2d(features["outconv_activation"], 2).float(),
        "relative_depth": F.avg_pool2d(features["relative_depth"], 2).float(),
        "bottleneck": features["bottleneck"].float(),
        "feature_blocks": [block.float() for block in features["feature_blocks"]],
    }


def _position_bias(module: Any, patches: tuple[int, int], *_: Any, **_unused: Any) -> Tensor:
    """Crop BEiT's table of relative positions to a small input, where transformers shrinks it.

    Shrinking loses the entries for neighbouring patches, and the depth then fades to a constant.
    """
    table = module.relative_position_bias_table.T  # heads x offsets, then 3 for the class token
    offsets = table[:, :-3].unflatten(1, [2 * side - 1 for side in module.window_size])
    rows, columns = patches
    full_rows, full_columns = map(max, patches, TRAINED_PATCHES, strict=True)
    full_size = (2 * full_rows - 1, 2 * full_columns - 1)
    offsets = F.interpolate(offsets[None].float(), full_size, mode="bilinear")[0]
    offsets = F.pad(offsets, [columns - full_columns] * 2 + [rows - full_rows] * 2)
    # Each patch's row of the bias is a window of the offsets, read backwards.
    windows = offsets.to(table).unfold(1, rows, 1).unfold(2, columns, 1).flip(3, 4)
    bias = F.pad(windows.flatten(3).flatten(1, 2), (1, 0, 1, 0))
    bias[:, 0], bias[:, :, 0], bias[:, 0, 0] = table[:, -3, None], table[:, -2, None], table[:, -1]
    return bias[None]
