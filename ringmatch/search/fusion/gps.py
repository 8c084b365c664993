"""A chain along GPS alone. Its state is the track's bias, which wanders slowly and may jump."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from functools import cached_property, partial
from typing import Self

import numpy as np
import torch
from torch import Tensor

from ringmatch.scoring.volume import PoseVolume
from ringmatch.search.fusion import gps_track
from ringmatch.search.fusion.chain import Lattice, Link, Posterior
from ringmatch.search.fusion.frames import Frame, Fused, Look, drawn, weights_of

HEADINGS_KEPT = 8
BIAS_DRIFT_M2_PER_M = 0.1
JUMP_DRIFT_M2 = 25.0
GAP_PROBABILITY = 0.3  # that the camera really leapt, as when frames are missing
UNSEEN_JUMP_PROBABILITY = 1e-3


@dataclass(frozen=True)
class GpsTrack:
    places_m: np.ndarray  # smoothed, and with the jumps taken out
    jumps_m: np.ndarray
    jitter_m: float  # how far a camera lies from the track, bias apart
    anchored: bool = True  # whether small biases are likelier

    @classmethod
    def of(cls, frames: list[Frame]) -> Self:
        gps_m = np.array([frame.gps_m for frame in frames], complex)
        jumps_m = gps_track.jumps_m(gps_m)
        places_m, jitter_m = gps_track.smoothed(gps_m - jumps_m.cumsum())
        return cls(places_m, jumps_m, jitter_m)

    @cached_property
    def steps_m(self) -> np.ndarray:
        return np.abs(np.diff(self.places_m, prepend=self.places_m[0]))

    @cached_property
    def weights(self) -> np.ndarray:
        return weights_of(self.steps_m)

    def sample(self, indices: np.ndarray) -> GpsTrack:
        """Some of the frames, free to lie anywhere in their regions."""
        jumps_m = np.diff(self.jumps_m.cumsum()[indices], prepend=0)
        return GpsTrack(self.places_m[indices], jumps_m, self.jitter_m, anchored=False)

    def links(self, looks: Iterable[Look], cell_m: float) -> Iterator[tuple[Link, Tensor]]:
        fixes_m = self.places_m + self.jumps_m.cumsum()
        for index, look in enumerate(looks):
            jumped = bool(self.jumps_m[index])
            volume, grid, weight = look.volume, look.volume.grid, self.weights[index]
            lattice = Lattice.over(grid, cell_m, self.places_m[index : index + 1])
            scores = volume.scores.logsumexp(0) - np.log(len(volume.scores))
            best = float(scores.max())
            own = lattice.sampled((scores - best).exp()[None], grid)[0].numpy()
            likelihood = gps_track.jittered(own, self.jitter_m, cell_m) ** weight
            places_m, prior = lattice.layer_m(), None
            if self.anchored and (jumped or index == 0):
                prior = gps_track.bias_prior(places_m - fixes_m[index])
            x, y = grid.to_cells(places_m.real, places_m.imag)
            cells = y.astype(int).clip(0, grid.rows - 1), x.astype(int).clip(0, grid.columns - 1)
            headings_deg = _likely_headings_deg(volume)[:, *cells]
            link = Link(
                lattice,
                drift_m2=BIAS_DRIFT_M2_PER_M * self.steps_m[index] + JUMP_DRIFT_M2 * jumped,
                drift_deg2=0,
                log_scale=weight * best,
                restart=GAP_PROBABILITY if jumped else UNSEEN_JUMP_PROBABILITY,
                prior=prior,
                note=(own, headings_deg, look.look_alike_nats(scores.numpy()) - best),
            )
            yield link, torch.from_numpy(likelihood).float()[None]

    def fused(self, posterior: Posterior) -> Fused:
        """Share each track position's probability among the poses near it, as the photo does."""
        lattice, (own, headings_deg, look_alike_nats) = posterior.link.lattice, posterior.link.note
        jittered = partial(gps_track.jittered, jitter_m=self.jitter_m, cell_m=lattice.cell_m)
        on_track = np.zeros(lattice.shape)
        on_track[posterior.states[1:]] = posterior.probabilities
        here = own * jittered(on_track / jittered(own))
        here /= here.sum()
        places_m = np.broadcast_to(lattice.layer_m(), headings_deg.shape).ravel()
        poses = drawn(places_m, headings_deg.ravel(), np.tile(here.ravel(), len(headings_deg)))
        return Fused(poses, look_alike_nats - float((here * np.log(own)).sum()))


def _likely_headings_deg(volume: PoseVolume) -> np.ndarray:
    """For each cell, headings drawn evenly from its own: HEADINGS_KEPT x rows x columns."""
    cumulative = volume.scores.softmax(0).nan_to_num().cumsum(0)
    quantiles = (torch.arange(HEADINGS_KEPT) + 0.5) / HEADINGS_KEPT
    picks = torch.stack([(cumulative[:-1] < quantile).sum(0) for quantile in quantiles])
    return volume.headings_deg[picks].numpy()
