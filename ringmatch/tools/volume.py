"""The pose volume: a log-score for every heading and position."""

from dataclasses import dataclass, replace

import torch
from torch import Tensor

from ringmatch.data.records import Pose
from ringmatch.geo.frames import Grid, turn_deg


@dataclass(frozen=True)
class PoseVolume:
    """`scores` is headings x rows x columns, in nats up to a constant; -inf rules a pose out."""

    scores: Tensor
    headings_deg: Tensor
    grid: Grid

    def __add__(self, other: "PoseVolume") -> "PoseVolume":
        """Independent evidence on the same grid and headings."""
        return replace(self, scores=self.scores + other.scores)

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
