"""The depth ring: how far the first surface is along each bearing."""

from dataclasses import dataclass

import numpy as np

BEARINGS = 360
MAX_RANGE_M = 80.0
MIN_SHARED_BEARINGS = 10


@dataclass(frozen=True)
class Ring:
    """`ranges_m[i]` is the range at i degrees clockwise, capped at 80 m, and NaN where unseen.

    A photo's ring counts from the photo's centre column; `turned` by the heading, it counts from
    north, as rings from aerial images and maps do.
    """

    ranges_m: np.ndarray

    def turned(self, heading_deg: float) -> "Ring":
        return Ring(np.roll(self.ranges_m, round(heading_deg)))

    def correlation(self, other: "Ring") -> float:
        """Pearson correlation over the bearings both see; 0 when either is flat there."""
        shared = np.isfinite(self.ranges_m) & np.isfinite(other.ranges_m)
        ours, theirs = self.ranges_m[shared], other.ranges_m[shared]
        if shared.sum() < MIN_SHARED_BEARINGS or min(np.ptp(ours), np.ptp(theirs)) == 0:
            return 0.0
        return float(np.corrcoef(ours, theirs)[0, 1])
