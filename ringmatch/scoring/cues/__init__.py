"""Cues: each kind of evidence on where the camera is adds a log-score to every pose."""

from dataclasses import dataclass
from functools import partial
from typing import Protocol

import numpy as np
import torch
from numpy.typing import ArrayLike
from torch import Tensor

from ringmatch.data.records import Against, Pose
from ringmatch.errors import InputError
from ringmatch.geo.frames import Grid
from ringmatch.parts import UsersPart
from ringmatch.scoring.scene import Scene

LAST_LEVEL = 3


@dataclass(frozen=True)
class Poses:
    """Every heading at every cell of a north-up grid."""

    grid: Grid
    headings_deg: Tensor
    level: int = 0  # of zoom; slow evidence can wait for the later ones
    mirrored: bool = False  # whether to score the photo flipped left to right

    @classmethod
    def at(cls, pose: Pose, cell_m: float) -> Poses:
        return cls(
            Grid.about(pose.east_m, pose.north_m, cell_m),
            torch.tensor([pose.heading_deg]),
            LAST_LEVEL,
        )

    @property
    def shape(self) -> tuple[int, int, int]:
        return len(self.headings_deg), *self.grid.shape


class Cue(Protocol):
    def score(self, scene: Scene, poses: Poses) -> ArrayLike:
        """Log-likelihoods in nats, up to a constant, that broadcast to `poses.shape`.

        NaN means no say, and minus infinity rules a pose out.
        """
        ...


class NamedCue:
    """A cue as the scorer knows it. Only `score` must be written."""

    name: str
    max_cell_m: float = np.inf  # on wider cells, its peaks would fall between them
    # Its say among the cues that read walls, which are misled by the same trees and scaffolding.
    wall_share = 0.0

    def score(self, scene: Scene, poses: Poses) -> Tensor:
        raise NotImplementedError

    def applies(self, scene: Scene) -> bool:
        return True

    def look_alike(self, scene: Scene) -> float | None:
        """The log of the mean likelihood at which a region is as likely wrong as right."""
        return None

    def explain(self, scene: Scene, pose: Pose) -> tuple[dict[str, float], float] | None:
        """Its score at a pose in named parts, and the likeliest camera height there."""
        return None


def lacks_region(scene: Scene, against: Against) -> InputError:
    return InputError(
        f"{scene.photo.path}: this matcher was trained against the {against}; "
        f"give --{against}, or leave the matcher out"
    )


class UsersCue(NamedCue):
    def __init__(self, part: UsersPart) -> None:
        self.name, self._part = part.name, part

    def score(self, scene: Scene, poses: Poses) -> Tensor:
        return self._part.call(partial(_read, poses), scene, poses)


def _read(poses: Poses, scores: ArrayLike) -> Tensor:
    if scores is None:
        raise ValueError("it returned no scores")
    numbers = scores.detach().float().cpu().numpy() if isinstance(scores, Tensor) else scores
    read = torch.from_numpy(np.array(numbers, np.float32, order="C")).broadcast_to(poses.shape)
    if read.isposinf().any():
        raise ValueError("a score is infinite")
    return read
