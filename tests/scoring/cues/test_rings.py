from dataclasses import replace

import numpy as np
import pytest
import torch

from ringmatch import Localizer
from ringmatch.data.manifest import read_cases
from ringmatch.data.records import Query
from ringmatch.data.town.build import TownSettings, build_towns
from ringmatch.geo.frames import Box, Grid, turn_deg
from ringmatch.geo.layout import CELL_M, COARSE_CELL_M, PIXEL_M
from ringmatch.scoring.cues import Poses
from ringmatch.scoring.cues.rings import RingsCue
from ringmatch.scoring.scene import open_scene
from ringmatch.scoring.volume import PoseVolume
from ringmatch.scoring.walls import field
from ringmatch.scoring.walls.ranges import seen_ring
from ringmatch.scoring.walls.reader import Reader
from ringmatch.scoring.walls.sites import kept_layout

HEADINGS_DEG = torch.arange(0.0, 360, 10)


@pytest.fixture(scope="module")
def scene(street, tmp_path_factory):
    street.town.write_map(path := tmp_path_factory.mktemp("map") / "map.geojson")
    return open_scene(Query(photo=street.photo, aerial=str(street.aerial), map=path))


@pytest.fixture(params=["map", "aerial"])
def cue(request):
    return RingsCue(request.param, Reader(), None)


def test_the_shipped_heads_place_a_panorama_in_an_unseen_town(cue, scene, street):
    grid = Grid.covering(Box.about(*scene.extent.centre_m, 55), CELL_M)
    pose, _ = PoseVolume(cue.score(scene, Poses(grid, HEADINGS_DEG)), HEADINGS_DEG, grid).peak()
    true_m = scene.frame.to_local(street.lat, street.lon)
    assert np.hypot(pose.east_m - true_m[0], pose.north_m - true_m[1]) < 4
    assert abs(turn_deg(pose.heading_deg, 0)) < 5


def test_a_pose_scores_the_same_on_any_grid_and_once_its_rings_are_forgotten(cue, scene):
    grid = Grid.covering(Box.about(*scene.extent.centre_m, 55), CELL_M)
    whole = cue.score(scene, Poses(grid, HEADINGS_DEG))
    row, column = np.unravel_index(int(whole[3].argmax()), grid.shape)
    field._kept.clear()
    one = Grid.about(*grid.to_local(column + 0.5, row + 0.5), CELL_M)
    again = cue.score(scene, Poses(one, HEADINGS_DEG[3:4]))
    assert float(again) == pytest.approx(float(whole[3].max()), abs=0.1)


def test_a_wide_cell_holds_the_mean_likelihood_of_its_parts(cue, scene):
    box = Grid.covering(Box.about(*scene.extent.centre_m, 30), 2 * CELL_M).box
    fine, coarse = (
        cue.score(scene, Poses(Grid.covering(box, cell_m), HEADINGS_DEG))
        for cell_m in (CELL_M, 2 * CELL_M)
    )
    assert float(coarse.exp().mean().log()) == pytest.approx(
        float(fine.exp().mean().log()), abs=0.1
    )


def test_it_has_no_say_beyond_the_region(cue, scene):
    beyond = Grid.covering(Box.about(scene.extent.east_m + 900, 0, 10), CELL_M)
    assert cue.score(scene, Poses(beyond, HEADINGS_DEG)).isnan().all()
    elsewhere = replace(scene, prior=replace(scene.prior, box=beyond.box), _memory={})
    assert np.isfinite(cue.look_alike(elsewhere))


@pytest.fixture(scope="module")
def wide_query(tmp_path_factory):
    settings = TownSettings(cases=1, side_m=520, region="map")
    [case] = read_cases(build_towns(tmp_path_factory.mktemp("wide"), range(31, 32), settings))
    return case.query.model_copy(update={"near_lat": None, "near_lon": None})


def test_a_wide_regions_rings_are_cast_once_however_little_else_is_kept(wide_query, monkeypatch):
    cast, real = [], field._block
    monkeypatch.setattr(field, "KEPT_BYTES", 50_000_000)
    monkeypatch.setattr(
        field, "_block", lambda grid, layout: cast.append(grid) or real(grid, layout)
    )
    localizer = Localizer(verifier="none")
    for heading_deg in 0.0, 90.0:
        localizer.search(wide_query.model_copy(update={"heading_deg": heading_deg}))
    coarse = [grid for grid in cast if grid.cell_m == COARSE_CELL_M]
    assert len(coarse) == len(set(coarse)) > 16
    assert len(cast) - len(coarse) < 100


def test_a_kept_layout_is_the_one_that_its_site_gives(scene):
    site, _ = Reader().site(scene, "map")
    east_m, north_m = site.frame.to_local(scene.frame.lat, scene.frame.lon)
    rng = np.random.default_rng(0)
    for offset_m in rng.uniform(-70, 70, (6, 2)):  # each overlaps some that were read before
        box = Box.about(east_m + offset_m[0], north_m + offset_m[1], rng.uniform(5, 60))
        grid = Grid.covering(box, PIXEL_M)
        assert (kept_layout(site, grid) != site.layout(grid)).mean() < 1e-3


def test_the_best_quality_reads_the_same_street_from_more_views(scene):
    plain, thorough = (Reader(thorough=each) for each in (False, True))
    grid = Grid.covering(Box.about(*scene.extent.centre_m, 40), PIXEL_M)
    roofs = [
        reader.site(scene, "aerial")[0].layout(grid)[0].ravel() for reader in (plain, thorough)
    ]
    walls = [seen_ring(reader.reading(scene, "aerial")).ranges_m for reader in (plain, thorough)]
    for first, second in roofs, walls:
        assert 0.9 < np.corrcoef(first, second)[0, 1] < 0.9999
