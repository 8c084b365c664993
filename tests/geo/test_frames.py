import numpy as np
import pytest
from pyproj import Geod

from ringmatch.geo.frames import Box, Grid, LocalFrame, turn_deg
from ringmatch.geo.ring import Ring


@pytest.mark.parametrize("seed", range(5))
def test_local_metres_agree_with_geodesics_and_round_trip(seed):
    rng = np.random.default_rng(seed)
    frame = LocalFrame(rng.uniform(-75, 75), rng.uniform(-180, 180))
    east_m, north_m = rng.uniform(-2000, 2000, 2)
    lat, lon = frame.to_lat_lon(east_m, north_m)
    bearing_deg, _, distance_m = Geod(ellps="WGS84").inv(frame.lon, frame.lat, lon, lat)
    assert distance_m == pytest.approx(np.hypot(east_m, north_m), abs=1e-3)
    assert bearing_deg == pytest.approx(np.degrees(np.arctan2(east_m, north_m)), abs=1e-4)
    assert frame.to_local(lat, lon) == pytest.approx((east_m, north_m), abs=1e-3)


@pytest.mark.parametrize("seed", range(5))
def test_covering_grids_hold_their_box_and_share_edges(seed):
    rng = np.random.default_rng(seed)
    box = Box.about(*rng.uniform(-500, 500, 2), rng.uniform(5, 200))
    grid = Grid.covering(box, 1.75)
    assert grid.box.overlap(box) == box
    assert grid.box.side_m < box.side_m + 3.5
    assert Grid.covering(grid.box, 1.75) == grid
    assert grid.to_cells(*grid.to_local(3.25, 7.5)) == pytest.approx((3.25, 7.5))


def test_a_crop_is_shifted_inward_and_trimmed():
    assert Box(0, 0, 100, 30).crop(95, 5, 50) == Box(50, 0, 100, 30)


def test_turns_take_the_short_way():
    assert (turn_deg(350, 10), turn_deg(10, 350)) == (20, -20)


def test_a_ring_turns_clockwise_and_correlates_over_seen_bearings():
    ranges_m = np.random.default_rng(0).uniform(2, 80, 360)
    assert Ring(ranges_m).turned(90).ranges_m[90] == ranges_m[0]
    partial = np.where(np.arange(360) < 80, 2 * ranges_m, np.nan)
    assert Ring(partial).correlation(Ring(ranges_m)) == pytest.approx(1)
    assert Ring(np.full(360, 80.0)).correlation(Ring(ranges_m)) == 0
