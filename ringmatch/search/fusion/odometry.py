"""A chain along odometry. Its states are all the ways of laying the track on the region."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np
import torch
from torch import Tensor

from ringmatch.geo.frames import turn_deg
from ringmatch.scoring.volume import PoseVolume
from ringmatch.search.fusion import gps_track
from ringmatch.search.fusion.chain import Lattice, Link, Posterior
from ringmatch.search.fusion.frames import Frame, Fused, Look, drawn, weights_of

DRIFT_M2_PER_M = 0.02  # 1.4 m in 100 m
DRIFT_DEG2_PER_M, DRIFT_DEG2_PER_DEG = 0.02, 0.02
HEADING_SIGMA_DEG = 1.5
DEGREES_PER_CELL_M = 2.0  # between the bearings tried for the odometry's forward axis
MAX_TURN_STEP_DEG = 3.0
OPENING_M = 150.0  # of the track, over which odometry and GPS are compared


@dataclass(frozen=True)
class OdometryTrack:
    places_m: np.ndarray  # in the odometry's own frame
    headings_deg: np.ndarray
    gps_m: np.ndarray  # NaN where there is no fix
    drifts_m2_per_m: np.ndarray

    @classmethod
    def of(cls, frames: list[Frame]) -> Self:
        poses = [frame.odometry for frame in frames if frame.odometry]
        return cls(
            np.array([complex(pose.right_m, pose.forward_m) for pose in poses]),
            np.array([pose.heading_deg for pose in poses]),
            np.array([np.nan if frame.gps_m is None else frame.gps_m for frame in frames], complex),
            np.full(len(poses), DRIFT_M2_PER_M),
        )

    @cached_property
    def steps_m(self) -> np.ndarray:
        return np.abs(np.diff(self.places_m, prepend=self.places_m[0]))

    @cached_property
    def weights(self) -> np.ndarray:
        return weights_of(self.steps_m, self._swings_deg)

    @cached_property
    def _swings_deg(self) -> np.ndarray:
        return np.abs(turn_deg(0, np.diff(self.headings_deg, prepend=self.headings_deg[0])))

    def sample(self, indices: np.ndarray) -> OdometryTrack:
        """Some of the frames, without the GPS."""
        return OdometryTrack(
            self.places_m[indices],
            self.headings_deg[indices],
            np.full(len(indices), np.nan, complex),
            self.drifts_m2_per_m[indices],
        )

    def scaled(self, scales: np.ndarray | float, drifts_m2_per_m: np.ndarray | float) -> Self:
        """With each step lengthened, and less sure."""
        places_m = (np.diff(self.places_m, prepend=self.places_m[0]) * scales).cumsum()
        drifts_m2_per_m = self.drifts_m2_per_m + drifts_m2_per_m
        return replace(self, places_m=places_m, drifts_m2_per_m=drifts_m2_per_m)

    def links(self, looks: Iterable[Look], cell_m: float) -> Iterator[tuple[Link, Tensor]]:
        turns_deg = np.arange(0, 360, min(DEGREES_PER_CELL_M * round(cell_m), MAX_TURN_STEP_DEG))
        driven_m = self.places_m - self.places_m[0]
        for index, look in enumerate(looks):
            volume, step_m, weight = look.volume, self.steps_m[index], self.weights[index]
            track_m = driven_m[index] * np.exp(-1j * np.radians(turns_deg))
            lattice = Lattice.over(volume.grid, cell_m, track_m)
            headings_deg, best = turns_deg + self.headings_deg[index], float(volume.scores.max())
            likelihood = lattice.sampled(_at_headings(volume, headings_deg), volume.grid) ** weight
            prior = None
            if index == 0:
                opening = (self.steps_m.cumsum() < OPENING_M) & np.isfinite(self.gps_m)
                fixes = self.gps_m[opening], driven_m[opening]
                prior = gps_track.start_prior(*fixes, turns_deg, lattice.layer_m())
            link = Link(
                lattice,
                drift_m2=self.drifts_m2_per_m[index] * step_m,
                drift_deg2=DRIFT_DEG2_PER_M * step_m + DRIFT_DEG2_PER_DEG * self._swings_deg[index],
                log_scale=weight * best,
                prior=prior,
                note=(headings_deg, weight, look.look_alike_nats(volume.scores.numpy()) - best),
            )
            yield link, likelihood

    def fused(self, posterior: Posterior) -> Fused:
        headings_deg, weight, look_alike_nats = posterior.link.note
        places_m = posterior.link.lattice.places_m(*posterior.states)
        poses = drawn(places_m, headings_deg[posterior.states[0]], posterior.probabilities)
        return Fused(poses, look_alike_nats - posterior.log_likelihood / weight)


def _at_headings(volume: PoseVolume, headings_deg: np.ndarray) -> Tensor:
    """Likelihoods of at most 1, at other headings. Beyond a partial sweep, they fade."""
    own_deg = volume.headings_deg.numpy()
    step_deg = np.diff(np.sort(own_deg)).min() if len(own_deg) > 1 else 0
    sigmas = turn_deg(headings_deg[:, None], own_deg) / max(HEADING_SIGMA_DEG, step_deg / 2)
    shares = gps_track.bell(sigmas)
    shares /= shares.sum(1, keepdims=True).clip(min=1)
    likelihood = (volume.scores - volume.scores.max()).clamp(min=-30).exp()
    return torch.tensordot(torch.from_numpy(shares).float(), likelihood, 1)
