"""Which of a vision-language model's layers get an adapter."""

import re

from torch import nn

LANGUAGE_ATTENTION = re.compile(r".*(text|language)_model\..*\.[qkvo]_proj")
CONNECTOR = re.compile(r".*\b(connector|merger|multi_modal_projector)\..*")
VISION_BLOCK = re.compile(r".*\b(vision_\w+|visual)\..*\b(layers?|blocks)\.(?P<index>\d+)\..*")


def target_layers(network: nn.Module, vision_blocks: int) -> list[str]:
    """The language model's attention; with any of the last vision blocks, the connector too."""
    names = [name for name, layer in network.named_modules() if isinstance(layer, nn.Linear)]
    targets = [*filter(LANGUAGE_ATTENTION.fullmatch, names)]
    if vision_blocks:
        blocks = {
            match[0]: int(match["index"]) for match in map(VISION_BLOCK.match, names) if match
        }
        first = max(blocks.values(), default=0) + 1 - vision_blocks
        targets += [name for name, index in blocks.items() if index >= first]
        targets += filter(CONNECTOR.fullmatch, names)
    return targets


def trains_vision(network: nn.Module) -> bool:
    trained = (name for name, each in network.named_parameters() if each.requires_grad)
    return any(CONNECTOR.match(name) or VISION_BLOCK.match(name) for name in trained)
