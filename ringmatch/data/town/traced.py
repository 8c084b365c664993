"""A town's plan from a real map's streets and footprints."""

from dataclasses import astuple
from pathlib import Path

import numpy as np
import shapely

from ringmatch.data.town.plan import STREET_WIDTHS_M, Building, Plan, Street, polygons
from ringmatch.data.town.props import FLOOR_M
from ringmatch.errors import InputError
from ringmatch.geo.frames import Box, LocalFrame
from ringmatch.geo.map_file import open_map
from ringmatch.geo.street_map import StreetMap

TRIES = 20
BUILT_UP_SHARE = 0.25
MIN_FOOTPRINT_M2 = 10
MAX_FLOORS = 12
# A map's widths are of the carriageway, while a town's include parking; these divide its classes.
CLASS_LIMITS_M = (4.5, 7, 9.5)


def trace_plan(
    rng: np.random.Generator, path: Path, region: Box, box: Box
) -> tuple[LocalFrame, Plan]:
    """The plan about a random built-up spot of the map, with streets in `region`."""
    map_file = open_map(path)
    middle = LocalFrame(map_file.lat, map_file.lon)
    extent = map_file.extent(middle)
    slack_m = np.maximum([extent.width_m - box.width_m, extent.height_m - box.height_m], 0) / 2
    found = []
    for _ in range(TRIES):
        frame = LocalFrame(*middle.to_lat_lon(*rng.uniform(-slack_m, slack_m)))
        try:
            plan = _plan(rng, map_file.window(frame, box), box)
        except InputError:  # no buildings there
            continue
        built_share = sum(each.footprint.area for each in plan.buildings) / box.side_m**2
        lines = [street.line for street in plan.streets]
        street_m = shapely.length(shapely.clip_by_rect(lines, *astuple(region))).sum()
        if street_m > region.side_m and plan.buildings:
            found.append((built_share, frame, plan))
            if built_share > BUILT_UP_SHARE:
                break
    if not found:
        raise InputError(f"{path}: no spot has both streets and buildings. Use a map of a town.")
    return max(found, key=lambda spot: spot[0])[1:]


def _plan(rng: np.random.Generator, street_map: StreetMap, box: Box) -> Plan:
    area = shapely.box(*astuple(box))

    roads = street_map.of("road")
    lines = shapely.STRtree([road.geometry for road in roads])
    streets = []
    for line in shapely.get_parts(shapely.line_merge(shapely.union_all(lines.geometries) & area)):
        road = roads[lines.nearest(line.interpolate(0.5, normalized=True))]
        highway = list(STREET_WIDTHS_M)[np.searchsorted(CLASS_LIMITS_M, road.width_m)]
        streets.append(Street(shapely.remove_repeated_points(line), highway))
    buildings = [
        Building(
            shapely.Polygon(part.exterior).simplify(0.2),
            min(max(round(feature.height_m / FLOOR_M), 1), MAX_FLOORS),
            int(rng.integers(2**31)),
        )
        for feature in street_map.of("building")
        for part in polygons(feature.geometry)
        if part.area > MIN_FOOTPRINT_M2
    ]
    plan = Plan(box, streets, buildings)
    land = shapely.union_all(plan.blocks).buffer(-1)
    plan.parks, plan.car_parks = (
        [
            part
            for each in street_map.of(*kinds)
            for part in polygons(each.geometry.buffer(0) & land)
        ]
        for kinds in (["green", "forest"], ["paved"])
    )
    return plan
