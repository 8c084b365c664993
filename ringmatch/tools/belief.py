"""Where the camera may be: weighted poses, and the chance that it is at none of them."""

import math
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np
from scipy.spatial.distance import cdist
from scipy.special import logsumexp

from ringmatch.data.records import Pose, Status
from ringmatch.geo.frames import Box, Grid, turn_deg
from ringmatch.tools.volume import PoseVolume

APART_M = 10.0
HIT_M = 5.0
CENTRING_M = 4.0
MODE_POSES, MODE_CENTRES = 1000, 200
COVERAGE = 0.9
CONFIDENT_PROBABILITY = 0.85
NO_MATCH_PROBABILITY = 0.7
# Roofs lean, images are a little off their georeference and streets slope: no score shows that.
UNSEEN_ERROR_M = 2.5
NULL_LATTICE = 24


@dataclass(frozen=True)
class Belief:
    poses: np.ndarray  # rows of east, north and heading
    scores: np.ndarray  # their log-weights
    null_score: float  # the log-weight of "none of them", which is spread over the box
    box: Box

    @classmethod
    def from_volumes(cls, volumes: list[PoseVolume], null_score: float, box: Box) -> Self:
        """Where volumes overlap, finer cells replace coarser ones, and then the higher score."""
        finest_m = min(volume.grid.cell_m for volume in volumes)
        fine = [volume for volume in volumes if volume.grid.cell_m == finest_m]
        rows = np.concatenate([_cells(volume) for volume in fine])
        rows = rows[np.argsort(-rows[:, 3], kind="stable")]
        _, first = np.unique(np.floor(rows[:, :2] / finest_m) @ [1, 1e6], return_index=True)
        parts = [rows[first]]
        for volume in volumes:
            if volume.grid.cell_m > finest_m:
                cells = _cells(volume)
                covered = [each.grid.box.contains(cells[:, 0], cells[:, 1]) for each in fine]
                parts.append(cells[~np.any(covered, axis=0)])
        rows = np.concatenate(parts)
        return cls(rows[:, :3], rows[:, 3], null_score, box)

    @cached_property
    def _total(self) -> float:
        return float(logsumexp(np.append(self.scores, self.null_score)))

    @property
    def probabilities(self) -> np.ndarray:
        return np.exp(self.scores - self._total)

    @property
    def null_probability(self) -> float:
        return math.exp(self.null_score - self._total)

    def score_near(self, pose: Pose) -> float:
        """The log-weight of the camera being within HIT_M of a pose."""
        near = self.scores[self._distances_m(pose) < HIT_M]
        return float(np.logaddexp.reduce(near)) if len(near) else self.null_score - 20

    def probability_near(self, pose: Pose) -> float:
        return math.exp(self.score_near(pose) - self._total)

    def modes(self, count: int) -> list[Pose]:
        """The likeliest places, best first and at least APART_M apart; never none."""
        left, found = self._only(np.argsort(-self.scores, stable=True)), list[Pose]()
        while len(left.scores) and len(found) < count:
            found.append(left._mode())
            # The margin is for the next mean, which may drift inward.
            left = left._only(left._distances_m(found[-1]) > APART_M + 1)
        east_m, north_m = self.box.centre_m
        found = found or [Pose(east_m=east_m, north_m=north_m, heading_deg=0)]
        return sorted(found, key=self.score_near, reverse=True)

    def within(self, east_m: float, north_m: float, radius_m: float) -> "Belief":
        centre = Pose(east_m=east_m, north_m=north_m, heading_deg=0)
        return self._only(self._distances_m(centre) <= radius_m)

    def updated(self, closer_look: "Belief", box: Box) -> "Belief":
        """This belief, with another's poses in place of its own inside a box."""
        kept = self._only(~box.contains(self.poses[:, 0], self.poses[:, 1]))
        poses = np.concatenate([kept.poses, closer_look.poses])
        return replace(self, poses=poses, scores=np.append(kept.scores, closer_look.scores))

    def weighed(self, poses: list[Pose], nats: list[float]) -> "Belief":
        """Move weight between places that a verifier compared. Their joint weight is unchanged."""
        distances_m = np.stack([self._distances_m(pose) for pose in poses])
        judged = distances_m.min(0) < HIT_M
        if not judged.any():
            return self
        moved = self.scores + judged * np.array(nats)[distances_m.argmin(0)]
        moved[judged] += logsumexp(self.scores[judged]) - logsumexp(moved[judged])
        return replace(self, scores=moved)

    def radius_m(self, pose: Pose) -> float:
        """The circle about a pose that holds the camera with probability COVERAGE."""
        east_m, north_m = Grid.fitting(self.box, NULL_LATTICE).centres_m()
        anywhere_m = np.hypot(east_m - pose.east_m, north_m - pose.north_m).ravel()
        distances_m = np.append(self._distances_m(pose), anywhere_m)
        anywhere = np.full(len(anywhere_m), self.null_probability / len(anywhere_m))
        weights = np.append(self.probabilities, anywhere)
        radius_m = np.quantile(distances_m, COVERAGE, weights=weights, method="inverted_cdf")
        return math.hypot(radius_m, UNSEEN_ERROR_M)

    def status(self, pose: Pose) -> Status:
        if self.probability_near(pose) >= CONFIDENT_PROBABILITY:
            return "confident"
        return "no_match" if self.null_probability >= NO_MATCH_PROBABILITY else "ambiguous"

    def _only(self, keep: np.ndarray) -> "Belief":
        return replace(self, poses=self.poses[keep], scores=self.scores[keep])

    def _distances_m(self, pose: Pose) -> np.ndarray:
        return cdist([[pose.east_m, pose.north_m]], self.poses[:, :2])[0]

    def _mode(self) -> Pose:
        """The mean pose of the small disc that holds the most weight, from poses sorted by it."""
        poses, weights = self.poses[:MODE_POSES], np.exp(self.scores[:MODE_POSES] - self.scores[0])
        discs = cdist(poses[:MODE_CENTRES, :2], poses[:, :2], "sqeuclidean") < CENTRING_M**2
        near = discs[np.einsum("dp,p->d", discs, weights).argmax()] * weights
        for _ in range(2):
            centre_m = np.average(poses[:, :2], axis=0, weights=near)
            near = weights * (np.hypot(*(poses[:, :2] - centre_m).T) < CENTRING_M)
        heading_deg = mean_heading_deg(poses[:, 2], near, poses[near.argmax(), 2])
        return Pose(east_m=centre_m[0], north_m=centre_m[1], heading_deg=heading_deg)


def mean_heading_deg(headings_deg: np.ndarray, weights: np.ndarray, about_deg: float) -> float:
    """The mean of the headings that roughly agree with one of them."""
    turns_deg = turn_deg(about_deg, headings_deg)
    mean_deg = about_deg + np.average(turns_deg, weights=weights * (abs(turns_deg) < 30) + 1e-30)
    return round(float(mean_deg), 3) % 360


def _cells(volume: PoseVolume) -> np.ndarray:
    """Rows of east, north, mean heading and log-weight, for the cells that are possible."""
    best_deg = volume.headings_deg[volume.scores.argmax(0)]
    turns_deg = turn_deg(best_deg, volume.headings_deg[:, None, None])
    shares = volume.scores.where(turns_deg.abs() < 30, -math.inf).softmax(0)
    columns = (best_deg + (shares * turns_deg).sum(0), volume.scores.logsumexp(0))
    rows = np.stack([*volume.grid.centres_m(), *(each.numpy() for each in columns)], -1)
    return rows[np.isfinite(rows[..., 3])]
