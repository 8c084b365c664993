"""The depth ring: how far the first surface is along each bearing."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

BEARINGS = 360
MAX_RANGE_M = 80.0
MIN_SHARED_BEARINGS = 10
NARROWEST_STREET_DEG = 5


@dataclass(frozen=True)
class Ring:
    """`ranges_m[i]` is the range at i degrees clockwise, capped at 80 m, and NaN where unseen.

    A photo's ring counts from the photo's centre column; `turned` by the heading, it counts from
    north, as rings from aerial images and maps do.
    """

    ranges_m: np.ndarray
    # Only the default rings have these two.
    doubts: np.ndarray | None = None  # the standard deviation of each range's logarithm
    streets: np.ndarray | None = None  # the share of road or path along each bearing, 9 to 30 m out

    def turned(self, heading_deg: float) -> Ring:
        return self._rearranged(lambda values: np.roll(values, round(heading_deg)))

    def mirrored(self) -> Ring:
        return self._rearranged(lambda values: np.roll(values[::-1], 1))

    @property
    def street_arms(self) -> int:
        """How many streets lead away: two along a street, and more at a junction."""
        if self.streets is None:
            return 0
        street = self.streets > 0.5
        wide = np.all([np.roll(street, turn) for turn in range(NARROWEST_STREET_DEG)], 0)
        return int((wide & ~np.roll(wide, 1)).sum())

    def correlation(self, other: Ring) -> float:
        """Pearson correlation over the bearings both see; 0 when either is flat there."""
        shared = np.isfinite(self.ranges_m) & np.isfinite(other.ranges_m)
        ours, theirs = self.ranges_m[shared], other.ranges_m[shared]
        if shared.sum() < MIN_SHARED_BEARINGS or min(np.ptp(ours), np.ptp(theirs)) == 0:
            return 0.0
        return float(np.corrcoef(ours, theirs)[0, 1])

    def _rearranged(self, move: Callable[[np.ndarray], np.ndarray]) -> Ring:
        doubts, streets = (
            None if each is None else move(each) for each in (self.doubts, self.streets)
        )
        return Ring(move(self.ranges_m), doubts, streets)
