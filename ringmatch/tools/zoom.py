"""The search tree: its levels, the clustering of samples, and the beam."""

import itertools
import math
from collections.abc import Callable, Iterator

import numpy as np
from scipy.cluster.hierarchy import fcluster, linkage
from scipy.spatial.distance import pdist, squareform

from ringmatch.data.records import Branch, Pose
from ringmatch.geo.frames import Box, turn_deg
from ringmatch.tools.belief import mean_heading_deg

ZOOM_SIDES_M = (200.0, 100.0, 50.0)
MAX_ROOT_M = 480.0
ROOT_OVERLAP_M = 20.0
LINK_SHARE = 0.05  # of a crop's side
LINK_DEG = 25.0
PIECE_SHARE = 0.2
MIDDLE_SHARE = 0.25
MEET_DEG = 12.0

Score = Callable[[Branch, list[Branch]], float]
"""How much a crop promises beyond the crops that are already kept."""


class Cluster(Pose):
    parent: int
    size: int


def zoom_sides_m(region: Box, levels: int) -> list[float]:
    """The crops' sides below the first level: those that narrow the region, and always the last."""
    narrower = [side_m for side_m in ZOOM_SIDES_M[:-1] if side_m < 0.9 * region.side_m]
    return [*narrower, ZOOM_SIDES_M[-1]][:levels]


def roots(region: Box, heading_deg: float) -> list[Branch]:
    """The first level: the region itself, or overlapping squares of about 400 m that cover it."""
    counts = [math.ceil(side_m / MAX_ROOT_M) for side_m in (region.width_m, region.height_m)]
    steps_m = np.divide((region.width_m, region.height_m), counts)
    side_m = steps_m.max() + ROOT_OVERLAP_M * (max(counts) > 1)
    return [
        Branch(
            east_m=region.west_m + (column + 0.5) * steps_m[0],
            north_m=region.north_m - (row + 0.5) * steps_m[1],
            heading_deg=heading_deg,
            index=index,
            parent=None,
            level=0,
            side_m=side_m,
            votes=0,
            score=0,
            kept=True,
        )
        for index, (column, row) in enumerate(itertools.product(*map(range, counts)))
    ]


def crop_of(branch: Branch, region: Box) -> Box:
    return region.crop(branch.east_m, branch.north_m, branch.side_m)


def cluster(branch: Branch, samples: np.ndarray, count: int) -> list[Cluster]:
    """The largest single-linkage clusters of rows of east, north and heading.

    Lone samples are dropped, unless there is nothing else. With no samples at all, the branch
    carries on about its own centre, with no votes.
    """
    if not len(samples):
        centre = branch.model_dump(include=set(Pose.model_fields))
        return [Cluster(**centre, parent=branch.index, size=0)]
    groups = list(itertools.islice(_groups(samples, branch.side_m), count))
    return [
        Cluster(
            east_m=group[:, 0].mean(),
            north_m=group[:, 1].mean(),
            heading_deg=mean_heading_deg(group[:, 2], np.ones(len(group)), group[0, 2]),
            parent=branch.index,
            size=len(group),
        )
        for group in [group for group in groups if len(group) > 1] or groups
    ]


def _groups(samples: np.ndarray, side_m: float) -> Iterator[np.ndarray]:
    """Largest first. A chain along a street is cut into pieces that the next crop can hold."""
    if len(samples) == 1:
        yield samples
        return
    apart = pdist(samples[:, :2]) / side_m
    turns_deg = 180 - abs(pdist(samples[:, 2:] % 360) - 180)
    links = np.maximum(apart / LINK_SHARE, turns_deg / LINK_DEG)
    chains = fcluster(linkage(links, "single"), 1, "distance")
    too_far = squareform((apart > PIECE_SHARE) | (turns_deg > MEET_DEG))
    together = (chains[:, None] == chains) & ~too_far
    while together.any():
        members = together[together.sum(1).argmax()]
        yield samples[members]
        together = together & ~members & ~members[:, None]


def zoom(
    tree: list[Branch],
    clusters: list[Cluster],
    region: Box,
    side_m: float,
    beam_width: int,
    score: Score,
    hopeless_below: float = math.inf,
) -> list[Branch]:
    """The next level: a crop about each cluster. Those that meet merge, and the best are kept."""
    children = []
    for found in clusters:
        parent = tree[found.parent]
        child = Branch(
            **found.model_dump(exclude={"size"}),
            index=0,
            level=parent.level + 1,
            side_m=side_m,
            votes=parent.votes + found.size,
            score=0,
            kept=False,
        )
        children.append((_scored(child, score, []), found.size))
    merged: list[Branch] = []
    crops: list[Box] = []
    for child, size in sorted(children, key=lambda pair: -pair[0].score):
        met = _holder(child, merged, crops, region)
        if met is None:
            merged.append(child)
            crops.append(crop_of(child, region))
        else:
            merged[met] = merged[met].model_copy(update={"votes": merged[met].votes + size})
    kept: list[Branch] = []
    waiting = [_scored(child, score, kept) for child in merged]
    while waiting and len(kept) < beam_width:
        # A score can only fall as crops are kept, so only the leader's is brought up to date.
        leader, *waiting = sorted(waiting, key=lambda child: -child.score)
        if kept and leader.score < kept[0].score - hopeless_below:
            waiting.append(leader)
            break
        current = _scored(leader, score, kept)
        (kept if current.score >= leader.score else waiting).append(current)
    return [
        child.model_copy(update={"index": len(tree) + rank, "kept": rank < len(kept)})
        for rank, child in enumerate(kept + sorted(waiting, key=lambda child: -child.score))
    ]


def _scored(child: Branch, score: Score, kept: list[Branch]) -> Branch:
    return child.model_copy(update={"score": score(child, kept)})


def _holder(child: Branch, others: list[Branch], crops: list[Box], region: Box) -> int | None:
    """The first other branch that faces the same way and holds the middle of the child's crop."""
    middle = region.crop(child.east_m, child.north_m, MIDDLE_SHARE * child.side_m).padded(-0.01)
    corners = (middle.west_m, middle.south_m), (middle.east_m, middle.north_m)
    for index, (other, crop) in enumerate(zip(others, crops, strict=True)):
        same_heading = abs(turn_deg(child.heading_deg, other.heading_deg)) <= MEET_DEG
        if same_heading and all(crop.contains(*corner) for corner in corners):
            return index
    return None
