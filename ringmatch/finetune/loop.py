"""The one training loop: it validates, checkpoints, resumes and plots the loss."""

import math
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any, Literal

import numpy as np
import torch
from pydantic import Field
from torch import Tensor, nn

from ringmatch.data.files import replacing
from ringmatch.data.records import Record
from ringmatch.errors import InputError
from ringmatch.models.device import best_device
from ringmatch.progress import track

CHECKPOINT = "checkpoint.pt"
WARMUP_SHARE = 0.05
MAX_GRADIENT_NORM = 1.0


class Schedule(Record):
    steps: int = Field(gt=0)
    batch_size: int = Field(8, gt=0, description="Examples a step, on each device")
    learning_rate: float = Field(1e-3, gt=0, description="The peak, between warm-up and decay")
    weight_decay: float = Field(0.01, ge=0)
    checkpoint_steps: int = Field(100, gt=0, description="Also the steps between validations")
    seed: int = 0


class History(Record):
    """What a run was given and how it went."""

    format_version: Literal[1] = 1
    schedule: Schedule
    examples: int
    identity: str
    losses: list[float] = Field(default_factory=list)
    validations: dict[int, dict[str, float]] = Field(default_factory=dict)


class _Objective(nn.Module):
    """Gradients are shared between devices only for work done inside a module's `forward`."""

    def __init__(self, model: nn.Module, batch_loss: Callable[[list[Any]], Tensor]) -> None:
        super().__init__()
        self.model, self.batch_loss = model, batch_loss

    def forward(self, batch: list[Any]) -> Tensor:
        return self.batch_loss(batch)


def train[Example](
    model: nn.Module,
    batch_loss: Callable[[list[Example]], Tensor],
    examples: Sequence[Example],
    schedule: Schedule,
    out: Path,
    validate: Callable[[], dict[str, float]] | None = None,
    identity: str = "",
) -> History:
    """Fit the parameters that require gradients, in place, and leave the model in eval mode.

    Torch's generator is seeded at each step, so a run that draws its augmentation from it resumes
    to the same weights. A checkpoint in `out` is resumed only if the schedule, the number of
    examples and `identity` (whatever else defines the run) are the same.
    """
    from accelerate import Accelerator

    if not len(examples):
        raise InputError(f"{out}: there is nothing to train on. Give at least one usable example.")
    out.mkdir(parents=True, exist_ok=True)
    accelerator = Accelerator(cpu=best_device().type == "cpu")
    trained = [parameter for parameter in model.parameters() if parameter.requires_grad]
    objective, optimizer = accelerator.prepare(
        _Objective(model, batch_loss),
        torch.optim.AdamW(trained, weight_decay=schedule.weight_decay),
    )
    history = History(schedule=schedule, examples=len(examples), identity=identity)
    history = _resume(out, history, model, optimizer)
    for step in track(range(len(history.losses), schedule.steps), "Training"):
        turn = step * accelerator.num_processes + accelerator.process_index
        torch.manual_seed(schedule.seed * 2**32 + turn)
        for group in optimizer.param_groups:
            group["lr"] = schedule.learning_rate * _rate_share(step, schedule.steps)
        objective.train()
        loss = objective([examples[index] for index in _batch(turn, len(examples), schedule)])
        if not loss.isfinite():
            raise FloatingPointError(f"The loss is {loss.item()} at step {step + 1}.")
        accelerator.backward(loss)
        accelerator.clip_grad_norm_(trained, MAX_GRADIENT_NORM)
        optimizer.step()
        optimizer.zero_grad()
        history.losses.append(accelerator.reduce(loss.detach(), "mean").item())
        due = (step + 1) % schedule.checkpoint_steps == 0 or step + 1 == schedule.steps
        if due and accelerator.is_main_process:
            if validate:
                model.eval()
                with torch.no_grad():
                    history.validations[step + 1] = validate()
            _save(out, history, model, optimizer)
    if accelerator.is_main_process:
        _plot(history, out / "loss.png")
    model.eval()
    return history


def _rate_share(step: int, steps: int) -> float:
    warmed = min(1.0, (step + 1) / (WARMUP_SHARE * steps))
    return warmed * (1 + math.cos(math.pi * step / steps)) / 2


def _batch(turn: int, count: int, schedule: Schedule) -> list[int]:
    """A slice of an endless run of shuffled epochs, computed from its number alone."""
    first_epoch, start = divmod(turn * schedule.batch_size, count)
    end = start + schedule.batch_size
    epochs = range(first_epoch, first_epoch + math.ceil(end / count))
    orders = [np.random.default_rng([schedule.seed, epoch]).permutation(count) for epoch in epochs]
    return np.concatenate(orders)[start:end].tolist()


def _save(out: Path, history: History, model: nn.Module, optimizer: torch.optim.Optimizer) -> None:
    changing = {
        name: tensor
        for name, tensor in model.state_dict(keep_vars=True).items()
        if tensor.requires_grad or not isinstance(tensor, nn.Parameter)
    }
    state = {"history": history.model_dump(), "model": changing, "adam": optimizer.state_dict()}
    with replacing(out / CHECKPOINT, binary=True) as file:
        torch.save(state, file)
    (out / "history.json").write_text(history.model_dump_json())


def _resume(
    out: Path, fresh: History, model: nn.Module, optimizer: torch.optim.Optimizer
) -> History:
    if not (out / CHECKPOINT).exists():
        return fresh
    state = torch.load(out / CHECKPOINT, map_location="cpu")
    history = History.model_validate(state["history"])
    if history.model_copy(update={"losses": [], "validations": {}}) != fresh:
        raise InputError(
            f"{out}: it holds a run with other data or settings. "
            "Repeat that run's command to resume it, or choose another --out."
        )
    model.load_state_dict(state["model"], strict=False)
    optimizer.load_state_dict(state["adam"])
    return history


def _plot(history: History, path: Path) -> None:
    from matplotlib.figure import Figure

    names = sorted({name for scores in history.validations.values() for name in scores})
    figure = Figure((9 if names else 5, 3.5), layout="constrained")
    panels = figure.subplots(1, 2 if names else 1, squeeze=False)[0]
    steps, window = np.arange(len(history.losses)) + 1, max(1, len(history.losses) // 25)
    smooth = np.convolve(history.losses, np.ones(window) / window, "valid")
    panels[0].plot(steps, history.losses, color="0.8")
    panels[0].plot(steps[window - 1 :], smooth)
    panels[0].set(xlabel="step", title="training loss")
    for name in names:
        values = [scores[name] for scores in history.validations.values()]
        panels[1].plot(list(history.validations), values, marker="o", label=name)
        panels[1].set(xlabel="step", title="validation")
        panels[1].legend()
    figure.savefig(path)
