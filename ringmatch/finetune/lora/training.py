"""LoRA on a vision-language model. The output folder works as a MODEL."""

from collections.abc import Callable, Iterable, Sequence
from pathlib import Path
from typing import Any, Literal

import torch
from pydantic import Field
from safetensors.torch import save_file
from torch import Tensor

from ringmatch.data.cache import content_key
from ringmatch.data.records import Record
from ringmatch.errors import InputError
from ringmatch.finetune.loop import CHECKPOINT, History, Schedule, train
from ringmatch.finetune.lora.targets import target_layers, trains_vision
from ringmatch.models.device import best_device
from ringmatch.models.lvlm.local import LocalLvlm
from ringmatch.models.lvlm.source import ADAPTER_CONFIG, ADAPTER_WEIGHTS
from ringmatch.prompts.render import Role, Template

RECIPE_FILE = "recipe.json"
LARGE_PARAMETERS = 1e9
VALIDATION_SHARE = 0.1
MAX_VALIDATION_EXAMPLES = 96


class Recipe(Record):
    format_version: Literal[1] = 1
    model: str = Field(description="A base model, or an adapter to go on from")
    prompt: str | None = None
    rank: int = Field(8, gt=0)
    vision_blocks: int = Field(0, ge=0, description="How many of the last ones are tuned too")
    schedule: Schedule


class Tuning:
    """A local model with a trainable adapter, and the prompt it is to learn."""

    def __init__(self, role: Role, recipe: Recipe) -> None:
        from peft import LoraConfig, get_peft_model

        if recipe.model.startswith("openai:"):
            raise InputError(f"{recipe.model}: an API model cannot be tuned here. Give hf:ID.")
        self.role, self.recipe, self.lvlm = role, recipe, LocalLvlm(recipe.model)
        self.template = Template.load(role, recipe.prompt or self.lvlm.default_prompt(role))
        self.lvlm.processor  # noqa: B018  refuses an unsuitable model before its weights download
        network = self.lvlm.source.load_network(trainable=True)
        if self.lvlm.source.adapter is None:
            torch.manual_seed(recipe.schedule.seed)
            layers = target_layers(network, recipe.vision_blocks)
            config = LoraConfig(r=recipe.rank, lora_alpha=2 * recipe.rank, target_modules=layers)
            network = get_peft_model(network, config)
        # With a large model, a card runs out of memory before it runs out of time.
        if best_device().type == "cuda" and network.num_parameters() > LARGE_PARAMETERS:
            network.gradient_checkpointing_enable({"use_reentrant": False})
        self.lvlm.network = network
        self.lvlm.encoder.trains_vision = trains_vision(network)

    def fit[Example](
        self,
        batch_loss: Callable[[list[Example]], Tensor],
        examples: Sequence[Example],
        validate: Callable[[], dict[str, float]] | None,
        data_ids: Iterable[str],
        out: Path,
        finish: Callable[[], None] | None = None,
    ) -> History:
        """`finish` may add files, before the folder is marked whole."""
        from accelerate import Accelerator

        if (out / ADAPTER_CONFIG).exists() and not (out / "history.json").exists():
            raise InputError(f"{out}: it already holds an adapter. Choose another --out.")
        made_of = [self.role, self.lvlm.revision, self.template.hash, str(self.recipe.rank)]
        made_of += [f"{self.recipe.vision_blocks} vision blocks"] * bool(self.recipe.vision_blocks)
        identity = content_key(*made_of, *data_ids)
        network, schedule = self.lvlm.network, self.recipe.schedule
        if not (out / CHECKPOINT).exists():
            out.mkdir(parents=True, exist_ok=True)
            (out / RECIPE_FILE).write_text(self.recipe.model_dump_json(indent=1))
        history = train(network, batch_loss, examples, schedule, out, validate, identity)
        if Accelerator().is_main_process:
            if finish:
                finish()
            self._save(network, out)
        return history

    def _save(self, network: Any, out: Path) -> None:
        """In peft's layout, at half the size; the config comes last and marks the folder whole."""
        from peft import get_peft_model_state_dict

        weights = get_peft_model_state_dict(network, save_embedding_layers=False)
        halved = {name: tensor.half().cpu() for name, tensor in weights.items()}
        save_file(halved, out / ADAPTER_WEIGHTS, {"format": "pt"})
        (out / f"{self.role}.jinja").write_text(self.template.source, "utf-8")
        network.peft_config["default"].base_model_name_or_path = self.lvlm.source.base
        network.peft_config["default"].save_pretrained(out)


def began_in_first_release(out: Path) -> bool:
    return (out / CHECKPOINT).exists() and not (out / RECIPE_FILE).exists()


def hold_out(
    places: Sequence[str], most: int = MAX_VALIDATION_EXAMPLES
) -> tuple[list[int], list[int]]:
    """Indices to train and to validate on, with no place on both sides."""
    shuffled = sorted(set(places), key=content_key)
    held = set(shuffled[: max(1, round(VALIDATION_SHARE * len(shuffled)))])
    held = held if len(shuffled) > 1 else set()
    validation = [index for index, place in enumerate(places) if place in held]
    stride = len(validation) // most + 1
    return [index for index, place in enumerate(places) if place not in held], validation[::stride]
