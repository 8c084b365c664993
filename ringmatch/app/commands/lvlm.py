"""ringmatch train verifier, train sampler and prompt"""

import sys
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Literal

from typer import Argument, Option

if TYPE_CHECKING:
    from ringmatch.data.pairs import PairFolder
    from ringmatch.finetune.loop import History

SMOLVLM = "hf:HuggingFaceTB/SmolVLM-256M-Instruct"
Out = Annotated[Path, Option(help="The folder to write; a stopped run resumes there.")]
Base = Annotated[str, Option(help="hf:ID, or a folder that `train` wrote, to go on from it.")]
PromptName = Annotated[
    str | None, Option(help="paper, pictures, compact or a file. Default: the model's own.")
]
Steps = Annotated[int, Option(min=1)]
BatchSize = Annotated[int, Option(min=1, help="Examples a step, on each device.")]
LearningRate = Annotated[float, Option(min=1e-9, max=1)]
Rank = Annotated[int, Option(min=1, help="Of a new adapter.")]
Seed = Annotated[int, Option(min=0, max=2**30)]


def train_verifier(
    data: Annotated[list[str], Argument(help="Folders of pairs, manifests or datasets.")],
    out: Out,
    model: Base = SMOLVLM,
    prompt: PromptName = None,
    steps: Steps = 360,
    batch_size: BatchSize = 4,
    learning_rate: LearningRate = 7e-4,
    rank: Rank = 8,
    vision_blocks: Annotated[
        int, Option(min=0, help="Of a new adapter: also tune this many, and the connector.")
    ] = 4,
    seed: Seed = 0,
) -> None:
    """Tune a vision-language model with LoRA to pick the true place of a hard pair."""
    from ringmatch.finetune.loop import Schedule
    from ringmatch.finetune.lora import verifier as lora_verifier
    from ringmatch.finetune.lora.training import Recipe

    schedule = Schedule(steps=steps, batch_size=batch_size, learning_rate=learning_rate, seed=seed)
    recipe = Recipe(
        model=model, prompt=prompt, rank=rank, vision_blocks=vision_blocks, schedule=schedule
    )
    folders = [_pairs(each, out) for each in data]
    _report(lora_verifier.train_verifier(folders, recipe, out), out)


def train_sampler(
    data: Annotated[str, Argument(help="A manifest with true positions, or a dataset.")],
    out: Out,
    model: Base = SMOLVLM,
    prompt: PromptName = None,
    steps: Steps = 700,
    batch_size: BatchSize = 8,
    learning_rate: LearningRate = 1e-3,
    rank: Rank = 8,
    seed: Seed = 0,
) -> None:
    """Tune a vision-language model with LoRA to write the camera's place in a crop."""
    from ringmatch.data.datasets import open_cases
    from ringmatch.finetune.loop import Schedule
    from ringmatch.finetune.lora import sampler as lora_sampler
    from ringmatch.finetune.lora.training import Recipe

    schedule = Schedule(steps=steps, batch_size=batch_size, learning_rate=learning_rate, seed=seed)
    recipe = Recipe(model=model, prompt=prompt, rank=rank, schedule=schedule)
    _report(lora_sampler.train_sampler(open_cases(data), recipe, out), out)


def show_prompt(
    data: Annotated[
        str, Argument(help="Pairs, for a verifier's prompt; a manifest, for a sampler's.")
    ],
    out: Annotated[Path, Option(help="The folder for its images.")] = Path("prompt"),
    model: Annotated[str, Option(help="lvlm or a MODEL. No API is called.")] = "lvlm",
    prompt: PromptName = None,
    evidence: Literal["visual", "ring", "visual+ring"] = "visual+ring",
    index: Annotated[int, Option(min=0, help="Which pair or row, counted from 0.")] = 0,
) -> None:
    """Print the exact text that a model will get, and save its images."""
    from ringmatch.agent.preview import preview

    print(preview(data, index, model, prompt, evidence, out))


def _pairs(data: str, out: Path) -> PairFolder:
    """Cases are searched first, and their hard pairs kept with the adapter."""
    from accelerate import Accelerator

    from ringmatch.data.cache import content_key
    from ringmatch.data.datasets import open_cases
    from ringmatch.data.pairs import HEADER, PairFolder
    from ringmatch.evals.verify.hard_pairs import PairRules, build_pairs
    from ringmatch.models.device import best_device

    if Path(data, HEADER).is_file():
        return PairFolder(Path(data))
    folder = out / f"pairs-{content_key(data)[:8]}"
    with Accelerator(cpu=best_device().type == "cpu").main_process_first():
        built = build_pairs(open_cases(data), folder, rules=PairRules(test_fraction=0))
    print(
        f"{data}: {len(built.pairs)} pairs; {len(built.skipped)} cases gave none", file=sys.stderr
    )
    return PairFolder(folder)


def _report(history: History, out: Path) -> None:
    for name, value in history.validations.get(history.schedule.steps, {}).items():
        print(f"validation {name}: {value:.3f}")
    print(out)


COMMANDS = {"train verifier": train_verifier, "train sampler": train_sampler, "prompt": show_prompt}
