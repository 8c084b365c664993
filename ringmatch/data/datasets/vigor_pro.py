"""VIGOR-Pro: VIGOR's panoramas in seeded mosaics of 100, 200 or 400 m."""

import hashlib
from bisect import bisect_right
from collections.abc import Iterator
from itertools import accumulate
from pathlib import Path
from typing import Literal

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from ringmatch.data.datasets import vigor, vigor_labels
from ringmatch.data.datasets.lazy import LazyCases, mosaic, read_lines
from ringmatch.data.datasets.vigor_labels import TILE_PX, CityLabels, LabelSet, Split
from ringmatch.data.records import Case
from ringmatch.errors import InputError

Layout = Literal["true", "paper"]

TILES_ACROSS = {100: 2, 200: 5, 400: 10}
PAPER_STRIDE_PX = 320
LAT_STEP_DEG = 0.000328072
LON_STEP_DEG = {
    "NewYork": 0.000433011,
    "Seattle": 0.000486444,
    "SanFrancisco": 0.000414997,
    "Chicago": 0.000440589,
}
LISTING_COLUMNS = ["id", "panorama", "north_west_tile", "true_x_px", "true_y_px"]


class CityRegions:
    """A city's complete mosaics: each of a panorama's tiles anchors one, in a seeded cell."""

    def __init__(self, labels: CityLabels, across: int, layout: Layout, seed: int) -> None:
        self.labels, self.across, self.layout = labels, across, layout
        self.names, lat_lon = _read_tiles(labels.path.with_name("satellite_list.txt"))
        self.tile_px = vigor_labels.mercator_px(lat_lon)

        # The margin keeps every mosaic about a listed tile inside the lattice.
        north_west = [lat_lon[:, 0].max(), lat_lon[:, 1].min()]
        step_deg = [-LAT_STEP_DEG, LON_STEP_DEG[labels.city]]
        cells, anchors = (
            np.rint((each - north_west) / step_deg).astype(int) + across
            for each in (lat_lon, labels.tile_lat_lon.reshape(-1, 2))
        )
        self.lattice = np.full(cells.max(0) + across + 1, -1)
        self.lattice[*cells.T] = np.arange(len(cells))
        complete = sliding_window_view(self.lattice, (across, across)).min((2, 3)) >= 0

        # Seeded by name, so that an example has one mosaic in every split.
        digests = b"".join(
            hashlib.blake2b(f"{seed}/{photo}".encode(), digest_size=32).digest()
            for photo in labels.photos
        )
        anchor_cells = (np.frombuffer(digests, "<u4") % across).astype(int).reshape(-1, 2)
        corners = np.clip(anchors - anchor_cells, 0, np.array(complete.shape) - 1)
        self.examples = np.flatnonzero(complete[*corners.T])  # 4 x panorama + anchor
        self.corners, anchor_cells = corners[self.examples], anchor_cells[self.examples]
        anchor_px = self._paste_px(self.corners, anchor_cells)
        self.camera_px = anchor_px + labels.camera_px.reshape(-1, 2)[self.examples]

    def ids(self) -> list[str]:
        return [
            f"{vigor.panorama_id(self.labels, example // 4)}/{example % 4}"
            for example in self.examples.tolist()
        ]

    def listing(self) -> Iterator[tuple[str, str, str, float, float]]:
        """Rows of LISTING_COLUMNS. No image is opened."""
        photos = (self.labels.photos[index] for index in (self.examples // 4).tolist())
        corners = (self.names[tile] for tile in self.lattice[*self.corners.T].tolist())
        x_px, y_px = self.camera_px.round(2).T.tolist()
        return zip(self.ids(), photos, corners, x_px, y_px, strict=True)

    def case(self, root: Path, index: int, case_id: str) -> Case:
        cells = np.indices((self.across, self.across)).reshape(2, -1).T
        tiles = self.lattice[*(self.corners[index] + cells).T].tolist()
        paste_px = self._paste_px(self.corners[index], cells)
        folder = vigor.image_folder(root, self.labels, "satellite")
        placed = [
            (folder / self.names[tile], x, y)
            for tile, (x, y) in zip(tiles, paste_px.tolist(), strict=True)
        ]
        aerial = mosaic(placed, TILE_PX, tuple(paste_px[-1] + TILE_PX))
        panorama = int(self.examples[index]) // 4
        return vigor.case_of(root, self.labels, panorama, case_id, aerial, *self.camera_px[index])

    def _paste_px(self, corners: np.ndarray, cells: np.ndarray) -> np.ndarray:
        """Where the tile in each (row, column) of a mosaic has its top-left x and y."""
        if self.layout == "paper":
            return cells[:, ::-1] * PAPER_STRIDE_PX
        tile_px, corner_px = (
            self.tile_px[self.lattice[*at.T]] for at in (corners + cells, corners)
        )
        return np.rint(tile_px - corner_px).astype(int)


def plan(
    root: Path,
    size_m: int,
    split: Split,
    layout: Layout,
    seed: int,
    labels: LabelSet,
    cities: str | None,
) -> tuple[list[CityRegions], str]:
    """Each city's regions, and a note that says how they were made."""
    if size_m not in TILES_ACROSS:
        raise InputError(f"{root}: VIGOR-Pro has no {size_m} m regions. Choose 100, 200 or 400.")
    found, note = vigor_labels.read_split(root, split, labels, cities)
    regions = [CityRegions(city, TILES_ACROSS[size_m], layout, seed) for city in found]
    return regions, f"VIGOR-Pro {size_m} m, {layout} layout, seed {seed}, {note}"


def load(
    root: Path,
    size_m: int = 400,
    split: Split = "same-test",
    layout: Layout = "true",
    seed: int = 0,
    labels: LabelSet = "auto",
    cities: str | None = None,
) -> LazyCases:
    regions, note = plan(root, size_m, split, layout, seed, labels, cities)
    ids = [case_id for city in regions for case_id in city.ids()]
    starts = [0, *accumulate(len(city.examples) for city in regions)]

    def make(at: int) -> Case:
        city = bisect_right(starts, at) - 1
        return regions[city].case(root, at - starts[city], ids[at])

    return LazyCases(ids, make, note)


def _read_tiles(path: Path) -> tuple[list[str], np.ndarray]:
    names = read_lines(path)
    try:
        return names, np.stack([vigor_labels.tile_lat_lon(name) for name in names])
    except ValueError as error:
        raise InputError(f"{path}: not a list of VIGOR's tiles. Copy the file again.") from error
