"""Regions of a chosen size, in which the true place may be anywhere."""

import random

from ringmatch.data.records import Case
from ringmatch.geo.frames import LocalFrame
from ringmatch.scoring.scene import DEFAULT_RADIUS_M

INNER_SHARE = 0.9  # of the square: a camera at its very edge has half of its peak outside


def about_the_truth(case: Case, radius_m: float | None = None) -> Case:
    """With its square placed at random. A case without a true latitude stays as it is."""
    if case.truth.lat is None or case.truth.lon is None:
        return case
    radius_m = radius_m or case.query.search_radius_m or DEFAULT_RADIUS_M
    draw = random.Random(f"square {case.sequence or case.id}")  # frames share theirs, as with GPS
    shift_m = (INNER_SHARE * radius_m * draw.uniform(-1, 1) for _ in range(2))
    lat, lon = LocalFrame(case.truth.lat, case.truth.lon).to_lat_lon(*shift_m)
    square = {"near_lat": lat, "near_lon": lon, "search_radius_m": radius_m, "gps_error_m": None}
    return case.model_copy(update={"query": case.query.model_copy(update=square)})
