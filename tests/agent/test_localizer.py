import gc
import weakref

import numpy as np
import pytest
import rasterio
from PIL import Image

import ringmatch
from ringmatch.data.evidence import PATCH_SIDE_M
from ringmatch.data.records import Query
from ringmatch.data.town import Town
from ringmatch.geo.frames import turn_deg
from ringmatch.models.backbone import Backbone
from ringmatch.scoring.rings import Rings
from ringmatch.scoring.scene import Scene
from tests.test_second_device import CROP_TAGS


@pytest.fixture(scope="module")
def localizer():
    return ringmatch.Localizer(verifier="none")


@pytest.fixture(scope="module")
def search(localizer, street):
    return localizer.search(Query(photo=street.photo, aerial=str(street.aerial), heading_deg=0))


def turned(street, folder, heading_deg, tag_deg=None):
    exif = Image.Exif()
    if tag_deg is not None:
        exif.get_ifd(0x8825).update({16: "T", 17: tag_deg})
    pose = street.pose.model_copy(update={"heading_deg": heading_deg})
    street.town.panorama(pose).save(folder / "turned.jpg", exif=exif, quality=92)
    return folder / "turned.jpg"


def test_a_panorama_is_placed_in_both_of_the_callers_frames(search, street):
    fix = search.fix
    assert street.error_m(fix) < min(2, fix.radius_m)
    assert fix.status == "confident"
    true_px = street.town.aerial_grid(0).to_cells(street.pose.east_m, street.pose.north_m)
    assert (fix.x_px, fix.y_px) == pytest.approx(true_px, abs=10)
    assert sorted({branch.side_m for branch in fix.trace if branch.level}) == [50, 100]


def test_a_run_repeats_and_later_ones_encode_no_aerial_window(search, street, monkeypatch):
    shapes, blocks = [], Backbone.blocks
    monkeypatch.setattr(
        Backbone, "blocks", lambda *call: shapes.append(len(call[1])) or blocks(*call)
    )
    again = ringmatch.locate(street.photo, aerial=street.aerial, heading_deg=0, verifier="none")
    assert again.model_dump(exclude={"seconds"}) == search.fix.model_dump(exclude={"seconds"})
    assert shapes == [1, 8, 1, 1]  # the band, its finer pieces, and the two overhead views


def test_a_photo_and_its_region_are_freed_without_the_garbage_collector(street):
    gc.disable()
    try:
        search = ringmatch.Localizer().search(
            Query(photo=street.photo, aerial=str(street.aerial), heading_deg=0)
        )
        matcher = next(iter(search.explored.scorer.weights)).matcher(search.scene)
        held = [weakref.ref(each) for each in (matcher, matcher.photo, matcher.region)]
        del search, matcher
        assert [each() for each in held] == [None] * 3
    finally:
        gc.enable()


def test_an_unknown_heading_is_searched(localizer, street, tmp_path):
    fix = localizer.locate(turned(street, tmp_path, 233), aerial=street.aerial)
    assert street.error_m(fix) < 2
    assert abs(turn_deg(fix.heading_deg, 233)) < 3


def test_the_evidence_overrules_a_wrong_heading_tag_and_says_so(localizer, street, tmp_path):
    fix = localizer.locate(turned(street, tmp_path, 100, tag_deg=10), aerial=street.aerial)
    assert abs(turn_deg(fix.heading_deg, 100)) < 3
    assert any("overruled" in note for note in fix.notes)


def test_a_tolerance_bounds_the_heading(localizer, street):
    options = {"heading_deg": 90, "heading_tolerance_deg": 15}
    fix = localizer.locate(street.photo, aerial=street.aerial, **options)
    assert 75 <= fix.heading_deg <= 105


def test_a_low_camera_is_noticed(localizer, street, tmp_path):
    street.town.panorama(street.pose, height_m=1.6).save(tmp_path / "low.jpg")
    fix = localizer.locate(tmp_path / "low.jpg", aerial=street.aerial, heading_deg=0)
    assert street.error_m(fix) < 3
    assert fix.camera_height_m < 2.5


def test_photos_from_another_town_are_not_confident(localizer, street, tmp_path):
    town, fixes = Town(seed=2, side_m=120), []
    for number, pose in enumerate(town.poses(4)):
        town.panorama(pose).save(photo := tmp_path / f"{number}.jpg")
        fixes.append(localizer.locate(photo, aerial=street.aerial))
    assert all(fix.status != "confident" for fix in fixes)
    radii_m = sorted(fix.radius_m for fix in fixes)
    assert radii_m[2] > 20  # towns share designs, so half may have a twin


def test_a_blank_photo_is_no_match(localizer, street, tmp_path):
    Image.new("RGB", (1024, 512), "grey").save(tmp_path / "blank.jpg")
    assert localizer.locate(tmp_path / "blank.jpg", aerial=street.aerial).status == "no_match"


def test_a_prior_narrows_the_search(localizer, street):
    options = {"near": (street.lat + 1e-4, street.lon), "radius_m": 25, "heading_deg": 0}
    fix = localizer.locate(street.photo, aerial=street.aerial, **options)
    assert street.error_m(fix) < 2
    assert fix.trace[0].side_m <= 50.01


def test_a_plain_image_gives_pixels_only(localizer, search, street, tmp_path):
    with rasterio.open(street.aerial) as file:
        Image.fromarray(np.moveaxis(file.read(), 0, -1)).save(tmp_path / "plain.png")
    options = {"metres_per_pixel": 0.2, "heading_deg": 0}
    fix = localizer.locate(street.photo, aerial=tmp_path / "plain.png", **options)
    assert fix.lat is None
    assert (fix.x_px, fix.y_px) == pytest.approx((search.fix.x_px, search.fix.y_px), abs=10)


def test_a_named_verifier_always_runs_but_auto_computes_no_needless_ring(street, monkeypatch):
    query = Query(photo=street.photo, aerial=str(street.aerial), heading_deg=0)
    named = ringmatch.Localizer(verifier="ring").search(query).fix
    assert named.verdict.outcome == "answered" and street.error_m(named) < 2
    monkeypatch.setattr(Rings, "ground", lambda *_: pytest.fail("a ring was computed"))
    assert ringmatch.Localizer().search(query).fix.verdict is None


def test_any_point_can_be_tested(search, street):
    best = search.fix.candidates[0]
    assert street.error_m(search.peak_near(best.east_m + 2, best.north_m, 5)) < 2
    assert search.peak_near(-best.east_m, -best.north_m, 3).score < best.score - 3
    assert search.peak_near(5000, 0, 5) is None


@pytest.mark.parametrize("option", [{"beam_width": 0}, {"heading_deg": np.nan}, {"haeding": 3}])
def test_a_bad_keyword_is_named(street, option):
    with pytest.raises(ringmatch.InputError, match=next(iter(option))):
        ringmatch.locate(street.photo, aerial=street.aerial, **option)


def test_real_panoramas_are_placed(shared):
    from ringmatch.data.manifest import read_cases

    localizer, errors_m = ringmatch.Localizer(verifier="none"), []
    for case in read_cases(shared / "cases/suburb.csv"):
        fix = localizer.search(case.query).fix
        off_px = np.hypot(fix.x_px - case.truth.x_px, fix.y_px - case.truth.y_px)
        errors_m.append(off_px * case.query.metres_per_pixel)
    assert sum(error_m < 5 for error_m in errors_m) >= 8


def test_ring_verification_never_draws_the_whole_region(street, monkeypatch):
    sides_m, picture = [], Scene.picture
    monkeypatch.setattr(
        Scene, "picture", lambda *call: sides_m.append(call[1].box.side_m) or picture(*call)
    )
    fix = ringmatch.locate(street.photo, aerial=street.aerial, heading_deg=0, verifier="ring")
    assert fix.verdict.outcome == "answered"
    assert sides_m == pytest.approx([PATCH_SIDE_M] * 2)


def test_a_verdict_can_change_the_winner(search, street):
    def second(evidence):
        return [0, 1]

    options = {"aerial": street.aerial, "heading_deg": 0, "verifier_weight": 100}
    fix = ringmatch.locate(street.photo, verifier=second, **options)
    best, rival = search.fix.candidates[:2]
    assert (fix.lat, fix.lon) == (rival.lat, rival.lon)
    assert fix.candidates[fix.verdict.candidates[0]].apart_m(best) < 0.1
    assert fix.verdict.candidates[1] == 0


def test_pixels_give_what_their_file_gives(localizer, search, street):
    image = Image.open(street.photo)
    for pixels in image, np.asarray(image), np.asarray(image) / 255:
        fix = localizer.locate(pixels, aerial=street.aerial, heading_deg=0)
        assert fix.candidates[0].apart_m(search.fix.candidates[0]) < 0.1
    with rasterio.open(street.aerial) as file:
        above = np.moveaxis(file.read(), 0, -1)
    fix = localizer.locate(image, aerial=above, metres_per_pixel=0.2, heading_deg=0)
    assert (fix.x_px, fix.y_px) == pytest.approx((search.fix.x_px, search.fix.y_px), abs=10)
    with pytest.raises(ringmatch.InputError, match="photo: an array of"):
        localizer.locate(np.zeros((3, 64, 128), np.uint8), aerial=street.aerial)


def test_an_images_exif_and_xmp_count_as_its_files_do(localizer, street, tmp_path):
    exif = Image.Exif()
    exif[0x0112] = 3  # stored upside down
    exif.get_ifd(0x8825).update({1: "N", 2: (street.lat, 0, 0), 3: "W", 4: (-street.lon, 0, 0)})
    cropped = street.town.panorama(street.pose, width_px=1000).crop((295, 140, 705, 410))
    cropped.rotate(180).save(path := tmp_path / "tagged.jpg", exif=exif, xmp=CROP_TAGS)
    from_file, from_image = (
        localizer.locate(each, aerial=street.aerial) for each in (path, Image.open(path))
    )
    assert (
        from_image.candidates == from_file.candidates and "gps" in from_file.candidates[0].evidence
    )


def test_a_fix_shows_itself_in_a_notebook(search):
    page = search.fix.model_copy(update={"notes": ["<script>"]})._repr_html_()
    assert f"{search.fix.lat:.6f}, {search.fix.lon:.6f}" in page and "confident" in page
    assert "&lt;script&gt;" in page
