"""Latitude and longitude, local metres and grid cells.

Local metres run east and north from a frame's origin. A bearing is in degrees clockwise from true
north. Grids are north-up, with row 0 at the northern edge. Pixel and cell coordinates count from
the top-left corner, so the first cell's centre is (0.5, 0.5).
"""

import itertools
import math
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Self, TypeVar

import numpy as np
from affine import Affine
from pyproj import CRS, Proj

Number = TypeVar("Number", float, np.ndarray)
MAX_TILE_M, TILE_OVERLAP_M = 480.0, 20.0


def turn_deg(from_deg: Any, to_deg: Any) -> Any:
    """The shortest clockwise turn between two bearings, in [-180, 180)."""
    return (to_deg - from_deg + 180) % 360 - 180


@dataclass(frozen=True)
class LocalFrame:
    """Metres east and north of an origin on WGS84."""

    lat: float
    lon: float

    @cached_property
    def _projection(self) -> Proj:
        return Proj(proj="aeqd", lat_0=self.lat, lon_0=self.lon, datum="WGS84")

    @property
    def crs(self) -> CRS:
        return self._projection.crs

    def to_local(self, lat: Number, lon: Number) -> tuple[Number, Number]:
        """East and north, in metres."""
        return self._projection(lon, lat)

    def to_lat_lon(self, east_m: Number, north_m: Number) -> tuple[Number, Number]:
        lon, lat = self._projection(east_m, north_m, inverse=True)
        return lat, lon


@dataclass(frozen=True)
class Box:
    """A north-aligned rectangle in local metres."""

    west_m: float
    south_m: float
    east_m: float
    north_m: float

    @classmethod
    def about(cls, east_m: float, north_m: float, radius_m: float) -> Self:
        return cls(east_m - radius_m, north_m - radius_m, east_m + radius_m, north_m + radius_m)

    @property
    def width_m(self) -> float:
        return self.east_m - self.west_m

    @property
    def height_m(self) -> float:
        return self.north_m - self.south_m

    @property
    def side_m(self) -> float:
        """The longer side."""
        return max(self.width_m, self.height_m)

    @property
    def centre_m(self) -> tuple[float, float]:
        return (self.west_m + self.east_m) / 2, (self.south_m + self.north_m) / 2

    def contains(self, east_m: Any, north_m: Any) -> Any:
        across = (self.west_m <= east_m) & (east_m <= self.east_m)
        return across & (self.south_m <= north_m) & (north_m <= self.north_m)

    def padded(self, margin_m: float) -> Box:
        return Box(
            self.west_m - margin_m,
            self.south_m - margin_m,
            self.east_m + margin_m,
            self.north_m + margin_m,
        )

    def moved(self, east_m: float, north_m: float) -> Box:
        return Box(
            self.west_m + east_m,
            self.south_m + north_m,
            self.east_m + east_m,
            self.north_m + north_m,
        )

    def overlap(self, other: Box) -> Box | None:
        shared = Box(
            max(self.west_m, other.west_m),
            max(self.south_m, other.south_m),
            min(self.east_m, other.east_m),
            min(self.north_m, other.north_m),
        )
        return shared if shared.width_m > 0 and shared.height_m > 0 else None

    def tiles(self) -> list[Box]:
        """The box itself, or overlapping squares of about 400 m that cover it."""
        counts = [math.ceil(side_m / MAX_TILE_M) for side_m in (self.width_m, self.height_m)]
        across_m, down_m = self.width_m / counts[0], self.height_m / counts[1]
        side_m = max(across_m, down_m) + TILE_OVERLAP_M * (max(counts) > 1)
        return [
            self.crop(
                self.west_m + (column + 0.5) * across_m, self.north_m - (row + 0.5) * down_m, side_m
            )
            for column, row in itertools.product(*map(range, counts))
        ]

    def crop(self, east_m: float, north_m: float, side_m: float) -> Box:
        """A square about a point, shifted inward and trimmed to lie inside this box."""
        width_m, height_m = min(side_m, self.width_m), min(side_m, self.height_m)
        west_m = min(max(east_m - width_m / 2, self.west_m), self.east_m - width_m)
        south_m = min(max(north_m - height_m / 2, self.south_m), self.north_m - height_m)
        return Box(west_m, south_m, west_m + width_m, south_m + height_m)


@dataclass(frozen=True)
class Grid:
    """A north-up raster of square cells in local metres."""

    west_m: float
    north_m: float
    cell_m: float
    rows: int
    columns: int

    @classmethod
    def covering(cls, box: Box, cell_m: float) -> Self:
        """The grid over a box whose cell edges are multiples of `cell_m`, so that grids align."""
        slack = 1e-6  # keeps rounding error from adding a row
        west, south = (math.floor(edge / cell_m + slack) for edge in (box.west_m, box.south_m))
        east, north = (math.ceil(edge / cell_m - slack) for edge in (box.east_m, box.north_m))
        return cls(west * cell_m, north * cell_m, cell_m, north - south, east - west)

    @classmethod
    def about(cls, east_m: float, north_m: float, cell_m: float) -> Self:
        """The one cell that is centred on a point."""
        return cls(east_m - cell_m / 2, north_m + cell_m / 2, cell_m, 1, 1)

    @classmethod
    def fitting(cls, box: Box, cells: int) -> Self:
        """The grid that spans a box with this many cells along its longer side."""
        cell_m = box.side_m / cells
        rows, columns = (max(1, round(side_m / cell_m)) for side_m in (box.height_m, box.width_m))
        return cls(box.west_m, box.north_m, cell_m, rows, columns)

    @property
    def shape(self) -> tuple[int, int]:
        return self.rows, self.columns

    @property
    def box(self) -> Box:
        east_m, south_m = self.to_local(float(self.columns), float(self.rows))
        return Box(self.west_m, south_m, east_m, self.north_m)

    @property
    def transform(self) -> Affine:
        return Affine(self.cell_m, 0, self.west_m, 0, -self.cell_m, self.north_m)

    def padded(self, cells: int) -> Grid:
        west_m, north_m = self.to_local(-float(cells), -float(cells))
        return Grid(west_m, north_m, self.cell_m, self.rows + 2 * cells, self.columns + 2 * cells)

    def to_local(self, x: Number, y: Number) -> tuple[Number, Number]:
        """East and north, in metres, of cell coordinates."""
        return self.west_m + x * self.cell_m, self.north_m - y * self.cell_m

    def to_cells(self, east_m: Number, north_m: Number) -> tuple[Number, Number]:
        """Cell coordinates, x right and y down."""
        return (east_m - self.west_m) / self.cell_m, (self.north_m - north_m) / self.cell_m

    def axes_m(self) -> tuple[np.ndarray, np.ndarray]:
        """East of each column's centre, and north of each row's."""
        return self.to_local(np.arange(self.columns) + 0.5, np.arange(self.rows) + 0.5)

    def centres_m(self) -> tuple[np.ndarray, np.ndarray]:
        """East and north of every cell's centre, each rows x columns."""
        east_m, north_m = np.meshgrid(*self.axes_m())
        return east_m, north_m
