"""Where the camera may be: weighted poses, and the chance that it is at none of them."""

import math
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Self

import numpy as np
import torch
from scipy.spatial.distance import cdist
from scipy.special import logsumexp

from ringmatch.data.records import Pose
from ringmatch.geo.frames import turn_deg
from ringmatch.scoring.prior import Prior, Slip
from ringmatch.scoring.volume import PoseVolume

APART_M = 10.0
HIT_M, HIT_DEG = 5.0, 10.0
CENTRING_M = 4.0
MODE_POSES, MODE_CENTRES = 1000, 200
COVERAGE = 0.9
# Roofs lean, maps and images are off their georeference, and so are labels: no score shows that.
UNSEEN_ERROR_M = 4.0
SETTLING_GPS_ERRORS = 3.0


@dataclass(frozen=True)
class Belief:
    poses: np.ndarray  # rows of east, north and heading
    scores: np.ndarray  # their log-weights
    null_score: float  # the log-weight of "none of them", which leaves only the prior
    prior: Prior
    slips: dict[Slip, Belief] = field(default_factory=dict)  # poses that defy what was stated

    @classmethod
    def from_volumes(cls, volumes: list[PoseVolume], null_score: float, prior: Prior) -> Self:
        """A pose that several volumes hold counts once, by the finest and then the first."""
        ordered = sorted(volumes, key=lambda volume: volume.grid.cell_m)
        rows = np.concatenate(
            [_cells(volume.without(ordered[:index])) for index, volume in enumerate(ordered)]
        )
        return cls(rows[:, :3], rows[:, 3], null_score, prior)

    @cached_property
    def matched_score(self) -> float:
        return float(logsumexp(np.append(self.scores, -np.inf)))

    @cached_property
    def _total(self) -> float:
        slipped = [slip.matched_score for slip in self.slips.values()]
        return float(logsumexp([self.matched_score, self.null_score, *slipped]))

    @property
    def probabilities(self) -> np.ndarray:
        return np.exp(self.scores - self._total)

    @property
    def null_probability(self) -> float:
        return math.exp(self.null_score - self._total)

    def slip_probability(self, slip: Slip) -> float:
        return math.exp(self.slips[slip].matched_score - self._total)

    def score_near(self, pose: Pose) -> float:
        """The log-weight of the camera being within HIT_M of a pose."""
        near = self.scores[self._distances_m(pose) < HIT_M]
        return float(np.logaddexp.reduce(near)) if len(near) else self.null_score - 20

    def probability_near(self, pose: Pose) -> float:
        return math.exp(self.score_near(pose) - self._total)

    def probability_right(self, pose: Pose) -> float:
        """That the camera is near a pose, and faces its way too."""
        facing = abs(turn_deg(pose.heading_deg, self.poses[:, 2])) <= HIT_DEG
        return float(self.probabilities[facing & (self._distances_m(pose) < HIT_M)].sum())

    def modes(self, count: int) -> list[Pose]:
        """The likeliest places, best first and at least APART_M apart; never none."""
        left, found = self._only(np.argsort(-self.scores, stable=True)), list[Pose]()
        while len(left.scores) and len(found) < count:
            found.append(left._mode())
            # The margin is for the next mean, which may drift inward.
            left = left._only(left._distances_m(found[-1]) > APART_M + 1)
        east_m, north_m = self.prior.box.centre_m
        found = found or [Pose(east_m=east_m, north_m=north_m, heading_deg=0)]
        return sorted(found, key=self.score_near, reverse=True)

    def within(self, east_m: float, north_m: float, radius_m: float) -> Belief:
        centre = Pose(east_m=east_m, north_m=north_m, heading_deg=0)
        return self._only(self._distances_m(centre) <= radius_m)

    def weighed(self, poses: list[Pose], nats: list[float]) -> Belief:
        """Move weight between places that a verifier compared. Their joint weight is unchanged."""
        distances_m = np.stack([self._distances_m(pose) for pose in poses])
        judged = distances_m.min(0) < HIT_M
        if not judged.any():
            return self
        moved = self.scores + judged * np.array(nats)[distances_m.argmin(0)]
        moved[judged] += logsumexp(self.scores[judged]) - logsumexp(moved[judged])
        return replace(self, scores=moved)

    def settled(self, pose: Pose) -> Pose:
        """With a GPS fix, the point of least expected error about a pose or about the fix.

        Where the photo shows little, most of the weight is the prior's, and it stays at the fix.
        """
        near_m, error_m = self.prior.near_m, self.prior.gps_error_m
        if not (near_m and error_m and len(self.scores)):
            return pose
        places_m, weights = self._everywhere
        starts_m = np.array([(pose.east_m, pose.north_m), near_m])
        distances_m = cdist(starts_m, places_m)
        start = ((distances_m < HIT_M) @ weights).argmax()
        close = distances_m[start] < max(APART_M, SETTLING_GPS_ERRORS * error_m)
        east_m, north_m = _geometric_median(places_m[close], weights[close])
        if math.dist((east_m, north_m), starts_m[0]) > HIT_M:
            pose = self.within(east_m, north_m, APART_M).modes(1)[0]  # for its heading
        return Pose(east_m=east_m, north_m=north_m, heading_deg=pose.heading_deg)

    def radius_m(self, pose: Pose) -> float:
        """The circle about a pose that holds the camera with probability COVERAGE."""
        places_m, weights = self._everywhere
        distances_m = cdist([[pose.east_m, pose.north_m]], places_m)[0]
        radius_m = np.quantile(distances_m, COVERAGE, weights=weights, method="inverted_cdf")
        return math.hypot(radius_m, UNSEEN_ERROR_M)

    @cached_property
    def _everywhere(self) -> tuple[np.ndarray, np.ndarray]:
        """Every place that the camera may be at, matched or not, and its probability."""
        matched = [self, *self.slips.values()]
        prior_m, shares = self.prior.places()
        places_m = np.concatenate([prior_m, *(each.poses[:, :2] for each in matched)])
        weights = [np.exp(each.scores - self._total) for each in matched]
        return places_m, np.concatenate([self.null_probability * shares, *weights])

    def _only(self, keep: np.ndarray) -> Belief:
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


def _geometric_median(places_m: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """By Weiszfeld's iteration."""
    pulls = weights = weights + 1e-30
    for _ in range(20):
        centre_m = np.average(places_m, axis=0, weights=pulls)
        pulls = weights / np.hypot(*(places_m - centre_m).T).clip(min=0.5)
    return centre_m


def _cells(volume: PoseVolume) -> np.ndarray:
    """Rows of east, north, heading and log-weight: a cell's best heading, and its others as one."""
    scores, rows = volume.scores, []
    for last in (False, True)[: len(scores)]:
        best_deg = volume.headings_deg[scores.max(0).indices]
        turns_deg = turn_deg(best_deg, volume.headings_deg[:, None, None])
        alike = turns_deg.abs() <= HIT_DEG + 0.01
        own = scores.where(alike, -torch.inf)
        heading_deg = best_deg + (own.softmax(0) * turns_deg).sum(0)
        weight = (scores if last else own).logsumexp(0)
        cells = np.stack([*volume.grid.centres_m(), heading_deg.numpy(), weight.numpy()], -1)
        rows.append(cells[np.isfinite(cells[..., 3])])
        scores = scores.where(~alike, -torch.inf)
    return np.concatenate(rows)
