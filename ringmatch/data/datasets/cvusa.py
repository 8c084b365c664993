"""CVUSA's benchmark subset: cropped panoramas, and Bing's aerial images at zoom 19."""

import math
from pathlib import Path
from typing import Literal

from ringmatch.data.datasets.centred import Crop, off_centre_case
from ringmatch.data.datasets.lazy import LazyCases, read_lines
from ringmatch.data.records import Case
from ringmatch.errors import InputError

AERIAL_PX = 750
EQUATOR_METRES_PER_PIXEL = 156543.03392 / 2**19
USUAL_LAT = 38.6


def load(root: Path, split: Literal["train", "val"] = "val", crop: Crop = 0.75) -> LazyCases:
    path = root / "splits" / f"{split}-19zl.csv"
    rows = [line.split(",") for line in read_lines(path)]
    ids = [Path(row[0]).stem for row in rows]
    locations_path = root / "split_locations" / "all.csv"
    locations = read_lines(locations_path) if locations_path.exists() else []

    def make(at: int) -> Case:
        try:
            aerial, photo = (root / name for name in rows[at][:2])
            lat = float(locations[int(ids[at]) - 1].split(",")[0]) if locations else USUAL_LAT
        except (ValueError, IndexError) as error:
            raise InputError(
                f"{path}: pair {ids[at]} lacks its paths or its location. Copy the lists again."
            ) from error
        metres_per_pixel = EQUATOR_METRES_PER_PIXEL * math.cos(math.radians(lat))
        return off_centre_case(ids[at], ids[at], photo, aerial, AERIAL_PX, metres_per_pixel, crop)

    scale = "each pair's latitude" if locations else f"latitude {USUAL_LAT} (no split_locations)"
    return LazyCases(ids, make, f"CVUSA {split}, cropped to {crop:.0%}, scaled for {scale}")
