"""Training the photo head: each photo must pick out its own tile, and its pose there."""

import math
from collections import Counter, defaultdict
from dataclasses import dataclass
from itertools import repeat
from pathlib import Path

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor, nn

from ringmatch.data.cache import content_key
from ringmatch.data.records import Against
from ringmatch.finetune.loop import History, Schedule, train
from ringmatch.finetune.losses import near_fix
from ringmatch.finetune.matcher.data import Example
from ringmatch.finetune.matcher.recipes import (
    HEADED,
    Item,
    Recipe,
    batched,
    draw,
    photos_of,
    recipe_loss,
)
from ringmatch.finetune.matcher.rivals import Rivals
from ringmatch.finetune.matcher.tiles import Look, Places, Tile, stored_tile
from ringmatch.finetune.matcher.views import stored_views
from ringmatch.finetune.store import Stored
from ringmatch.geo.layout import CHANNELS, WALL_CLASSES
from ringmatch.models.backbone import Backbone, load_backbone
from ringmatch.models.device import fast_arithmetic
from ringmatch.models.heads import MATCHER_FILE, load_photo_head
from ringmatch.models.matcher.card import HeadCard, write_card
from ringmatch.models.photo_head import GROUND_CHANNELS, Band, PhotoHead, Reading
from ringmatch.models.weight_files import save_weights
from ringmatch.progress import track
from ringmatch.scoring.bands import BAND_BLOCKS
from ringmatch.scoring.volume import PoseVolume
from ringmatch.scoring.walls.harmonics import matched, photo_spectra, pose_scores, ring_at

# Longer runs learn a few hundred panoramas by heart, and do worse in other streets.
FRESH = Schedule(
    steps=1100, batch_size=16, learning_rate=2e-3, weight_decay=0.05, checkpoint_steps=200
)
ADAPTING = FRESH.model_copy(update={"steps": 300, "learning_rate": 5e-4})
HEADINGS_DEG = torch.arange(0.0, 360.0, 10.0)
ELSEWHERE_ODDS = 50.0  # the rest of a region, against one tile
WALL_WEIGHT, GROUND_WEIGHT = 3.0, 6.0
ENOUGH_PHOTOS = 1900  # a larger DATA is drawn from no more often than one of this size
VIEWS_A_DATA, VIEWS_A_PHOTO = 4400, (2, 8)
MAP_LOOKS: dict[Look, float] = {"whole": 0.45, "outlines": 0.15, "image": 0.4}


@dataclass(frozen=True)
class Lesson:
    example: Example
    views: list[Stored]
    tile: Tile

    def band(self, backbone: Backbone, look: Look) -> Band:
        view = self.views[draw(len(self.views))].read(backbone.device)
        against: Against = "aerial" if look == "image" else "map"
        return Band(**view, camera_height_m=self.example.camera_height_m, against=against)


class Learner(nn.Module):
    """The head, and for each DATA a network that learns where its cameras tend to stand.

    Those are thrown away, so that the head gains nothing by guessing "at a junction".
    """

    def __init__(self, head: PhotoHead, collections: int) -> None:
        super().__init__()
        self.head = head
        self.habits = nn.ModuleList(
            nn.Sequential(nn.Linear(CHANNELS, 16), nn.SiLU(), nn.Linear(16, 1))
            for _ in range(collections)
        )

    def volume(
        self, reading: Reading, lesson: Lesson, own: Places, rivals: Tensor
    ) -> tuple[PoseVolume, Tensor]:
        """The scores on a photo's tile, and the log-probability that it is on that tile at all."""
        spectra, cells = torch.cat([own.spectra, rivals], 2), len(own.standing)
        scores = pose_scores(
            matched(photo_spectra(reading), spectra), HEADINGS_DEG, self.head.scale_logits
        )
        habit = self.habits[lesson.example.collection]
        scores = scores + habit(4 * spectra[0, :CHANNELS].T.float()).T
        here = scores[:, :cells] + (own.standing / own.standing.sum()).log()
        elsewhere = scores[:, cells:].logsumexp((0, 1)) + math.log(ELSEWHERE_ODDS / rivals.shape[2])
        grid = lesson.tile.grid
        volume = PoseVolume(here.unflatten(1, grid.shape), HEADINGS_DEG, grid)
        return volume, F.logsigmoid(here.logsumexp((0, 1)) - elsewhere)


def train_head(
    items: list[Item],
    recipe: Recipe,
    gps_radius_m: float,
    schedule: Schedule,
    out: Path,
    from_scratch: bool = False,
    features: Path | None = None,
) -> History:
    """Runs that name one folder of `features` share their encoded photos."""
    backbone, features = load_backbone(None), features or out / "features"
    lessons = _lessons([own for own, _ in items], gps_radius_m, backbone, features)
    tiles = defaultdict(list)
    for lesson in lessons.values():
        tiles[lesson.example.collection].append(lesson.tile)
    looks = _looks({collection: own[0].against for collection, own in tiles.items()})
    rivals = {number: Rivals(own, looks[number], schedule.seed) for number, own in tiles.items()}
    torch.manual_seed(schedule.seed)
    head = _fresh([*lessons.values()], backbone) if from_scratch else _shipped()
    learner = Learner(head, max(tiles) + 1).to(backbone.device)

    def batch_loss(batch: list[Item]) -> Tensor:
        examples, rng = photos_of(batch), np.random.default_rng(draw(2**31))
        taught = [lessons[id(example)] for example in examples]
        shown = [_drawn(looks[example.collection], rng) for example in examples]
        with fast_arithmetic():
            readings = head([*map(Lesson.band, taught, repeat(backbone), shown)])
        volumes, total = [], torch.zeros((), device=backbone.device)
        for lesson, look, reading in zip(taught, shown, readings, strict=True):
            own = lesson.tile.places(look, rng)
            others = rivals[lesson.example.collection].drawn(lesson.tile, look, rng)
            volume, log_here = learner.volume(reading, lesson, own, others)
            volumes.append(volume)
            total = total - log_here
            if recipe in HEADED and own.whole:
                total = total + _ring_loss(reading, volume, own, lesson.example, gps_radius_m)
        return total / len(examples) + recipe_loss(recipe, gps_radius_m, examples, volumes)

    kinds = {own.region.against for own, _ in items}
    card = HeadCard(against=kinds.pop() if len(kinds) == 1 else "both", recipe=recipe)
    run = card.model_dump_json(), str(gps_radius_m), str(from_scratch)
    identity = content_key(*run, *(own.label for own, _ in items))
    schedule = batched(schedule, recipe)
    history = train(learner, batch_loss, _balanced(items), schedule, out, identity=identity)
    save_weights(out / MATCHER_FILE, head.state_dict(), head.settings, backbone)
    write_card(out, card)
    return history


def _lessons(
    examples: list[Example], gps_radius_m: float, backbone: Backbone, folder: Path
) -> dict[int, Lesson]:
    """By the `id` of each example. A small DATA is encoded in more ways."""
    counts, lessons = Counter(example.collection for example in examples), {}
    for example in track(examples, "Encoding photos"):
        count = int(np.clip(VIEWS_A_DATA // counts[example.collection], *VIEWS_A_PHOTO))
        views = stored_views(example.case.query, count, backbone, folder)
        lessons[id(example)] = Lesson(example, views, stored_tile(example, gps_radius_m, folder))
    return lessons


def _looks(regions: dict[int, Against]) -> dict[int, dict[Look, float]]:
    """How often each DATA's tiles get each look. Maps pose as images only if images are taught."""
    of_maps = dict(MAP_LOOKS)
    if "aerial" not in regions.values():
        del of_maps["image"]
    return {number: of_maps if kind == "map" else {"image": 1} for number, kind in regions.items()}


def _drawn(shares: dict[Look, float], rng: np.random.Generator) -> Look:
    weights = np.array([*shares.values()])
    return [*shares][rng.choice(len(shares), p=weights / weights.sum())]


def _balanced(items: list[Item]) -> list[Item]:
    """With the photos of the smaller DATA repeated."""
    counts = Counter(own.collection for own, _ in items)
    shares = {number: min(ENOUGH_PHOTOS / count, 1) for number, count in counts.items()}
    least = min(shares.values())
    return [item for item in items for _ in range(round(shares[item[0].collection] / least))]


def _fresh(lessons: list[Lesson], backbone: Backbone) -> PhotoHead:
    head = PhotoHead(len(BAND_BLOCKS) * backbone.channels)
    sample = lessons[:: max(1, len(lessons) // 100)]
    means = [lesson.band(backbone, "whole").tokens.float().mean((1, 2)) for lesson in sample]
    head.token_mean.copy_(torch.stack(means).mean(0))
    for layer in head.nats, head.image_nats:
        layer.weight.data *= 0.1  # it starts with no opinion
    return head


def _shipped() -> PhotoHead:
    """A copy, since searches in this process share the loaded one."""
    shipped = load_photo_head()[0]
    head = PhotoHead(**shipped.settings)
    head.load_state_dict(shipped.state_dict())
    return head


def _ring_loss(
    reading: Reading, volume: PoseVolume, own: Places, example: Example, gps_radius_m: float
) -> Tensor:
    """What each bearing should show, from where the photo now seems to be taken."""
    with torch.no_grad():
        turn = round(example.fix.heading_deg * len(HEADINGS_DEG) / 360) % len(HEADINGS_DEG)
        scores = volume.scores[turn] + near_fix(volume, example.fix, gps_radius_m)
        spectrum = own.spectra.float() @ scores.flatten().softmax(0)
        ring = ring_at(spectrum, reading.azimuths_deg + example.fix.heading_deg).clamp(0, 1)
        walls, ground = ring[:, :WALL_CLASSES], ring[:, WALL_CLASSES:][:, :GROUND_CHANNELS]
        walls = F.normalize(torch.cat([walls, (1 - walls.sum(1, keepdim=True)).relu()], 1), p=1)
    wall_errors = F.cross_entropy(reading.wall_logits, walls, reduction="none")
    ground_errors = F.binary_cross_entropy_with_logits(
        reading.ground_logits, ground, reduction="none"
    )
    errors = WALL_WEIGHT * wall_errors + GROUND_WEIGHT * ground_errors.mean(1)
    return (errors @ reading.shares) / reading.shares.sum().clamp(min=1e-3).sqrt()
