"""The things that stand in a town: buildings, cars and trees."""

import numpy as np

from ringmatch.data.town import style
from ringmatch.data.town.plan import Building, corners, rectangle
from ringmatch.data.town.scenery import GRASS, PAVING, Facade, Outline, Patch, Scenery, Tree
from ringmatch.data.town.style import pick, vary

FLOOR_M = 3.1
CAR_BODY = np.array([-2.0 - 0.9j, 2.0 - 0.9j, 2.25 - 0.5j, 2.25 + 0.5j])
CAR_BODY = np.r_[CAR_BODY, -CAR_BODY]


def add_building(scenery: Scenery, building: Building) -> None:
    rng = np.random.default_rng(building.seed)
    points = corners(building.footprint)
    height_m = building.floors * FLOOR_M + 0.4
    wall = vary(rng, pick(rng, style.WALLS))
    facade = Facade.HOUSE
    if building.floors > 2 or building.footprint.area > 220:
        facade = pick(rng, [Facade.FLATS, Facade.FLATS, Facade.SHOPS, Facade.OFFICES])
    if building.setback_m > 2:
        _add_front_garden(scenery, rng, points, building.setback_m)
    if len(points) == 4 and building.footprint.area < 220 and rng.random() < 0.8:
        walls = Outline(points, height_m, wall, facade)
        _add_pitched(scenery, rng, walls, vary(rng, pick(rng, style.PITCHED_ROOFS), 0.1))
        return
    roof = vary(rng, pick(rng, style.FLAT_ROOFS))
    scenery.add_prism(points, height_m, wall, roof * 1.15, facade)
    deck = building.footprint.buffer(-0.5, join_style="mitre")
    if deck.geom_type != "Polygon" or deck.area < 30:
        return
    scenery.roofs.append(Outline(corners(deck), height_m, roof))
    middle = complex(*deck.point_on_surface().coords[0])
    room_m = deck.boundary.distance(deck.point_on_surface())
    for _ in range(rng.integers(2, 8) if room_m > 3 else 0):  # vents, skylights and solar panels
        spot = middle + 0.55 * room_m * complex(*rng.uniform(-1, 1, 2))
        unit = rectangle(spot, np.sign(points[1] - points[0]), *rng.uniform(0.1, 0.5, 2) * room_m)
        colour = pick(rng, [roof * 0.75, roof * 1.15, (210, 212, 214), (58, 70, 98)])
        scenery.roofs.append(Outline(unit, height_m, colour))


def _add_pitched(
    scenery: Scenery, rng: np.random.Generator, walls: Outline, colour: np.ndarray
) -> None:
    """A hipped or gabled roof whose ridge follows the longer side."""
    points, eaves_m = walls.points, float(walls.heights_m)
    if abs(points[1] - points[0]) < abs(points[2] - points[1]):
        points = np.roll(points, 1)
    a, b, c, d = points
    ridge_m = eaves_m + abs(c - b) * rng.uniform(0.22, 0.38)
    start, end = (a + d) / 2, (b + c) / 2
    if rng.random() < 0.5:
        inset = np.sign(end - start) * abs(c - b) * 0.42
        ridge = np.array([start + inset, end - inset, end - inset, start + inset])
        scenery.walls.append(walls)
        scenery.add_slopes(points, ridge, (eaves_m, ridge_m), colour)
        return
    heights_m = np.array([eaves_m, eaves_m, ridge_m] * 2)
    gabled = np.array([a, b, end, c, d, start])
    scenery.walls.append(Outline(gabled, heights_m, walls.colour, walls.facade))
    for slope in ([a, b, end, start], [c, d, start, end]):
        scenery.roofs.append(Outline(np.array(slope), np.repeat([eaves_m, ridge_m], 2), colour))


def _add_front_garden(
    scenery: Scenery, rng: np.random.Generator, points: np.ndarray, setback_m: float
) -> None:
    frontage_m, direction = abs(points[1] - points[0]), np.sign(points[1] - points[0])

    def strip(from_m: float, to_m: float, depth_m: float, out_m: float) -> np.ndarray:
        middle = points[0] + direction * ((from_m + to_m) / 2 - 1j * out_m)
        return rectangle(middle, direction, to_m - from_m, depth_m)

    lawn = vary(rng, style.LAWNS[scenery.light.season], 0.12)
    drive = vary(rng, pick(rng, [(190, 184, 172), (160, 118, 98), (120, 118, 116)]))
    scenery.patches.append(Patch(strip(0, frontage_m, setback_m, setback_m / 2), lawn, GRASS))
    scenery.patches.append(Patch(strip(0, 3, setback_m + 2.5, setback_m / 2 + 1), drive, PAVING))
    if rng.random() < 0.45:
        hedge = vary(rng, (62, 92, 50), 0.12)
        row = strip(3.3, frontage_m, 0.9, setback_m - 0.6)
        scenery.add_prism(row, rng.uniform(0.8, 1.5), hedge, hedge, Facade.HEDGE)


def add_car(scenery: Scenery, seed: int, centre: complex, direction: complex) -> None:
    rng = np.random.default_rng(seed)
    paint, size = vary(rng, pick(rng, style.CAR_PAINTS), 0.04), rng.uniform(0.92, 1.08)
    direction *= size
    scenery.add_prism(centre + direction * CAR_BODY, 0.92 * size, paint, paint, Facade.CAR)
    cabin = rectangle(centre - 0.35 * direction, direction, 3.0, 1.66)
    top = rectangle(centre - 0.5 * direction, direction, 1.7, 1.34)
    scenery.walls.append(Outline(cabin, 0.92 * size, paint, Facade.RAISED))
    scenery.add_slopes(cabin, top, (0.92 * size, 1.42 * size), style.GLASS)
    scenery.roofs.append(Outline(top, 1.47 * size, paint))


def add_tree(scenery: Scenery, seed: int, centre: complex, radius_m: float) -> None:
    rng = np.random.default_rng(seed)
    radius_m *= rng.uniform(0.75, 1.25)
    crown_height_m = radius_m + rng.uniform(1.6, 3)
    colour = vary(rng, pick(rng, style.LEAVES[scenery.light.season]), 0.08)
    scenery.trees.append(Tree(centre, radius_m, crown_height_m, colour))
    trunk = rectangle(centre, 1, 0.1 * radius_m, 0.1 * radius_m)
    scenery.walls.append(Outline(trunk, float(crown_height_m), (88, 72, 58)))
