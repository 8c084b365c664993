"""How far a search has explored its region. Each step gives a new, larger exploration."""

from copy import deepcopy
from dataclasses import dataclass, field, replace
from functools import cached_property, partial
from itertools import filterfalse

import numpy as np
import torch

from ringmatch.data.records import Branch, Pose
from ringmatch.data.settings import MAX_CANDIDATES, Settings
from ringmatch.geo.frames import Box
from ringmatch.parts import PartFailure
from ringmatch.scoring.scorer import STAGES, PoseScorer
from ringmatch.scoring.volume import PoseVolume
from ringmatch.search import tree
from ringmatch.search.belief import Belief
from ringmatch.search.cluster import cluster
from ringmatch.search.dense import DenseSampler, stage_of, volumes_of
from ringmatch.search.slips import with_slips
from ringmatch.search.tree import Draw
from ringmatch.search.voting import VotingSampler

CLOSER_MARGIN_M = 8.0


@dataclass(frozen=True, eq=False)
class Exploration:
    scorer: PoseScorer
    sampler: DenseSampler | VotingSampler
    settings: Settings
    rng: np.random.Generator
    branches: tuple[Branch, ...] = ()
    draws: dict[int, Draw] = field(default_factory=dict)  # by the index of their branch
    closer: tuple[PoseVolume, ...] = ()  # looks at places that were asked for

    def sampled(self) -> Exploration:
        """With the whole region covered."""
        scene = self.scorer.scene
        return (
            self
            if self.branches
            else self._grown(tree.roots(scene.box, scene.prior.heading_deg or 0.0))
        )

    @property
    def sides_left_m(self) -> list[float]:
        """Of the levels of zoom that are still to come."""
        sides_m = tree.zoom_sides_m(self.scorer.scene.box, self.settings.zoom_levels)
        return sides_m[self.branches[-1].level if self.branches else 0 :]

    def zoomed(self) -> Exploration:
        """One level in, on the best clusters of the last level's samples."""
        sampler = self.sampler
        clusters = [
            each
            for branch in tree.frontier(self.branches)
            for each in cluster(branch, self.draws[branch.index].samples, sampler.clusters_per_node)
        ]
        roots = len(tree.frontier(self.branches, 0))
        children = tree.zoom(
            list(self.branches),
            clusters,
            self.scorer.scene.box,
            self.sides_left_m[0],
            self.settings.beam_width or sampler.beam_width(roots),
            partial(sampler.score, self.draws),
            sampler.hopeless_below,
        )
        return self._grown(children)

    def looked_at(self, east_m: float, north_m: float, radius_m: float) -> Exploration:
        """With all the evidence about a point, wherever the tree itself went.

        Finer evidence raises the score of any likely place, so its rivals are given theirs first.
        """
        if not self.dense:
            return self
        if self.sides_left_m:
            return self.zoomed().looked_at(east_m, north_m, radius_m)
        looked = self
        if stage_of(self.branches[-1]) is not STAGES[-1]:  # with fewer levels of zoom than usual
            for rival in filterfalse(self.has_looked_at, self.places):
                looked = looked._closer(rival.east_m, rival.north_m, radius_m)
        return looked._closer(east_m, north_m, radius_m)

    def _closer(self, east_m: float, north_m: float, radius_m: float) -> Exploration:
        box = Box.about(east_m, north_m, radius_m + CLOSER_MARGIN_M).overlap(self.scorer.scene.box)
        nearby = self.belief.within(east_m, north_m, max(radius_m, STAGES[0].cell_m))
        if not (box and len(nearby.scores)):
            return self
        volume = self.scorer.volume(box, STAGES[-1], nearby.modes(1)[0].heading_deg)
        return replace(self, closer=(*self.closer, volume))

    def by_cues(self) -> Exploration:
        """This one, or if votes drive it, the first level that the cues would have given."""
        if self.dense:
            return self
        rng = np.random.default_rng(self.settings.seed)
        return Exploration(self.scorer, DenseSampler(self.scorer), self.settings, rng).sampled()

    def has_looked_at(self, pose: Pose) -> bool:
        """Whether a place already has all the evidence."""
        leaves = [each for each in tree.frontier(self.branches) if stage_of(each) is STAGES[-1]]
        volumes = [*volumes_of(leaves, self.draws), *self.closer]
        return any(each.grid.box.contains(pose.east_m, pose.north_m) for each in volumes)

    @property
    def dense(self) -> bool:
        """Whether the pose volume drives it, rather than votes."""
        return isinstance(self.sampler, DenseSampler)

    @cached_property
    def belief(self) -> Belief:
        return self.sampler.belief(self.branches, self.draws, self.closer)

    @cached_property
    def places(self) -> list[Pose]:
        """The best first."""
        return self.belief.modes(MAX_CANDIDATES)

    @cached_property
    def doubted(self) -> Belief:
        """The belief, with what a slip in the query would explain."""
        if not self.dense:
            return self.belief
        roots = volumes_of(tree.frontier(self.branches, 0), self.draws)
        first_score = float(torch.cat([each.scores.flatten() for each in roots]).logsumexp(0))
        last_stage = STAGES[-1] if self.closer else stage_of(self.branches[-1])
        return with_slips(self.belief, self.scorer, first_score, last_stage)

    def _grown(self, level: list[Branch]) -> Exploration:
        kept, rng = [branch for branch in level if branch.kept], deepcopy(self.rng)
        count = self.settings.samples_per_node or self.sampler.samples_per_node
        try:
            drawn = self.sampler.draw(kept, count, rng)
        except PartFailure as failure:
            return self._begun_again(failure, level[0].level)
        draws = self.draws | {branch.index: draw for branch, draw in zip(kept, drawn, strict=True)}
        return replace(self, rng=rng, branches=(*self.branches, *level), draws=draws)

    def _begun_again(self, failure: PartFailure, depth: int) -> Exploration:
        """The default sampler takes over from a user's that failed."""
        assert isinstance(self.sampler, VotingSampler)
        self.scorer.scene.failures[f"the sampler {self.sampler.proposer.name}"] = str(failure)
        again = self.by_cues()
        for _ in range(depth):
            again = again.zoomed()
        return again
