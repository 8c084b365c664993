"""From a plan to scenery: road surfaces, markings, pavements, parked cars and planting."""

from dataclasses import replace
from functools import partial

import numpy as np
import shapely

from ringmatch.data.town import props
from ringmatch.data.town.plan import Plan, Street, corners, polygons, rectangle
from ringmatch.data.town.scenery import ASPHALT, GRASS, PAINT, PAVING, Patch, Scenery
from ringmatch.data.town.style import LAWNS, WHITE_PAINT, Colour, Light, Style, pick, vary

ARROW = np.array([-2 - 0.12j, 0.6 - 0.12j, 0.6 - 0.5j, 2, 0.6 + 0.5j, 0.6 + 0.12j, -2 + 0.12j])
DISC = np.exp(2j * np.pi * np.arange(12) / 12)
LANE_COLOURS = [(84, 140, 96), (160, 84, 72)]
CAR_SPACE_M = 5.8
# The shares of cars, trees and buildings that differ between the views when `change` is 1.
MOVED_CARS, CHANGED_TREES, REBUILT_LOTS = 1.0, 0.4, 0.2


def _keyholed(polygon: shapely.Polygon) -> np.ndarray:
    """One outline that visits each hole from its first corner, so that filling spares the holes."""
    rings = [shapely.get_coordinates(ring) @ [1, 1j] for ring in shapely.get_rings(polygon)]
    return np.concatenate([np.r_[ring, rings[0][0]] for ring in rings])


class Furnisher:
    """Furnishes a plan. One seed gives one town, but for the share of things that `change`."""

    def __init__(self, plan: Plan, style: Style, light: Light, seed: int, change: float) -> None:
        self.plan, self.style, self.change = plan, style, change
        self.scenery = Scenery(light)
        self.rng, self.change_rng = np.random.default_rng(seed).spawn(2)
        self.footprints = shapely.STRtree([building.footprint for building in plan.buildings])

    def furnish(self) -> Scenery:
        self._lay(rectangle(complex(*self.plan.box.centre_m), 1, *[self.plan.box.side_m] * 2))
        for street in self.plan.streets:
            self._surface(street)
        for block in self.plan.blocks:
            self._block(block)
        for park in self.plan.parks:
            self._park(park)
        for car_park in self.plan.car_parks:
            self._car_park(car_park)
        for building in self.plan.buildings:
            if self._changed(REBUILT_LOTS):
                floors = max(1, building.floors + pick(self.change_rng, [-1, 1, 2]))
                building = replace(building, seed=building.seed + 1, floors=floors)
                if self.change_rng.random() < 0.4:
                    self._lay(corners(building.footprint), (158, 136, 108), GRASS)
                    continue
            props.add_building(self.scenery, building)
        for street in self.plan.streets:
            self._kerbside(street)
        return self.scenery

    def _changed(self, share: float) -> bool:
        return self.change_rng.random() < self.change * share

    def _chance(self, probability: float, changing_share: float) -> int | None:
        """The seed of a thing that is there with this probability, drawn again if it changed."""
        draw = self.rng.random()
        if self._changed(changing_share):
            draw = self.change_rng.random()
        return int(draw * 2**40) if draw < probability else None

    def _lay(
        self, points: np.ndarray, colour: Colour | None = None, grain: float = ASPHALT
    ) -> None:
        colour = self.style.asphalt if colour is None else colour
        self.scenery.patches.append(Patch(points, colour, grain))

    def _stripe(
        self,
        street: Street,
        span_m: tuple[float, float],
        left_m: float,
        width_m: float,
        colour: Colour = WHITE_PAINT,
        grain: float = PAINT,
    ) -> None:
        count = 2 if shapely.count_coordinates(street.line) == 2 else int(np.ptp(span_m) / 3) + 2
        middle, direction = np.array([street.at(s, left_m) for s in np.linspace(*span_m, count)]).T
        half = 0.5j * width_m * direction
        self._lay(np.r_[middle - half, (middle + half)[::-1]], colour, grain)

    def _clear_span_m(self, street: Street) -> tuple[float, float]:
        """The stretch of a street that lies outside its junctions."""
        start_m, end_m = (
            max(other.width_m for other in meeting) / 2 + 1 if len(meeting) > 2 else 0
            for meeting in (self.plan.junctions[street.line.coords[end]] for end in (0, -1))
        )
        return start_m, street.line.length - end_m

    def _surface(self, street: Street) -> None:
        rng, half_m, stripe = self.rng, street.width_m / 2, partial(self._stripe, street)
        start_m, end_m = self._clear_span_m(street)
        if end_m - start_m < 16:
            return
        asphalt = vary(rng, self.style.asphalt, 0.09)
        stripe((start_m, end_m), 0, street.width_m + 2, asphalt, ASPHALT)
        for _ in range(rng.poisson(3)):  # repairs and manholes
            at_m, left_m = rng.uniform(start_m, end_m - 10), rng.uniform(-half_m, half_m)
            span_m, width_m = (at_m, at_m + rng.uniform(1.5, 10)), rng.uniform(0.8, 3)
            stripe(span_m, left_m, width_m, vary(rng, asphalt, 0.13), ASPHALT)
            self._lay(street.at(at_m, -0.6 * left_m)[0] + 0.4 * DISC, asphalt * 0.62)
        if street.highway == "service":
            return
        major = street.highway != "residential"
        for at_m, side in ((start_m, 1), (end_m, -1)):
            if 0 < at_m < street.line.length and rng.random() < (0.8 if major else 0.4):
                for left_m in np.arange(0.8 - half_m, half_m - 0.5, 1.1):
                    stripe((at_m, at_m + 3 * side), left_m, 0.55)
                stripe((at_m + 4.2 * side, at_m + 4.7 * side), side * half_m / 2, half_m - 0.4)
            if major and rng.random() < 0.6:
                centre, direction = street.at(at_m + 10 * side, 1.8 * side)
                self._lay(centre - side * direction * ARROW, WHITE_PAINT, PAINT)
        span_m = (start_m + 5, end_m - 5)
        dashed_m = [-3.3, 3.3] if street.highway == "secondary" else []
        if major:
            for left_m in (-0.17, 0.17):
                stripe(span_m, left_m, 0.14, self.style.centre_line)
            if rng.random() < 0.3:
                left_m = pick(rng, [-1, 1]) * (half_m - 2.9)
                stripe(span_m, left_m, 1.4, pick(rng, LANE_COLOURS), ASPHALT)
        elif rng.random() < 0.6:
            dashed_m = [0]
        for left_m in dashed_m:
            for at_m in np.arange(span_m[0], span_m[1] - 3, 7):
                stripe((at_m, at_m + 3), left_m, 0.16)

    def _block(self, block: shapely.Polygon) -> None:
        paving, lawn = vary(self.rng, self.style.paving, 0.04), LAWNS[self.scenery.light.season]
        yard = (paving * 0.85, ASPHALT)
        if self.rng.random() < (0.25 if self.style.kind == "downtown" else 0.9):
            yard = (vary(self.rng, lawn), GRASS)
        layers = [(0.3, self.style.asphalt * 0.75, ASPHALT), (0, paving * 1.12, PAINT)]
        layers += [(-0.25, paving, PAVING), (-self.style.pavement_m, *yard)]
        for outset_m, colour, grain in layers:
            for part in polygons(block.buffer(outset_m)):
                self._lay(_keyholed(part), colour, grain)
        self._plant(block.buffer(-self.style.pavement_m - 1), 130 if yard[1] == GRASS else 500)

    def _park(self, park: shapely.Polygon) -> None:
        self._lay(_keyholed(park), vary(self.rng, LAWNS[self.scenery.light.season]), GRASS)
        if park.area < 0.9 * park.convex_hull.area or park.area < 400:
            return
        middle, gravel = complex(*park.point_on_surface().coords[0]), (190, 174, 144)
        for gate in self.rng.choice(corners(park), 5):
            path = rectangle((gate + middle) / 2, np.sign(gate - middle), abs(gate - middle), 2.2)
            self._lay(path, gravel, PAVING)
        self._lay(middle + 5 * DISC, gravel, PAVING)

    def _car_park(self, lot: shapely.Polygon) -> None:
        self._lay(_keyholed(lot), vary(self.rng, self.style.asphalt, 0.12))
        start, end, _, back = corners(lot.oriented_envelope)
        direction = np.sign(end - start)
        for depth_m in np.arange(2.8, abs(back - start) - 2.4, 11):
            for along_m in np.arange(0.6, abs(end - start) - 2.6, 2.6):
                line = start + direction * (along_m + 1j * depth_m)
                seed = self._chance(0.55, MOVED_CARS)
                if shapely.contains_xy(lot, line.real, line.imag):
                    self._lay(rectangle(line, direction, 0.14, 5), WHITE_PAINT, PAINT)
                    if seed is not None:
                        props.add_car(self.scenery, seed, line + 1.3 * direction, 1j * direction)

    def _plant(self, land: shapely.Geometry, area_per_tree_m2: float) -> None:
        if land.is_empty:
            return
        count = int(land.envelope.area / area_per_tree_m2)
        spots = self.rng.uniform(land.bounds[:2], land.bounds[2:], (count, 2))
        for east_m, north_m in spots[shapely.contains_xy(land, *spots.T)]:
            self._tree(complex(east_m, north_m), 3.6, self.style.leafiness)

    def _tree(self, centre: complex, radius_m: float, probability: float) -> None:
        seed = self._chance(probability, CHANGED_TREES)
        if seed is not None and not self._near_building(centre, radius_m * 0.6):
            props.add_tree(self.scenery, seed, centre, radius_m)

    def _near_building(self, centre: complex, distance_m: float) -> bool:
        point = shapely.Point(centre.real, centre.imag)
        return len(self.footprints.query(point, "dwithin", distance_m)) > 0

    def _kerbside(self, street: Street) -> None:
        if street.highway == "service":
            return
        start_m, end_m = self._clear_span_m(street)
        for side in (-1, 1):
            for at_m in np.arange(start_m + 9, end_m - 8, CAR_SPACE_M):
                centre, direction = street.at(at_m, side * (street.width_m / 2 - 1.15))
                seed = self._chance(self.style.parked_share, MOVED_CARS)
                if seed is not None and not self._near_building(centre, 1):
                    props.add_car(self.scenery, seed, centre, -side * direction)
            planted_share = 0.75 if self.rng.random() < self.style.leafiness else 0.08
            for at_m in np.arange(start_m + 7, end_m - 6, self.rng.uniform(9, 14)):
                centre, _ = street.at(at_m, side * (street.width_m / 2 + 0.9))
                self._tree(centre, 2.5, planted_share)
