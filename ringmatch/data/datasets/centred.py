"""What CVUSA and CVACT share: the camera is at the centre of the aerial image."""

import random
from pathlib import Path
from typing import Annotated

from pydantic import Field

from ringmatch.data.datasets.lazy import mosaic
from ringmatch.data.records import Case, Query, Truth

Crop = Annotated[float, Field(ge=0.6, le=1)]


def off_centre_case(
    case_id: str,
    place: str,
    photo: Path,
    aerial: Path,
    side_px: int,
    metres_per_pixel: float,
    crop: float,
) -> Case:
    """Keep a seeded window of the image, since a method that favours the centre is flattered."""
    window_px = round(side_px * crop)
    draw = random.Random(case_id)
    x, y = (draw.randint(0, side_px - window_px) for _ in range(2))
    query = Query(
        photo=photo,
        aerial=mosaic([(aerial, -x, -y)], side_px, (window_px, window_px)),
        metres_per_pixel=metres_per_pixel,
        heading_deg=0,
        fov_deg=360,
    )
    truth = Truth(x_px=side_px / 2 - x, y_px=side_px / 2 - y, heading_deg=0)
    return Case(id=case_id, query=query, place=place, truth=truth)
