"""Prompts as a local model's inputs, with each image's features computed once."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from PIL import Image
from safetensors.torch import load, save
from torch import Tensor

from ringmatch.data.cache import content_key, read_entry, write_entry
from ringmatch.prompts.render import Prompt

TILED_FAMILIES = ("idefics3", "smolvlm")
# Each family lays out its images' features in its own way. The others are given their pixels.
FEATURE_REUSING_FAMILIES = (*TILED_FAMILIES, "qwen3_vl")
FEATURES_FORMAT = "vision-1"
KEPT_PROMPTS = 64
PIXELS = ("pixel_values", "pixel_attention_mask")
Tensors = dict[str, Tensor]


@dataclass(frozen=True)
class Encoded:
    """A prompt's tokens and image sizes, and the images whose features go with them."""

    tensors: Tensors
    images: list[Image.Image]

    @property
    def length(self) -> int:
        return self.tensors["input_ids"].shape[1]


class Encoder:
    def __init__(self, processor: Any, network: Any, revision: str) -> None:
        self.processor, self.network, self.revision = processor, network, revision
        self.reuses_features = network.config.model_type in FEATURE_REUSING_FAMILIES
        self.trains_vision = False  # features then change at each step, and need gradients
        self._tokens: dict[tuple[str, str], Tensors] = {}

    def encode(self, prompt: Prompt, answer: str = "") -> Encoded:
        images, text = prompt.images, chat_text(self.processor, prompt, answer)
        if not self.reuses_features:
            return Encoded(self._processed(text, images, ()), [])
        key = text, str([image.size for image in images])
        if key not in self._tokens:
            if len(self._tokens) >= KEPT_PROMPTS:
                self._tokens.clear()
            self._tokens[key] = self._processed(text, images, PIXELS)
        return Encoded(self._tokens[key], images)

    def answer_length(self, prompt: Prompt, answer: str) -> int:
        texts = [chat_text(self.processor, prompt, each) for each in ("", answer)]
        asked, answered = self.processor.tokenizer(texts)["input_ids"]
        return len(answered) - len(asked)

    def batches(self, rows: Sequence[Encoded]) -> Iterator[tuple[list[int], dict[str, Any]]]:
        """Rows of one shape, by their indices, as the network's arguments."""
        from transformers.modeling_outputs import BaseModelOutputWithPooling

        groups: dict[str, list[int]] = {}
        for index, row in enumerate(rows):
            shapes = str([tensor.shape for tensor in row.tensors.values()])
            groups.setdefault(shapes, []).append(index)
        device = self.network.device
        for indices in groups.values():
            arguments: dict[str, Any] = {
                name: torch.cat([rows[index].tensors[name] for index in indices]).to(device)
                for name in rows[indices[0]].tensors
            }
            if images := [image for index in indices for image in rows[index].images]:
                self._fit_tile(rows[indices[0]].images)
                found = self._features(images)
                levels = [
                    [own[str(level)].to(device) for own in found] for level in range(len(found[0]))
                ]
                features = BaseModelOutputWithPooling(pooler_output=levels[0])
                features["deepstack_features"] = levels[1:]
                arguments["mm_encoder_outputs"] = {"image": features}
            yield indices, arguments

    def _processed(self, text: str, images: list[Image.Image], unwanted: Sequence[str]) -> Tensors:
        self._fit_tile(images)
        options = self._options(text)
        tensors = self.processor(text=[text], images=[images] if images else None, **options)
        dropped = ("attention_mask", *unwanted)  # rows are never padded
        return {name: tensor for name, tensor in tensors.items() if name not in dropped}

    def _options(self, text: str) -> dict[str, Any]:
        start = self.processor.tokenizer.bos_token
        return {
            "return_tensors": "pt",
            "add_special_tokens": not (start and text.startswith(start)),
        }

    def _fit_tile(self, images: list[Image.Image]) -> None:
        """SmolVLM would enlarge every image to 17 tiles; it also takes one small one."""
        config = self.network.config
        if not images or config.model_type not in TILED_FAMILIES:
            return
        side_px = max(max(image.size) for image in images)
        token_px = config.vision_config.patch_size * config.scale_factor
        across = math.ceil(min(side_px, config.vision_config.image_size) / token_px)
        self.processor.image_seq_len = across**2
        self.processor.image_processor.max_image_size = {"longest_edge": across * token_px}
        self.processor.image_processor.do_image_splitting = False
        self.processor.image_processor.do_resize = False

    def _features(self, images: list[Image.Image]) -> list[Tensors]:
        """An image that several orders show is encoded once."""
        distinct = {id(image): image for image in images}
        encode = self._encoded if self.trains_vision else self._cached
        found = dict(zip(distinct, encode([*distinct.values()]), strict=True))
        return [found[id(image)] for image in images]

    @torch.no_grad()
    def _cached(self, images: list[Image.Image]) -> list[Tensors]:
        tile = getattr(self.processor, "image_seq_len", None)
        made_by, found = f"{FEATURES_FORMAT} {self.revision} {self.network.dtype} {tile}", []
        for image in images:
            key = content_key(made_by, np.asarray(image))
            if not (stored := read_entry(key)):
                [features] = self._encoded([image])
                stored = save({name: each.contiguous().cpu() for name, each in features.items()})
                write_entry(key, stored)
            found.append(load(stored))
        return found

    def _encoded(self, images: list[Image.Image]) -> list[Tensors]:
        """Level 0 stands in for an image's tokens; Qwen adds others in its first layers."""
        pixels = self.processor.image_processor([[image] for image in images], return_tensors="pt")
        found = self.network.get_image_features(**pixels.to(self.network.device), return_dict=True)
        levels = [found.pooler_output, *(getattr(found, "deepstack_features", None) or [])]
        return [
            {str(number): level[index] for number, level in enumerate(levels)}
            for index in range(len(images))
        ]


def chat_text(processor: Any, prompt: Prompt, answer: str = "") -> str:
    """The prompt in the model's own chat format, and as much of its answer as is given."""
    content = [
        {"type": "text", "text": part} if isinstance(part, str) else {"type": "image"}
        for part in prompt.parts
    ]
    chat = [{"role": "user", "content": content}]
    options = without_thinking(processor)
    text = processor.apply_chat_template(chat, add_generation_prompt=True, **options)
    return f"{text} {answer}" if answer and not text[-1].isspace() else text + answer


def without_thinking(processor: Any) -> dict[str, bool]:
    """Options for a chat template, so that a reasoning model answers at once."""
    return {"enable_thinking": False} if "enable_thinking" in str(processor.chat_template) else {}
