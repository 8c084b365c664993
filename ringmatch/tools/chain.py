"""Forward-backward smoothing of poses along a chain of frames, on a grid."""

import pickle
import tempfile
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from scipy.special import ive
from torch import Tensor

from ringmatch.geo.frames import turn_deg

KEPT_STATES = 150_000  # of each frame, for the way back
RESTART = 1e-6  # the chance that the track broke between two frames
NEGLIGIBLE = 1e-15  # smaller numbers multiply into denormals, which are slow


@dataclass(frozen=True)
class Lattice:
    """A frame's states: turns x rows x columns.

    A state is one way of laying the whole track on the map. Each turn has a lattice of its own that
    rides along with the track, so moving to the next frame shifts it by whole cells and blurs nothing.
    """

    track_m: np.ndarray  # turns x 2: where the track has got to, east and north
    corner_cells: np.ndarray  # turns x 2: the first state, in cells east and north of there
    shape: tuple[int, int]
    cell_m: float

    def places_m(self, turn: Any, row: Any, column: Any) -> tuple[Any, Any]:
        corner_m = (self.track_m + self.corner_cells * self.cell_m)[turn]
        return corner_m[..., 0] + column * self.cell_m, corner_m[..., 1] - row * self.cell_m


@dataclass(frozen=True)
class Link:
    """A frame in the chain. The drifts are variances gained since the frame before."""

    lattice: Lattice
    drift_m2: float
    drift_deg2: float
    note: Any = None  # handed back with the frame's posterior


@dataclass(frozen=True)
class Posterior:
    link: Link
    states: tuple[np.ndarray, ...]  # turns, rows and columns
    probabilities: np.ndarray


def smooth(frames: Iterable[tuple[Link, Tensor]]) -> Iterator[Posterior]:
    """Each frame's posterior given every frame's likelihood, from the last frame to the first."""
    with tempfile.TemporaryFile() as spool:  # keeps memory flat, however long the chain
        starts = []
        for record in _forward(frames):
            starts.append(spool.tell())
            pickle.dump(record, spool)
        later: tuple[Link, Tensor] | None = None
        for start in reversed(starts):
            spool.seek(start)
            link, kept, forward, likelihood = pickle.load(spool)
            shape = (len(link.lattice.track_m), *link.lattice.shape)
            backward = np.ones_like(forward)
            if later:
                backward = _moved(later[1], later[0].lattice, link.lattice, later[0]).numpy()
                backward = backward.ravel()[kept]
            message = np.zeros(shape, np.float32)
            message.ravel()[kept] = backward * likelihood
            later = link, torch.from_numpy(message)
            posterior = forward.astype(float) * backward
            yield Posterior(link, np.unravel_index(kept, shape), posterior / posterior.sum())


def _forward(
    frames: Iterable[tuple[Link, Tensor]],
) -> Iterator[tuple[Link, np.ndarray, np.ndarray, np.ndarray]]:
    earlier: tuple[Lattice, Tensor] | None = None
    for link, likelihood in frames:
        belief = likelihood = (likelihood / likelihood.max()).clamp(min=NEGLIGIBLE)
        if earlier:
            belief = likelihood * _moved(earlier[1], earlier[0], link.lattice, link)
        earlier = link.lattice, belief
        forward = belief.numpy().ravel()
        kept = forward.argpartition(-min(KEPT_STATES, forward.size))[-KEPT_STATES:].astype(np.int32)
        yield link, kept, forward[kept], likelihood.numpy().ravel()[kept]


def _moved(belief: Tensor, source: Lattice, target: Lattice, link: Link) -> Tensor:
    """Carry a belief to a neighbouring frame. The step is symmetric, so it serves both ways."""
    belief = (belief / belief.sum()).clamp(min=NEGLIGIBLE)
    moved = torch.zeros(len(belief), *target.shape)
    for turn, (east, north) in enumerate((source.corner_cells - target.corner_cells).tolist()):
        rows, from_rows = _overlap(-north, source.shape[0], target.shape[0])
        columns, from_columns = _overlap(east, source.shape[1], target.shape[1])
        moved[turn, rows, columns] = belief[turn, from_rows, from_columns]
    down, across = (
        _diffusion(np.arange(side)[:, None] - np.arange(side), link.drift_m2 / target.cell_m**2)
        for side in target.shape
    )
    step_deg = 360 / len(belief)
    turns_deg = np.arange(len(belief)) * step_deg
    apart = np.rint(turn_deg(turns_deg[:, None], turns_deg) / step_deg)
    turning = _diffusion(apart, link.drift_deg2 / step_deg**2)
    moved = (turning @ (down @ moved @ across).flatten(1)).view_as(moved)
    return moved + RESTART / moved.numel()


def _overlap(shift: int, source_size: int, target_size: int) -> tuple[slice, slice]:
    first = max(shift, 0)
    last = max(first, min(shift + source_size, target_size))
    return slice(first, last), slice(first - shift, last - shift)


def _diffusion(steps_apart: np.ndarray, variance: float) -> Tensor:
    """The discrete Gaussian, whose variance is exact even far below one step."""
    steps_apart = np.abs(steps_apart).astype(int)
    weights = ive(np.arange(steps_apart.max() + 1), variance)
    return torch.from_numpy(np.where(weights > 1e-7, weights, 0)[steps_apart]).float()
