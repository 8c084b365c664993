"""Every cue, added into one pose volume."""

import math
from dataclasses import dataclass
from functools import cached_property

import torch
from torch import Tensor

from ringmatch.data.records import Pose
from ringmatch.geo.frames import Box, Grid
from ringmatch.parts import PartFailure
from ringmatch.scoring.cues import NamedCue, Poses, UsersCue
from ringmatch.scoring.prior import Slip
from ringmatch.scoring.scene import Scene
from ringmatch.scoring.volume import PoseVolume

NOWHERE_ODDS = 0.07  # where no cue can judge that


@dataclass(frozen=True)
class Stage:
    """How finely poses are scored at one level of zoom."""

    level: int
    cell_m: float
    step_deg: float
    reach_steps: int  # either side of a branch's heading


STAGES = (
    Stage(0, 3.5, 10.0, 1),
    Stage(1, 3.5, 10.0, 1),
    Stage(2, 1.75, 6.0, 1),
    Stage(3, 0.875, 4.0, 2),
)


class PoseScorer:
    """A score is a log-prior plus log-likelihood ratios, so all stages share one scale.

    Each cue's ratios are against its own mean over the whole region.
    """

    def __init__(self, scene: Scene, weights: dict[NamedCue, float]) -> None:
        self.scene = scene
        self.given_weights = {cue: each for cue, each in weights.items() if cue.applies(scene)}
        walls = math.hypot(*(cue.wall_share for cue in self.given_weights))
        self.weights = {
            cue: weight * (cue.wall_share / walls if cue.wall_share else 1)
            for cue, weight in self.given_weights.items()
        }
        self._first_headings_deg = scene.prior.headings_deg(STAGES[0].step_deg)
        self._first_level: dict[tuple[NamedCue, Grid], Tensor] = {}

    def volume(
        self, box: Box, stage: Stage, heading_deg: float | None = None, slip: Slip | None = None
    ) -> PoseVolume:
        """Over a box, about a branch's heading or else over every heading that is possible."""
        prior = self.scene.prior
        headings_deg = prior.headings_deg(stage.step_deg, slip)
        if heading_deg is not None and len(headings_deg) > 1:
            steps = torch.arange(-stage.reach_steps, stage.reach_steps + 1)
            headings_deg = heading_deg + steps * stage.step_deg
        poses = Poses(self._grid(box, stage), headings_deg, stage.level, slip == "mirrored")
        scores = prior.log_shares(poses.grid, headings_deg, stage.step_deg, slip)
        return PoseVolume(scores + self.evidence(poses), headings_deg, poses.grid)

    def evidence(self, poses: Poses) -> Tensor:
        """The log-likelihood ratios alone."""
        return sum((self._ratios(cue, poses) for cue in self.weights), torch.zeros(poses.shape))

    @cached_property
    def null_score(self) -> float:
        """The log-weight of the photo matching nowhere, by all the cues that can judge it."""
        judged = [
            weight * log_odds - self.typical[cue]
            for cue, weight in self.weights.items()
            if (log_odds := cue.look_alike(self.scene)) is not None
        ]
        return sum(judged) if judged else math.log(NOWHERE_ODDS)

    def explain(self, pose: Pose) -> tuple[dict[str, float], float]:
        """What each kind of evidence adds at a pose, and the camera's likeliest height there."""
        nats, height_m = dict[str, float](), self.scene.camera_height_m
        for cue, weight in self.weights.items():
            if explained := cue.explain(self.scene, pose):
                parts, height_m = explained
                nats |= {name: weight * part for name, part in parts.items()}
            else:
                ratio = self._ratios(cue, Poses.at(pose, STAGES[-1].cell_m))
                added = nats.get(cue.name, 0.0) + float(ratio)  # trained matchers share a name
                nats[cue.name] = max(added, -1e3)  # JSON has no infinity
        return nats, height_m

    @cached_property
    def typical(self) -> dict[NamedCue, float]:
        """The log of each cue's mean likelihood over the region, where it has a say."""
        return {cue: self._log_mean(cue) for cue in self.weights}

    def _log_mean(self, cue: NamedCue) -> float:
        tiles, known = self.scene.box.tiles(), []
        for index, tile in enumerate(tiles):
            grid = self._grid(tile, STAGES[0])
            scores = self._scores(cue, Poses(grid, self._first_headings_deg))
            self._first_level[cue, grid] = scores  # the search asks for these next
            cells = scores.logsumexp(0) - math.log(len(scores))
            for earlier in tiles[:index]:  # where tiles overlap, the ground counts once
                cells[torch.from_numpy(earlier.contains(*grid.centres_m()))] = torch.nan
            known.append(cells[~cells.isnan()])
        cells = torch.cat(known)
        if isinstance(cue, UsersCue) and len(cells) and cells.isneginf().all():
            self.scene.failures[f"the cue {cue.name}"] = "it ruled out the whole region"
            self._first_level.clear()
        mean = float(cells.logsumexp(0)) - math.log(max(len(cells), 1))
        return mean if math.isfinite(mean) else 0.0

    def _grid(self, box: Box, stage: Stage) -> Grid:
        return Grid.covering(box, min([stage.cell_m, *(cue.max_cell_m for cue in self.weights)]))

    def _ratios(self, cue: NamedCue, poses: Poses) -> Tensor:
        typical, scores = self.typical[cue], None
        if poses.headings_deg.equal(self._first_headings_deg) and not (
            poses.level or poses.mirrored
        ):
            scores = self._first_level.pop((cue, poses.grid), None)
        if scores is None:
            scores = self._scores(cue, poses)
        return (scores - typical).nan_to_num(0.0, neginf=-torch.inf)

    def _scores(self, cue: NamedCue, poses: Poses) -> Tensor:
        """A user's cue that has failed has no more say."""
        failures, label = self.scene.failures, f"the cue {cue.name}"
        if label not in failures:
            try:
                return self.weights[cue] * cue.score(self.scene, poses)
            except PartFailure as failure:
                failures[label] = str(failure)
        return torch.full(poses.shape, torch.nan)
