"""How far an answer is from the truth."""

import math
from typing import Literal

from ringmatch.data.records import Record, Status

Method = Literal["ringmatch", "predictions", "centre guess", "wrong photo"]
CONTROLS = ("centre guess", "wrong photo")


class CaseScore(Record):
    """One method's outcome on one case. Distances are None without an answer or a truth."""

    suite: str
    method: Method
    id: str
    place: str
    labelled: bool
    error: str | None = None
    status: Status | None = None
    radius_m: float | None = None
    seconds: float | None = None
    east_error_m: float | None = None
    north_error_m: float | None = None
    error_m: float | None = None
    lateral_m: float | None = None
    longitudinal_m: float | None = None
    true_heading_deg: float | None = None
    heading_error_deg: float | None = None
    candidate_errors_m: tuple[float, ...] = ()

    @property
    def miss_m(self) -> float:
        """The error, which for a failure is beyond every threshold."""
        return math.inf if self.error_m is None else self.error_m
