"""AutoCompass's recipes: which losses a set of photos has the labels for."""

from collections.abc import Callable
from functools import partial
from typing import Literal

import torch
from torch import Tensor

from ringmatch.data.records import Pose
from ringmatch.data.sfm import PoseFrame
from ringmatch.errors import InputError
from ringmatch.finetune import losses
from ringmatch.finetune.loop import Schedule
from ringmatch.finetune.matcher.data import Example, gps_fit, partners, sequences, turned_onto_gps
from ringmatch.scoring.volume import PoseVolume

Recipe = Literal["pose", "position", "gps", "headed", "unscaled", "metric", "georeferenced"]
SingleLoss = Callable[..., Tensor]
PairLoss = Callable[[PoseVolume, PoseVolume, tuple[Pose, Pose]], Tensor]
Item = tuple[Example, list[Example]]  # a photo, and those it may be paired with

IMPOSSIBLE_NATS = 100  # a wild GPS fix can put a pair's true shift beyond both tiles
HEADED = ("pose", "headed")
# For each recipe: the loss on a photo's fix, and the weighted losses on a pair's relative pose.
RECIPES: dict[Recipe, tuple[SingleLoss | None, dict[PairLoss, float]]] = {
    "pose": (losses.pose_loss, {}),
    "position": (losses.position_loss, {}),
    "gps": (losses.chunk_loss, {}),
    "headed": (losses.headed_chunk_loss, {}),
    "unscaled": (losses.chunk_loss, {losses.rotation_loss: 0.5}),
    "metric": (None, {losses.rotation_loss: 0.1, losses.distance_loss: 1}),
    "georeferenced": (None, {losses.rotation_loss: 0.1, losses.translation_loss: 1}),
}


def describe(recipe: Recipe) -> str:
    single, pair = RECIPES[recipe]
    terms = ({single: 1} if single else {}) | pair
    parts = (f"{weight:g} {loss.__name__}".removeprefix("1 ") for loss, weight in terms.items())
    return " + ".join(parts).replace("_loss", "").replace("_", " ")


def best_recipe(examples: list[Example], frame: PoseFrame) -> Recipe:
    """Relative poses are used when at least half of the photos have them.

    Metric poses count as georeferenced if nearly all of their sequences fit the GPS track.
    """
    groups = sequences(examples)
    posed = sum(map(len, groups))
    if 2 * posed < len(examples):
        return "gps"
    if frame == "metric" and sum(len(each) for each in groups if gps_fit(each)[1]) > 0.9 * posed:
        return "georeferenced"
    return frame


def training_items(examples: list[Example], recipe: Recipe, frame: PoseFrame) -> list[Item]:
    """The photos that have the labels a recipe needs."""
    if not RECIPES[recipe][1]:
        return [(each, []) for each in examples if each.has_heading or recipe not in HEADED]
    if frame == "unscaled" and recipe != "unscaled":
        raise InputError(f"--recipe {recipe}: these poses have no scale. Use unscaled or gps.")
    groups = sequences(examples)
    if recipe == "georeferenced" and frame == "metric":
        groups = [turned_onto_gps(group) for group in groups]
    return partners(groups)


def batched(schedule: Schedule, recipe: Recipe) -> Schedule:
    """A batch's size counts photos, so a pair takes two places."""
    size = max(1, schedule.batch_size // 2) if RECIPES[recipe][1] else schedule.batch_size
    return schedule.model_copy(update={"batch_size": size})


def photos_of(items: list[Item]) -> list[Example]:
    """Each item's own photo, and then for each a partner drawn at random."""
    return [own for own, _ in items] + [others[draw(len(others))] for _, others in items if others]


def recipe_loss(
    recipe: Recipe, gps_radius_m: float, examples: list[Example], volumes: list[PoseVolume]
) -> Tensor:
    """The examples are in the order of `photos_of`."""
    single, pair = RECIPES[recipe]
    if single in (losses.chunk_loss, losses.headed_chunk_loss):
        single = partial(single, radius_m=gps_radius_m)
    total = volumes[0].scores.new_zeros(())
    if single:
        total += sum(map(single, volumes, [each.fix for each in examples], strict=True)) / len(
            examples
        )
    poses, count = (
        [example.relative for example in examples if example.relative],
        len(examples) // 2,
    )
    for loss, weight in pair.items():
        labels = zip(poses[:count], poses[count:], strict=True)
        terms = torch.stack(list(map(loss, volumes[:count], volumes[count:], labels, strict=True)))
        total += weight * terms.clamp(max=IMPOSSIBLE_NATS).mean()
    return total


def draw(count: int) -> int:
    return int(torch.randint(count, ()))
