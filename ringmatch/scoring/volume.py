"""The pose volume: a log-score for every heading and position."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import lru_cache

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

from ringmatch.data.records import Pose
from ringmatch.geo.frames import Grid, turn_deg


@dataclass(frozen=True)
class PoseVolume:
    """`scores` is headings x rows x columns, in nats up to a constant; -inf rules a pose out."""

    scores: Tensor
    headings_deg: Tensor
    grid: Grid

    def __add__(self, other: PoseVolume) -> PoseVolume:
        """Independent evidence on the same grid and headings."""
        return replace(self, scores=self.scores + other.scores)

    def without(self, others: list[PoseVolume]) -> PoseVolume:
        """With the poses that other volumes hold ruled out."""
        scores, (east_m, north_m) = self.scores.clone(), self.grid.axes_m()
        for other in others:
            box = other.grid.box
            columns = np.flatnonzero((box.west_m < east_m) & (east_m < box.east_m))
            rows = np.flatnonzero((box.south_m < north_m) & (north_m < box.north_m))
            if len(rows) and len(columns):
                held = other.holds(self.headings_deg)
                scores[held, rows[0] : rows[-1] + 1, columns[0] : columns[-1] + 1] = -torch.inf
        return replace(self, scores=scores)

    def holds(self, headings_deg: Tensor) -> Tensor:
        """Which of these headings fall within half a step of one of its own."""
        own_deg = self.headings_deg
        step_deg = abs(float(turn_deg(own_deg[0], own_deg[1]))) if len(own_deg) > 1 else 0.0
        return (turn_deg(headings_deg[:, None], own_deg).abs() <= step_deg / 2 + 0.01).any(1)

    def position_probabilities(self) -> Tensor:
        """Rows x columns, summing to 1."""
        return self.scores.logsumexp(0).flatten().softmax(0).view(self.grid.shape)

    def peak(self) -> tuple[Pose, float]:
        """The best pose, finer than the grid, and its score."""
        best = torch.unravel_index(self.scores.argmax(), self.scores.shape)
        turn, row, column = (int(index) for index in best)
        x = column + 0.5 + _vertex(self.scores[turn, row], column)
        y = row + 0.5 + _vertex(self.scores[turn, :, column], row)
        east_m, north_m = self.grid.to_local(x, y)
        heading_deg = self._heading_deg(self.scores[:, row, column], turn)
        pose = Pose(east_m=east_m, north_m=north_m, heading_deg=heading_deg % 360)
        return pose, float(self.scores[turn, row, column])

    def _heading_deg(self, scores: Tensor, turn: int) -> float:
        around = [(turn + step) % len(scores) for step in (-1, 0, 1)]
        before_deg, heading_deg, after_deg = self.headings_deg[around].tolist()
        step_deg = turn_deg(heading_deg, after_deg)
        if abs(turn_deg(before_deg, heading_deg) - step_deg) > 0.01:  # the end of a partial sweep
            return heading_deg
        return heading_deg + step_deg * _vertex(scores[around], 1)


def _vertex(scores: Tensor, index: int) -> float:
    """How far from `index` the parabola through it and its neighbours peaks."""
    if not 0 < index < len(scores) - 1:
        return 0.0
    before, at, after = scores[index - 1 : index + 2].tolist()
    bend = before - 2 * at + after
    return (before - after) / (2 * bend) if -torch.inf < bend < 0 else 0.0


def cropped(layers: Tensor, source: Grid, target: Grid) -> Tensor:
    """Layers x rows x columns on another grid of the same cells, and zero where it overhangs."""
    if target.box.overlap(source.box) is None:
        return layers.new_zeros(len(layers), *target.shape)
    left, top = map(round, source.to_cells(target.west_m, target.north_m))
    right, bottom = left + target.columns - source.columns, top + target.rows - source.rows
    return F.pad(layers, (-left, right, -top, bottom))


def resampled(layers: Tensor, source: Grid, target: Grid) -> Tensor:
    """Layers x rows x columns on another grid: averaged onto wider cells, smooth on finer ones."""
    return _regridded(layers, source, target, _shares)


def averaged(layers: Tensor, source: Grid, target: Grid) -> Tensor:
    """As `resampled`, but never beyond the source's own values: for likelihoods and shares."""
    return _regridded(layers, source, target, _overlaps)


def _regridded(
    layers: Tensor, source: Grid, target: Grid, shares: Callable[[float, float, int, int], Tensor]
) -> Tensor:
    left, top = source.to_cells(target.west_m, target.north_m)
    ratio = target.cell_m / source.cell_m
    down = shares(top, ratio, target.rows, source.rows).to(layers)
    across = shares(left, ratio, target.columns, source.columns).to(layers)
    return down @ layers @ across.T


def _overlaps(edge: float, ratio: float, count: int, source_count: int) -> Tensor:
    """Each target cell's overlap with each source cell along one axis, widened to one if less."""
    centres, width = edge + (torch.arange(count) + 0.5) * ratio, max(ratio, 1.0)
    apart = (centres[:, None] - torch.arange(source_count) - 0.5).abs()
    return ((width + 1) / 2 - apart).clamp(0, 1) / width


@lru_cache(maxsize=64)
def _shares(edge: float, ratio: float, count: int, source_count: int) -> Tensor:
    """Each target cell's share of each source cell along one axis, by the Catmull-Rom cubic."""
    centres = (edge + (torch.arange(count) + 0.5) * ratio).clamp(0.5, source_count - 0.5)
    x = (centres[:, None] - torch.arange(source_count) - 0.5).abs() / max(ratio, 1.0)
    near, far = (1.5 * x - 2.5) * x * x + 1, ((2.5 - 0.5 * x) * x - 4) * x + 2
    shares = torch.where(x < 1, near, far) * (x < 2)
    return shares / shares.sum(1, keepdim=True)
