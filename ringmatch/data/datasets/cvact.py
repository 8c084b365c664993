"""CVACT: north-facing panoramas of Canberra."""

from pathlib import Path
from typing import Literal

import numpy as np
from scipy.io.matlab import MatReadError, loadmat

from ringmatch.data.datasets.centred import Crop, off_centre_case
from ringmatch.data.datasets.lazy import LazyCases
from ringmatch.data.records import Case
from ringmatch.errors import InputError

AERIAL_PX = 1200
METRES_PER_PIXEL = 0.0609  # Web Mercator's zoom 20 at double density, at Canberra's latitude
PLACE_M = 400
SPLITS = {
    "train": ("ANU_data_small", "trainSet", "trainInd"),
    "val": ("ANU_data_small", "valSet", "valInd"),
    "test": ("ANU_data_test", "valSetAll", "valInd"),
}


def load(
    root: Path, split: Literal["train", "val", "test"] = "val", crop: Crop = 0.75
) -> LazyCases:
    folder, struct, field = SPLITS[split]
    path = root / "ACT_data.mat"
    try:
        table = loadmat(str(path), simplify_cells=True)
        rows = np.ravel(table[struct][field]).astype(int) - 1
        listed = {str(table["panoIds"][row]).strip(): table["utm"][row] for row in rows}
    except (OSError, ValueError, LookupError, MatReadError) as error:
        raise InputError(f"{path}: missing, or not CVACT's index. Copy it again.") from error

    def files(case_id: str) -> tuple[Path, Path]:
        photo = root / folder / "streetview" / f"{case_id}_grdView.jpg"
        return photo, root / folder / "satview_polish" / f"{case_id}_satView_polish.jpg"

    def make(at: int) -> Case:
        place = "{:.0f}/{:.0f}".format(*listed[ids[at]] // PLACE_M)
        return off_centre_case(ids[at], place, *files(ids[at]), AERIAL_PX, METRES_PER_PIXEL, crop)

    ids = [case_id for case_id in listed if all(file.exists() for file in files(case_id))]
    skipped = f"{len(listed) - len(ids)} listed ids without images skipped"
    return LazyCases(ids, make, f"CVACT {split}, cropped to {crop:.0%}, {skipped}")
