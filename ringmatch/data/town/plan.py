"""A town's plan: what its map shows."""

from collections import defaultdict
from dataclasses import dataclass, field
from functools import cached_property
from itertools import product

import numpy as np
import shapely
from shapely import LineString, Polygon

from ringmatch.data.town.style import Style, pick
from ringmatch.geo.frames import Box

STREET_WIDTHS_M = {"service": 5.0, "residential": 9.0, "tertiary": 11.5, "secondary": 16.0}
KERB_RADIUS_M = 3.5
# Ranges of a building's frontage, depth, setback and gap to the next, in metres, and of its floors.
LOTS = {
    "downtown": ((12, 30), (14, 24), (0, 1.5), (0, 1), (2, 7)),
    "terraces": ((7, 14), (9, 14), (1, 4.5), (0, 1.5), (2, 4)),
    "suburb": ((9, 15), (8, 12), (5, 9), (4, 10), (1, 2)),
}


@dataclass(frozen=True)
class Street:
    """A street from one junction to the next."""

    line: LineString
    highway: str

    @property
    def width_m(self) -> float:
        return STREET_WIDTHS_M[self.highway]

    @cached_property
    def _path(self) -> tuple[np.ndarray, np.ndarray]:
        points = shapely.get_coordinates(self.line) @ [1, 1j]
        return points, np.r_[0, np.abs(np.diff(points)).cumsum()]

    def reversed(self) -> Street:
        return Street(self.line.reverse(), self.highway)

    def at(self, along_m: float, left_m: float = 0) -> tuple[complex, complex]:
        """A point beside the centre line and the direction there, each as east + i north."""
        points, stations_m = self._path
        leg = min(max(int(stations_m.searchsorted(along_m)), 1), len(points) - 1)
        direction = (points[leg] - points[leg - 1]) / (stations_m[leg] - stations_m[leg - 1])
        return points[leg] + direction * (along_m - stations_m[leg] + 1j * left_m), direction


@dataclass(frozen=True)
class Building:
    footprint: Polygon
    floors: int
    seed: int  # of its looks: buildings in look-alike blocks share one
    setback_m: float = 0  # from the pavement to the footprint's first edge


@dataclass
class Plan:
    box: Box
    streets: list[Street]
    buildings: list[Building] = field(default_factory=list)
    parks: list[Polygon] = field(default_factory=list)
    car_parks: list[Polygon] = field(default_factory=list)

    @cached_property
    def junctions(self) -> dict[tuple[float, ...], list[Street]]:
        """The streets that leave each end of a street."""
        leaving = defaultdict(list)
        for street in self.streets:
            for way in (street, street.reversed()):
                leaving[way.line.coords[0]].append(way)
        return leaving

    @cached_property
    def blocks(self) -> list[Polygon]:
        """The land between the kerbs."""
        roads = [street.line.buffer(street.width_m / 2, quad_segs=2) for street in self.streets]
        box = self.box
        land = shapely.box(box.west_m, box.south_m, box.east_m, box.north_m)
        land = (land - shapely.union_all(roads)).buffer(-KERB_RADIUS_M)
        return polygons(land.buffer(KERB_RADIUS_M, quad_segs=6))


def polygons(shape: shapely.Geometry) -> list[Polygon]:
    return [part for part in shapely.get_parts(shape) if part.area > 1]


def corners(polygon: Polygon) -> np.ndarray:
    """The outline anticlockwise, as east + i north."""
    return shapely.get_coordinates(shapely.orient_polygons(polygon).exterior)[:-1] @ [1, 1j]


def to_polygon(points: np.ndarray) -> Polygon:
    return Polygon(np.c_[points.real, points.imag])


def rectangle(centre: complex, direction: complex, length_m: float, width_m: float) -> np.ndarray:
    """Corners anticlockwise; the first edge is the right side, seen along `direction`."""
    x, y = length_m / 2, 0.5j * width_m
    return centre + direction * np.array([-x - y, x - y, x + y, y - x])


def generate_plan(rng: np.random.Generator, box: Box, style: Style) -> Plan:
    """A turned, irregular grid of streets, with blocks built from a few repeated designs."""
    grid_direction = np.exp(1j * rng.uniform(0, np.pi / 2))
    plan = Plan(box, _street_grid(rng, box, grid_direction))
    designs = rng.integers(2**31, size=max(4, len(plan.blocks) // 3))
    for block in plan.blocks:
        design = np.random.default_rng(pick(rng, designs))
        for land in polygons(block.buffer(-style.pavement_m)):
            if rng.random() < 0.07:
                plan.parks.append(land)
                continue
            kind = style.kind if design.random() < 0.7 else pick(design, list(LOTS))
            _build_block(plan, land, design, kind, grid_direction)
    return plan


def _street_grid(rng: np.random.Generator, box: Box, direction: complex) -> list[Street]:
    spacings_m = rng.uniform(56, 75), rng.uniform(70, 110)
    count = int(box.side_m * 0.75 / spacings_m[0]) + 2
    steps = np.arange(-count, count + 1)
    across_m, along_m = (
        spacing_m * (steps + rng.random() + 0.2 * (rng.random(len(steps)) < 0.3))
        for spacing_m in spacings_m
    )
    nodes = across_m[:, None] + 1j * along_m
    nodes += pick(rng, [0, 0, 3, 6]) * (rng.normal(size=(*nodes.shape, 2)) @ [1, 1j])
    nodes = complex(*box.centre_m) + direction * nodes
    highways = rng.choice(list(STREET_WIDTHS_M)[1:], (2, len(steps)), p=[0.55, 0.3, 0.15])
    streets = []
    for axis, line, step in product((0, 1), range(len(steps)), range(len(steps) - 1)):
        ends = (nodes.T if axis else nodes)[line, step : step + 2]
        highway = str(highways[axis, line])
        closed = highway == "residential" and rng.random() < 0.12
        if not closed and box.padded(spacings_m[1] / 2).contains(ends.real, ends.imag).any():
            streets.append(Street(LineString(np.c_[ends.real, ends.imag]), highway))
    return streets


def _build_block(
    plan: Plan, land: Polygon, rng: np.random.Generator, kind: str, grid_direction: complex
) -> None:
    """Line the block's edges with lots, from its corner that comes first on the grid."""
    outline = corners(land.simplify(1.5))
    on_grid = outline / grid_direction
    outline = np.roll(outline, -np.argmin(on_grid.real + on_grid.imag))
    *sizes_m, (fewest, most) = LOTS[kind]
    allowed = land.buffer(1)
    taken: list[Polygon] = []
    for start, end in zip(outline, np.roll(outline, -1), strict=True):
        length_m, along_m = abs(end - start), sizes_m[2][0]
        direction = (end - start) / length_m
        while along_m < length_m - sizes_m[0][0]:
            frontage_m, depth_m, setback_m, gap_m = rng.uniform(*np.transpose(sizes_m))
            frontage_m = min(frontage_m, length_m - along_m - 0.5)
            middle = along_m + frontage_m / 2 + 1j * (setback_m + depth_m / 2)
            lot = to_polygon(rectangle(start + direction * middle, direction, frontage_m, depth_m))
            if not allowed.contains(lot) or shapely.intersects(lot, taken).any():
                along_m += 2
                continue
            taken.append(lot)
            along_m += frontage_m + gap_m + 0.05
            floors, seed = int(rng.integers(fewest, most + 1)), int(rng.integers(2**31))
            if frontage_m > 12 and kind != "suburb" and rng.random() < 0.18:
                plan.car_parks.append(lot)
            elif rng.random() < 0.94:
                plan.buildings.append(Building(lot, floors, seed, setback_m))
