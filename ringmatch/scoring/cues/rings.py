"""The photo's depth ring, against the ring of every place in a map or an aerial image."""

import math
from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import Path
from typing import ClassVar

import torch
import torch.nn.functional as F
from torch import Tensor

from ringmatch.data.records import Against
from ringmatch.geo.frames import Grid
from ringmatch.geo.layout import CELL_M, COARSE_CELL_M
from ringmatch.models.trust import Trust, load_trust
from ringmatch.scoring.cues import LAST_LEVEL, NamedCue, Poses, lacks_region
from ringmatch.scoring.scene import Scene
from ringmatch.scoring.volume import averaged
from ringmatch.scoring.walls.field import BLOCK_CELLS, Block, block_lattice, blocks_over
from ringmatch.scoring.walls.harmonics import photo_spectra, pose_scores
from ringmatch.scoring.walls.reader import Reader
from ringmatch.scoring.walls.usual import Usual, usual_fit

KEPT_BLOCKS = 400  # of one photo's scores
SMALL_REGION_M = 200.0  # coarse rings would save it little, and their blocks reach far past it


class RingsCue(NamedCue):
    NAMES: ClassVar[dict[Against, str]] = {"map": "map", "aerial": "outlines"}
    wall_share = 1.0

    def __init__(self, against: Against, reader: Reader, calibration: Path | None) -> None:
        self.name, self.against, self.reader = self.NAMES[against], against, reader
        self._calibration = calibration

    def applies(self, scene: Scene) -> bool:
        return (scene.map_file if self.against == "map" else scene.aerial) is not None

    def score(self, scene: Scene, poses: Poses) -> Tensor:
        weight = self._trust(scene).weight
        return self.above_usual(scene, poses, weight) + weight * self.usual(scene).nats

    def look_alike(self, scene: Scene) -> float:
        usual, trust = self.usual(scene), self._trust(scene)
        on_the_whole = trust.weight * usual.nats + math.log(usual.standing)
        return on_the_whole + trust.look_alike(usual.boldness)

    def usual(self, scene: Scene) -> Usual:
        def measure() -> Usual:
            site, (east_m, north_m) = self.reader.site(scene, self.against)
            box, cell_m = scene.box.moved(east_m, north_m), _ring_cell_m(scene, COARSE_CELL_M, 0)
            return usual_fit(self.reader.reading(scene, self.against), site, box, cell_m)

        return scene.remembered((self, Usual), measure)

    def above_usual(self, scene: Scene, poses: Poses, weight: float) -> Tensor:
        """The weighted fit, plus the log of how likely a camera is to stand there.

        It is NaN on unknown ground, so that it neither draws the answer in nor pushes it out.
        """
        site, (east_m, north_m) = self.reader.site(scene, self.against)
        grid = poses.grid
        wanted = replace(grid, west_m=grid.west_m + east_m, north_m=grid.north_m + north_m)
        cell_m = _ring_cell_m(scene, grid.cell_m, poses.level)
        box = wanted.box.padded(cell_m / 2)
        own = Grid.covering(block_lattice(box, cell_m).box, cell_m)
        fits = scene.remembered(self, partial(_Fits.of, self, scene))
        scores = torch.empty(len(poses.headings_deg), *own.shape)
        for block in blocks_over(site, box, cell_m, scene.prior.wider_box):
            scores[:, *_cells(own, block)] = weight * fits.over(block, poses) + block.standing.log()
        known, best = ~scores[:1].isnan(), scores.nan_to_num(-torch.inf).max()
        likelihoods = averaged((scores - best).exp().nan_to_num(0), own, wanted)
        known_share = averaged(known.float(), own, wanted)
        ratios = (likelihoods / known_share).clamp(min=1e-30).log() + best
        return ratios.where(known_share >= 0.5, torch.nan)

    def _trust(self, scene: Scene) -> Trust:
        load = partial(load_trust, self.against, self._calibration, scene.place)
        return scene.remembered((self, Trust), load)


@dataclass(frozen=True)
class _Fits:
    """One photo against any block. The products are kept, since each level of zoom asks again."""

    photo: dict[bool, Tensor]  # its spectra, mirrored or not
    scale_logits: Tensor
    usual_nats: float
    products: dict[tuple[Grid, bool], Tensor] = field(default_factory=dict)

    @classmethod
    def of(cls, cue: RingsCue, scene: Scene) -> _Fits:
        reading = cue.reader.reading(scene, cue.against)
        photo = {way: photo_spectra(reading, way) for way in (False, True)}
        return cls(photo, cue.reader.head.scale_logits, cue.usual(scene).nats)

    def over(self, block: Block, poses: Poses) -> Tensor:
        """A map may be out of date, and a roof misread, so a poor fit is no worse than usual."""
        if (products := self.products.get((block.grid, poses.mirrored))) is None:
            products = block.matched(self.photo[poses.mirrored])
            if len(self.products) < KEPT_BLOCKS:
                self.products[block.grid, poses.mirrored] = products
        nats = pose_scores(products, poses.headings_deg, self.scale_logits)
        fit = torch.zeros(len(poses.headings_deg), block.standing.numel())
        fit.index_copy_(1, block.outdoors, F.softplus(nats - self.usual_nats).cpu())
        return fit.unflatten(1, block.grid.shape)


class AdaptedRingsCue(RingsCue):
    """With a head that `train matcher` wrote."""

    def __init__(self, against: Against, reader: Reader, calibration: Path | None) -> None:
        super().__init__(against, reader, calibration)
        self.name = "matcher"
        reader.head  # noqa: B018 (a damaged file is refused before any search)

    def applies(self, scene: Scene) -> bool:
        if not super().applies(scene):
            raise lacks_region(scene, self.against)
        return True


def _ring_cell_m(scene: Scene, wanted_m: float, level: int) -> float:
    """Coarse rings rank places nearly as well, and those of a wide region fit in memory."""
    if scene.box.side_m <= SMALL_REGION_M or level == LAST_LEVEL:
        return CELL_M
    wide = len(scene.box.tiles()) > 1
    return COARSE_CELL_M if wide or wanted_m >= COARSE_CELL_M else CELL_M


def _cells(whole: Grid, block: Block) -> tuple[slice, slice]:
    left, top = map(round, whole.to_cells(block.grid.west_m, block.grid.north_m))
    return slice(top, top + BLOCK_CELLS), slice(left, left + BLOCK_CELLS)
