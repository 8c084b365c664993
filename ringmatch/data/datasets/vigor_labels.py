"""VIGOR's label files: finding them, reading them, and telling which set they hold."""

from dataclasses import dataclass, replace
from pathlib import Path
from typing import Literal

import numpy as np

from ringmatch.data.datasets.lazy import read_lines
from ringmatch.errors import InputError

Split = Literal["same-train", "same-test", "cross-train", "cross-test", "all"]
LabelSet = Literal["auto", "corrected", "original", "names"]

TILE_PX = 640
METRES_PER_PIXEL = {
    "NewYork": 0.113248,
    "Seattle": 0.100817,
    "SanFrancisco": 0.118141,
    "Chicago": 0.111262,
}
SPLITS = {
    "same-train": ("same_area_balanced_train", list(METRES_PER_PIXEL)),
    "same-test": ("same_area_balanced_test", list(METRES_PER_PIXEL)),
    "cross-train": ("pano_label_balanced", ["NewYork", "Seattle"]),
    "cross-test": ("pano_label_balanced", ["SanFrancisco", "Chicago"]),
    "all": ("pano_label_balanced", list(METRES_PER_PIXEL)),
}
CORRECTED_WITHIN_PX = 7


@dataclass(frozen=True)
class CityLabels:
    """For each panorama, four tiles, the positive one first, and the camera's place in each."""

    path: Path
    photos: list[str]
    tiles: list[list[str]]
    lat_lon: np.ndarray  # panoramas x 2
    tile_lat_lon: np.ndarray  # panoramas x 4 x 2
    camera_px: np.ndarray  # panoramas x 4 x (x, y)

    @property
    def city(self) -> str:
        return self.path.parent.name

    def from_names(self) -> CityLabels:
        """With the positions that the coordinates in the file names give."""
        offset_px = mercator_px(self.lat_lon)[:, None] - mercator_px(self.tile_lat_lon)
        return replace(self, camera_px=TILE_PX / 2 + offset_px)


def read_split(
    root: Path, split: Split, labels: LabelSet, cities: str | None
) -> tuple[list[CityLabels], str]:
    """Each city's labels, and a note that names the label set."""
    stem, wanted = SPLITS[split]
    if cities is not None:
        if strangers := set(cities.split(",")) - set(wanted):
            raise InputError(
                f"{root}: {split} has no city {min(strangers)!r}. Choose from {','.join(wanted)}."
            )
        wanted = [city for city in wanted if city in cities.split(",")]
    folder, label_set = _find_folder(root, labels)
    found = []
    for city in wanted:
        path = min((folder / city).glob(f"{stem}*.txt"), key=_corrected_first, default=None)
        if path is None:
            raise InputError(
                f"{folder / city}: no {stem}.txt. Add it, or name your cities: ?cities=Seattle."
            )
        found.append(read_labels(path).from_names() if labels == "names" else read_labels(path))
    kind = "labels from the file names" if labels == "names" else f"{label_set} labels"
    return found, f"{split}, {', '.join(wanted)}, {kind}"


def read_labels(path: Path) -> CityLabels:
    photos, tiles, numbers = [], [], []
    for line in read_lines(path):
        photo, *fields = line.split()
        try:
            _, lat, lon, _ = photo.split(",")
            names, souths, wests = fields[0::3], fields[1::3], fields[2::3]
            row = [(float(lat), float(lon), 0.0, 0.0)] + [
                (*tile_lat_lon(name), -float(west), float(south))
                for name, south, west, _ in zip(names, souths, wests, range(4), strict=True)
            ]
        except ValueError as error:
            raise InputError(
                f"{path}: the line for {photo[:60]} is not a panorama and four tiles with their "
                "offsets. Copy the file again."
            ) from error
        photos.append(photo)
        tiles.append(names)
        numbers.append(row)
    table = np.array(numbers).reshape(-1, 5, 4)
    camera_px = TILE_PX / 2 + table[:, 1:, 2:]
    return CityLabels(path, photos, tiles, table[:, 0, :2], table[:, 1:, :2], camera_px)


def tile_lat_lon(name: str) -> tuple[float, float]:
    _, lat, lon = name.rpartition(".")[0].split("_")
    return float(lat), float(lon)


def mercator_px(lat_lon: np.ndarray) -> np.ndarray:
    """Web Mercator x and y at zoom 20, y down, from a last axis of latitude and longitude."""
    lat, lon = np.radians(np.moveaxis(lat_lon, -1, 0))
    return np.stack([lon, -np.arcsinh(np.tan(lat))], -1) * 256 * 2**20 / (2 * np.pi)


def _find_folder(root: Path, labels: LabelSet) -> tuple[Path, str]:
    """Projects rename the label folders, so their content decides. Corrected ones come first."""
    found = {}
    for folder in [*sorted(root.glob("splits*"), key=_corrected_first), root]:
        if not any(folder.glob("*/*_balanced*.txt")):
            continue
        label_set = _identify(folder)
        if label_set == ("corrected" if labels in ("auto", "names") else labels):
            return folder, label_set
        found[folder] = label_set
    if found and labels in ("auto", "names"):
        return next(iter(found.items()))
    kind = f"{labels} " if found else ""
    raise InputError(
        f"{root}: no {kind}VIGOR labels in a `splits` folder. Check the folder and ?labels=."
    )


def _identify(folder: Path) -> str:
    """The original labels' one scale for all cities is wrong by 13% in Seattle."""
    path = min(folder.glob("Seattle/*_balanced*.txt"), key=_corrected_first, default=None)
    if path is None:
        return "unidentified"
    seattle = read_labels(path)
    apart_px = np.abs(seattle.camera_px - seattle.from_names().camera_px)
    return "corrected" if (apart_px < CORRECTED_WITHIN_PX).all() else "original"


def _corrected_first(path: Path) -> tuple[bool, str]:
    return "corrected" not in path.name, path.name
