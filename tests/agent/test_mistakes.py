"""What users get when something that they state is wrong."""

import pytest
import rasterio
from PIL import Image, ImageOps
from rasterio.windows import Window

import ringmatch
from ringmatch.data.describe import describe


@pytest.fixture(scope="module")
def locate(street):
    localizer = ringmatch.Localizer()
    usual = {"photo": street.photo, "aerial": street.aerial, "heading_deg": 0}
    return lambda **changes: localizer.locate(**usual | changes)


def away(street, east_m):
    """Toward the middle of the town."""
    east_m = -east_m if street.pose.east_m > 0 else east_m
    return street.town.frame.to_lat_lon(street.pose.east_m + east_m, street.pose.north_m)


def test_a_camera_just_outside_the_square_is_pointed_to(locate, street):
    fix = locate(near=away(street, 20), radius_m=10)
    assert (fix.status, fix.reason) == ("ambiguous", "slip")
    assert fix.radius_m > street.error_m(fix) > 9
    [note] = [note for note in fix.notes if "fits better outside" in note]
    lat, lon = map(float, note.rpartition("at ")[2].split(","))
    assert street.error_m(fix.model_copy(update={"lat": lat, "lon": lon})) < 3


@pytest.mark.parametrize("heading_deg", [20, 180])
def test_a_wrong_heading_is_returned_as_given_and_doubted(locate, heading_deg):
    fix = locate(heading_deg=heading_deg)
    assert (fix.status, fix.heading_deg) == ("ambiguous", heading_deg)
    [note] = [note for note in fix.notes if "fits better facing" in note]
    assert int(note.split("facing ")[1].split("°")[0]) in (*range(4), *range(357, 361))


def test_a_mirrored_photo_is_noticed(locate, street, tmp_path):
    ImageOps.mirror(Image.open(street.photo)).save(tmp_path / "mirrored.jpg", quality=95)
    fix = locate(photo=tmp_path / "mirrored.jpg", heading_deg="unknown")
    assert fix.status == "ambiguous"
    assert any("fits better flipped" in note for note in fix.notes)


def test_a_fit_at_the_edge_of_the_imagery_is_not_confident(locate, street, tmp_path):
    with rasterio.open(street.aerial) as source:
        x_px, _ = street.town.aerial_grid(0).to_cells(street.pose.east_m, street.pose.north_m)
        window = Window(0, 0, round(x_px) + 8, source.height)
        with rasterio.open(
            tmp_path / "cut.tif", "w", **source.profile | {"width": window.width}
        ) as cut:
            cut.write(source.read(window=window))
    fix = locate(aerial=tmp_path / "cut.tif", near=(street.lat, street.lon), radius_m=20)
    assert street.error_m(fix) < 4 and fix.reason == "edge"


def test_a_photo_that_shows_little_stays_at_its_gps_tag(locate, street, tmp_path):
    lat, lon = away(street, 3)
    exif = Image.Exif()
    east_or_west = "E" if lon > 0 else "W"
    exif.get_ifd(0x8825).update({1: "N" if lat > 0 else "S", 2: (abs(lat), 0, 0), 31: 5})
    exif.get_ifd(0x8825).update({3: east_or_west, 4: (abs(lon), 0, 0)})
    Image.new("RGB", (640, 480), "grey").save(tmp_path / "blank.jpg", exif=exif)
    fix = locate(photo=tmp_path / "blank.jpg", fov_deg=70)
    assert street.error_m(fix) < 6 and fix.radius_m < 30
    assert fix.status == "ambiguous" and "elsewhere" not in describe(fix)


def test_clear_evidence_overrules_a_gps_fix_that_claims_too_much(locate, street):
    fix = locate(near=away(street, 40), gps_error_m=6)
    assert street.error_m(fix) < 2
    assert any("overruled the GPS" in note for note in fix.notes)
