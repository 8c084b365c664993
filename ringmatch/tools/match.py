"""Every kind of evidence, added into one pose volume."""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace

import torch
from torch import Tensor

from ringmatch.data.records import Pose
from ringmatch.geo.frames import Box, Grid, turn_deg
from ringmatch.models.calibration import BAND_KINDS, KINDS
from ringmatch.tools.aerial_features import TOKEN_M
from ringmatch.tools.aerial_match import AerialMatcher
from ringmatch.tools.aerial_region import patch_grid
from ringmatch.tools.scene import Scene
from ringmatch.tools.volume import PoseVolume

Source = Callable[[Grid, Tensor], PoseVolume]
"""Another kind of evidence, such as a map: a grid and headings -> log-scores."""

TAG_TRUST = 0.75
TAG_SPREAD_DEG = 10.0
OUTSIDE_ODDS = 0.07


@dataclass(frozen=True)
class Stage:
    """What is compared at one level of zoom, and how finely."""

    kinds: tuple[str, ...]
    cell_m: float
    step_deg: float
    reach_steps: int  # either side of a branch's heading


STAGES = (
    Stage(BAND_KINDS, TOKEN_M, 10.0, 1),
    Stage(KINDS[:3], TOKEN_M, 10.0, 1),
    Stage(KINDS[:4], TOKEN_M / 2, 6.0, 1),
    Stage(KINDS, TOKEN_M / 4, 4.0, 2),
)


WHOLE_REGION = Stage(BAND_KINDS, TOKEN_M / 4, 4.0, 0)  # for fusing a sequence


class PoseScorer:
    """A score is a log-prior plus log-likelihood ratios, so all stages share one scale."""

    def __init__(
        self, scene: Scene, aerial: AerialMatcher | None, sources: dict[str, Source]
    ) -> None:
        self.scene, self.aerial, self.sources = scene, aerial, sources
        self._typical: dict[str, float] = {}

    @property
    def null_score(self) -> float:
        """The log-weight of the photo matching nowhere in the region."""
        if self.aerial:
            return self.aerial.null_score
        # A map scores 0 where it fits no better than a look-alike would.
        return math.log(OUTSIDE_ODDS + math.exp(-self._typical.get("map", math.inf)))

    def volume(self, box: Box, stage: Stage, heading_deg: float | None = None) -> PoseVolume:
        """Over a box, about a branch's heading or else over every heading that is possible."""
        if self.sources:  # outlines are thin: their peaks would fall between the coarsest cells
            stage = replace(stage, cell_m=min(stage.cell_m, TOKEN_M / 2))
        grid, headings_deg = Grid.covering(box, stage.cell_m), self._headings(stage, heading_deg)
        scores = self._prior(grid, headings_deg, stage.step_deg)
        if self.aerial:
            scores = scores + self._appearance(stage, grid, headings_deg)
            scores -= math.log(self.aerial.region.imagery_share)
            scores = scores.where(self.aerial.region.has_imagery(grid), -torch.inf)
        for name in self.sources:
            scores = scores + self._likelihood_ratio(name, grid, headings_deg)
        return PoseVolume(scores, headings_deg, grid)

    def explain(self, pose: Pose) -> tuple[dict[str, float], float]:
        """What each kind of evidence adds at a pose, and the camera's likeliest height there."""
        grid = patch_grid(pose, 0, STAGES[-1].cell_m)
        heading = torch.tensor([pose.heading_deg])
        nats = {name: float(self._likelihood_ratio(name, grid, heading)) for name in self.sources}
        if not self.aerial:
            return nats, self.scene.camera_height_m
        heights_m = list(self.scene.height_prior)
        parts = self.aerial.parts(pose, heights_m)
        best = int((sum(parts.values()) + self._height_log_prior()).argmax())
        return {kind: float(part[best]) for kind, part in parts.items()} | nats, heights_m[best]

    def _headings(self, stage: Stage, about_deg: float | None) -> Tensor:
        scene = self.scene
        if scene.heading_known:
            return torch.tensor([scene.heading_deg])
        if about_deg is not None:
            return (
                about_deg + torch.arange(-stage.reach_steps, stage.reach_steps + 1) * stage.step_deg
            )
        if scene.heading_deg is None or scene.heading_tolerance_deg is None:
            return torch.arange(0, 360, stage.step_deg)
        steps = min(scene.heading_tolerance_deg, 179) // stage.step_deg
        return scene.heading_deg + torch.arange(-steps, steps + 1) * stage.step_deg

    def _prior(self, grid: Grid, headings_deg: Tensor, step_deg: float) -> Tensor:
        """The log-probability of each pose before the photo is looked at."""
        scene = self.scene
        if scene.heading_known:
            shares = torch.ones(1)
        elif scene.heading_tolerance_deg:
            off_deg = turn_deg(scene.heading_deg, headings_deg).abs()
            allowed = off_deg <= max(scene.heading_tolerance_deg, float(off_deg.min()))
            shares = allowed * min(1.0, step_deg / (2 * scene.heading_tolerance_deg))
        else:
            shares = torch.full_like(headings_deg, step_deg / 360)
            if scene.tagged_heading_deg is not None:
                off = turn_deg(scene.tagged_heading_deg, headings_deg) / TAG_SPREAD_DEG
                tagged = (-0.5 * off**2).exp() * step_deg / (TAG_SPREAD_DEG * math.sqrt(math.tau))
                shares = shares.lerp(tagged, TAG_TRUST)
        inside = torch.tensor(scene.box.padded(grid.cell_m / 4).contains(*grid.centres_m()))
        cell_share = grid.cell_m**2 / (scene.box.width_m * scene.box.height_m)
        return shares.log()[:, None, None] + (inside * cell_share).log()

    def _appearance(self, stage: Stage, grid: Grid, headings_deg: Tensor) -> Tensor:
        """A wrong height barely moves the coarse scores, so only the last stage tries them all."""
        assert self.aerial
        usual_m, *others_m = self.scene.height_prior
        # What another height changes is much the same at every heading of a branch.
        middle = slice(len(headings_deg) // 2, len(headings_deg) // 2 + 1)
        tried = {usual_m: headings_deg}
        if stage.kinds == KINDS:
            tried |= dict.fromkeys(others_m, headings_deg[middle])
        usual, *others = self.aerial.scores(stage.kinds, grid, tried)
        if not others:
            return usual
        scores = torch.stack([usual, *(usual + other - usual[middle] for other in others)])
        return (scores + self._height_log_prior()[:, None, None, None]).logsumexp(0)

    def _height_log_prior(self) -> Tensor:
        return torch.tensor(list(self.scene.height_prior.values())).log()

    def _likelihood_ratio(self, name: str, grid: Grid, headings_deg: Tensor) -> Tensor:
        """A source's scores against their mean over the first, widest, area it was asked about."""
        scores = self.sources[name](grid, headings_deg).scores
        if name not in self._typical:
            self._typical[name] = float(scores.flatten().logsumexp(0)) - math.log(scores.numel())
        return scores - self._typical[name]
