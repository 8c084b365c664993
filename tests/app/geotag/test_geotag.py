import errno
import json
import os
import re
import shutil
import subprocess

import pytest
from PIL import Image
from PIL.ExifTags import IFD
from PIL.TiffImagePlugin import IFDRational
from typer.testing import CliRunner

from ringmatch.app.cli import build_app
from ringmatch.app.geotag import geotag
from ringmatch.errors import InputError
from ringmatch.geo.geotag_record import TaggedPose, before_geotag
from ringmatch.geo.photo import read_photo
from ringmatch.geo.pixels import open_photo
from tests.data.results.surveys import (
    FIX,
    LATER,
    edit,
    picture,
    released_survey,
    save,
    survey,
    table,
)

pytestmark = pytest.mark.skipif(not shutil.which("exiftool"), reason="ExifTool is not installed")


def exiftool(*arguments):
    return subprocess.run(["exiftool", "-n", *arguments], check=True, capture_output=True).stdout


def tags(*paths):
    return json.loads(exiftool("-json", "-G1", "-a", "-e", "--System:all", *paths))


def frames(path):
    with open_photo(path) as image:
        return [
            image.seek(index) or image.tobytes() for index in range(getattr(image, "n_frames", 1))
        ]


def command(*arguments):
    return CliRunner().invoke(build_app(), ["geotag", *map(str, arguments)])


def set_tags(photo, *assignments):
    exiftool("-overwrite_original", *assignments, photo)


def position(photo):
    found = read_photo(photo)
    return pytest.approx((found.lat, found.lon), abs=1e-8)


@pytest.fixture
def camera_photo(tmp_path):
    """photos/a.jpg, with a position, a heading and an error of the camera's own."""
    (photo := tmp_path / "photos/a.jpg").parent.mkdir()
    picture("camera").save(photo)
    place = "-GPSLatitude=0.0124 -GPSLatitudeRef=S -GPSLongitude=78.4567 -GPSLongitudeRef=W"
    rest = "-GPSImgDirection=70 -GPSImgDirectionRef=T -GPSHPositioningError=12 -Artist=me"
    set_tags(photo, *place.split(), *rest.split())
    return photo


def test_copies_are_tagged_and_nothing_else_changes(tmp_path):
    (tmp_path / "photos").mkdir()
    pair, other = tmp_path / "photos/-pair é.jpg", picture("second")
    picture("first").save(pair, "MPO", save_all=True, append_images=[other])
    exiftool(
        "-overwrite_original",
        "-Artist=me",
        "-GPSAltitude=9",
        "-XMP:GPSLatitude=5",
        "-XMP:Rating=4",
        pair,
    )
    before = pair.read_bytes()
    unsure = {"unsure.jpg": FIX.model_copy(update={"status": "ambiguous"})}
    results = survey(tmp_path, "b.png", "c.tif", "unsure.jpg", fixes=unsure)

    run = CliRunner().invoke(build_app(), ["geotag", str(results)])
    assert run.exit_code == 0 and "3 tagged" in run.stdout and "1 skipped" in run.stdout
    assert pair.read_bytes() == before
    copies = sorted((tmp_path / "geotagged").iterdir())
    assert [copy.name for copy in copies] == [pair.name, "b.png", "c.tif"]
    wanted = {
        "GPS:GPSLatitude": 0.01234567, "GPS:GPSLatitudeRef": "S",
        "GPS:GPSLongitude": 78.45678912, "GPS:GPSLongitudeRef": "W",
        "GPS:GPSImgDirection": 12.5, "GPS:GPSImgDirectionRef": "T",
        "GPS:GPSHPositioningError": 1.5, "XMP-GPano:PoseHeadingDegrees": 12.5,
    }  # fmt: skip
    kept = {
        "IFD0:Artist": "me",
        "GPS:GPSAltitude": 9,
        "XMP-xmp:Rating": 4,
        "XMP-exif:GPSLatitude": FIX.lat,
    }
    for copy, found, extra in zip(copies, tags(*copies), (kept, {}, {}), strict=True):
        assert {name: found[name] for name in wanted | extra} == pytest.approx(
            wanted | extra, abs=1e-8
        )
        assert frames(copy) == frames(tmp_path / "photos" / copy.name)


def test_a_cropped_panorama_reads_back_with_the_heading_that_was_found(tmp_path):
    results = survey(tmp_path, "a.jpg", out="results.geojson")
    crop = {"FullPanoWidth": 200, "FullPanoHeight": 100, "CroppedAreaImageWidth": 64}
    crop |= {"CroppedAreaImageHeight": 32, "CroppedAreaLeft": 10, "CroppedAreaTop": 30}
    photo = tmp_path / "photos/a.jpg"
    exiftool(
        "-overwrite_original", *(f"-{name}Pixels={value}" for name, value in crop.items()), photo
    )
    photo.chmod(0o640)
    assert geotag(results, in_place=True).written == 1
    tagged = read_photo(photo)
    assert (tagged.lat, tagged.lon, tagged.heading_deg) == pytest.approx((FIX.lat, FIX.lon, 12.5))
    assert photo.stat().st_mode & 0o777 == 0o640 and list(photo.parent.iterdir()) == [photo]


def test_only_an_untouched_copy_of_the_same_photo_is_replaced(tmp_path):
    results = survey(tmp_path, "x/a.jpg", "y/a.jpg", "y/b.jpg")
    with pytest.raises(InputError, match="holds the originals"):
        geotag(results, tmp_path / "photos")
    assert geotag(results).written == 3
    picture("precious").save(foreign := tmp_path / "geotagged/x/a.jpg")
    set_tags(edited := tmp_path / "geotagged/y/a.jpg", "-Artist=me")
    before = foreign.read_bytes(), edited.read_bytes()
    again = geotag(survey(tmp_path, fix=LATER))
    assert again.written == 1 and ["not a tagged copy" in each for each in again.errors] == [1, 1]
    assert (foreign.read_bytes(), edited.read_bytes()) == before
    assert position(tmp_path / "geotagged/y/b.jpg") == (LATER.lat, LATER.lon)


@pytest.mark.parametrize("folder", ["archive", "geotagged"])
def test_another_surveys_photo_of_the_same_name_is_left_alone(tmp_path, folder):
    first = survey(tmp_path, "a.jpg", photos="archive", out="day1.csv")
    assert geotag(first, in_place=folder == "archive").written == 1
    before = (tmp_path / folder / "a.jpg").read_bytes()
    second = survey(tmp_path, "a.jpg", out="day2.csv")
    assert "not a tagged copy" in geotag(second, tmp_path / folder).errors[0]
    assert "not removed" in geotag(second, tmp_path / folder, undo=True).notes[0]
    assert (tmp_path / folder / "a.jpg").read_bytes() == before


@pytest.mark.parametrize("kind", ["jpg", "png"])
def test_a_replaced_photo_is_refused_but_one_with_new_tags_is_not(tmp_path, kind):
    results = survey(tmp_path, f"a.{kind}", f"b.{kind}")
    picture("other").save(replaced := tmp_path / f"photos/a.{kind}")
    set_tags(tmp_path / f"photos/b.{kind}", "-Artist=me")
    before, done = replaced.read_bytes(), geotag(results, in_place=True)
    assert done.written == 1 and "not the picture that was located" in done.errors[0]
    assert replaced.read_bytes() == before


def test_undo_restores_the_first_tags_and_the_file_keeps_its_attributes(tmp_path, camera_photo):
    def attributes():
        status = camera_photo.stat()
        return status.st_mode, status.st_uid, status.st_gid, status.st_mtime_ns

    if os.geteuid() == 0:
        os.chown(camera_photo, 1234, 4321)
    os.utime(camera_photo, (1e9, 1e9))
    before = tags(camera_photo), attributes()
    for fix in FIX, LATER:
        results = survey(tmp_path, fix=fix)
        assert command(results, "--in-place").exit_code == 0
        assert position(camera_photo) == (fix.lat, fix.lon) and attributes() == before[1]
    assert "1 restored" in command(results, "--undo").stdout
    assert (tags(camera_photo), attributes()) == before
    assert "0 restored" in command(results, "--undo").stdout


def test_undo_leaves_no_position_where_the_camera_had_no_fix(tmp_path):
    exif, unknown = Image.Exif(), (IFDRational(0, 0),) * 3
    exif[IFD.GPSInfo] = {1: "N", 2: unknown, 3: "E", 4: unknown}
    (photo := tmp_path / "photos/a.jpg").parent.mkdir()
    picture("no fix").save(photo, exif=exif)
    assert geotag(results := survey(tmp_path), in_place=True).written == 1
    assert geotag(results, undo=True).restored == 1 and read_photo(photo).lat is None


def test_an_original_whose_xmp_could_not_be_kept_is_left_alone(tmp_path):
    (photo := tmp_path / "photos/a.jpg").parent.mkdir()
    picture("cut").save(photo, xmp=b"<x:xmpmeta xmlns:x='adobe:ns:meta/'><rdf:RDF><cut")
    assert "XMP is damaged" in geotag(results := survey(tmp_path), in_place=True).errors[0]
    assert b"<cut" in photo.read_bytes() and geotag(results).written == 1


def test_extended_attributes_stay(tmp_path, camera_photo):
    try:
        os.setxattr(camera_photo, "user.rating", b"5")
    except AttributeError, OSError:
        pytest.skip("there are no extended attributes here")
    assert geotag(survey(tmp_path), in_place=True).written == 1
    assert os.getxattr(camera_photo, "user.rating") == b"5"


def test_undo_keeps_what_was_changed_since(tmp_path):
    results = survey(tmp_path, "captioned.jpg", "moved.jpg")
    geotag(results, in_place=True)
    set_tags(captioned := tmp_path / "photos/captioned.jpg", "-XMP:Title=mine")
    set_tags(moved := tmp_path / "photos/moved.jpg", "-GPSLatitude=5")
    done = geotag(results, undo=True)
    assert done.restored == 1 and "changed after geotag" in done.errors[0]
    assert read_photo(captioned).lat is None and tags(captioned)[0]["XMP-dc:Title"] == "mine"
    assert "changed after geotag" in geotag(results, in_place=True).errors[0]
    assert before_geotag(read_photo(moved)).lat == -5


def test_the_cameras_tags_stay_the_prior(tmp_path, camera_photo):
    bare = tmp_path / "photos/bare.jpg"
    before = table(results := survey(tmp_path, bare.name))
    geotag(results, in_place=True)
    assert table(survey(tmp_path)) == before and float(before[0]["moved_m"]) > 10
    photo = before_geotag(read_photo(camera_photo))
    assert (photo.lat, photo.heading_deg, photo.gps_error_m) == pytest.approx((-0.0124, 70, 12))
    assert TaggedPose.of(before_geotag(read_photo(bare))) == TaggedPose()


@pytest.mark.parametrize("undo", [False, True])
def test_a_withdrawn_rows_copy_is_removed_if_untouched_and_else_named(tmp_path, undo):
    geotag(results := survey(tmp_path, "x/a.jpg", "x/b.jpg", "y/c.jpg"))
    set_tags(edited := tmp_path / "geotagged/x/b.jpg", "-Artist=me")
    for name in "x/a.jpg", "x/b.jpg":
        edit(results, name, status="confident" if undo else "rejected")
    run = command(results, *["--undo"] * undo)
    assert f"{edited}: was not removed" in run.stderr
    left = sorted((tmp_path / "geotagged").rglob("*.jpg"))
    assert left == [edited] + [tmp_path / "geotagged/y/c.jpg"] * (not undo)


def test_a_deleted_rows_copy_is_named(tmp_path):
    geotag(results := survey(tmp_path, "a.jpg", "b.jpg"))
    save(results, table(results)[:1])
    assert "b.jpg" in geotag(results).notes[0]


def test_a_row_rejected_after_tagging_in_place_gets_its_tags_back(tmp_path, camera_photo):
    before = tags(camera_photo)
    geotag(results := survey(tmp_path), in_place=True)
    edit(results, "a.jpg", status="rejected")
    assert geotag(results, in_place=True).restored == 1 and tags(camera_photo) == before


def test_accepted_rows_are_written_and_hand_placed_ones_are_manual(tmp_path, camera_photo):
    unsure = FIX.model_copy(update={"status": "ambiguous"})
    results = survey(tmp_path, "b.jpg", "c.jpg", "d.jpg", "e.jpg", fix=unsure)
    edit(results, "a.jpg", status="accepted", lat="1.5")
    edit(results, "b.jpg", status=" Accepted")
    edit(results, "c.jpg", status="confident.")
    edit(results, "d.jpg", lat="1.5")
    edit(results, "e.jpg", status="accepted", x_px="90")
    run = command(results)
    assert run.exit_code == 1 and "2 tagged" in run.stdout
    for line in "row 4: the status of c.jpg is 'confident.'", "d.jpg: was placed", "row 6: its pix":
        assert line in run.stderr
    placed, accepted = tags(*sorted((tmp_path / "geotagged").iterdir()))
    assert (placed["GPS:GPSLatitude"], placed["GPS:GPSProcessingMethod"]) == (1.5, "MANUAL")
    assert "GPS:GPSHPositioningError" not in placed
    assert accepted["GPS:GPSProcessingMethod"] == "ringmatch"


def test_vendors_copies_of_the_position_are_read_written_and_restored(tmp_path):
    results = survey(tmp_path, "app.jpg", "drone.jpg")
    app, drone = sorted((tmp_path / "photos").iterdir())
    description = {"MAPLatitude": 1.5, "MAPLongitude": -2.5, "MAPDeviceMake": "Zoë's"}
    set_tags(app, f"-ImageDescription={json.dumps(description, ensure_ascii=False)}")
    set_tags(drone, "-XMP-drone-dji:GPSLatitude=+1.5", "-XMP-drone-dji:GPSLongtitude=-2.5")
    assert [position(app), position(drone)] == [(1.5, -2.5)] * 2
    before = tags(app, drone)
    geotag(results, in_place=True)
    in_app, in_drone = tags(app, drone)
    assert json.loads(in_app["IFD0:ImageDescription"]) == description | {
        "MAPLatitude": FIX.lat,
        "MAPLongitude": FIX.lon,
        "MAPCompassHeading": {"TrueHeading": 12.5, "MagneticHeading": 12.5},
    }
    dji = [value for name, value in in_drone.items() if "dji" in name]
    assert dji == [FIX.lat, FIX.lon]
    geotag(results, undo=True)
    assert tags(app, drone) == before


@pytest.mark.parametrize("out", ["results.csv", "results.geojson"])
def test_odd_names_are_taken_as_written(tmp_path, out):
    names = [" a.jpg", "'=d.jpg", "a.jpg", "b\\c.jpg", "~e.jpg"]
    assert geotag(survey(tmp_path, *names, photos=".", out=out)).errors == []
    assert sorted(copy.name for copy in (tmp_path / "geotagged").iterdir()) == names


def test_a_jpeg_with_a_trailer_for_an_end_marker_is_tagged(tmp_path, camera_photo):
    ending = camera_photo.read_bytes()[-100:-2] + b"SEFT"
    camera_photo.write_bytes(camera_photo.read_bytes()[:-2] + b"SEFT")
    assert geotag(survey(tmp_path), in_place=True).errors == []
    assert camera_photo.read_bytes().endswith(ending)
    assert position(camera_photo) == (FIX.lat, FIX.lon)


def test_a_record_that_names_other_tags_is_not_obeyed(tmp_path, camera_photo):
    geotag(results := survey(tmp_path), in_place=True)
    content = camera_photo.read_bytes().replace(b"GPS:GPSMapDatum", b"IFD0:Copyright ")
    camera_photo.write_bytes(content)
    assert "damaged" in geotag(results, undo=True).errors[0]
    assert camera_photo.read_bytes() == content


def test_the_first_releases_results_and_copies_are_known(tmp_path):
    folder = released_survey(tmp_path)
    [copy] = (folder / "geotagged").iterdir()
    photo = before_geotag(read_photo(copy))
    assert photo.gps_error_m is None and "earlier answer" in photo.warnings[-1]
    if tags(copy)[0]["XMP-x:XMPToolkit"].split()[-1] != exiftool("-ver").decode().strip():
        pytest.skip("that copy can be made again only by the ExifTool that made it")
    edit(folder / "results.csv", copy.name, lat="31.26")
    done = geotag(folder / "results.csv")
    assert (done.written, done.errors) == (2, [])
    assert tags(copy)[0]["GPS:GPSProcessingMethod"] == "MANUAL"


def test_bad_rows_are_reported_while_the_rest_go_on(tmp_path):
    plain = FIX.model_copy(update={"lat": None, "lon": None})
    results = survey(
        tmp_path, "gone.jpg", "good.jpg", "plain.jpg", "twice.jpg", fixes={"plain.jpg": plain}
    )
    (tmp_path / "photos/gone.jpg").unlink()
    results.write_text(
        results.read_text() + results.read_text().splitlines()[-1].replace("12.5", "99")
    )
    run = CliRunner().invoke(build_app(), ["geotag", str(results)])
    assert run.exit_code == 1 and "1 tagged" in run.stdout
    assert all(
        cause in run.stderr for cause in ("no such file", "no latitude", "several positions")
    )


def test_a_full_disk_harms_no_original(tmp_path, monkeypatch):
    def full(_):
        raise OSError(errno.ENOSPC, "No space left on device")

    results, photo = survey(tmp_path, "a.jpg"), tmp_path / "photos/a.jpg"
    before = photo.read_bytes()
    with monkeypatch.context() as patch, pytest.raises(InputError, match="no space left"):
        patch.setattr(os, "fsync", full)
        geotag(results, in_place=True)
    assert photo.read_bytes() == before and list(photo.parent.iterdir()) == [photo]
    assert geotag(results, in_place=True).written == 1


def test_real_cameras_files_keep_their_pixels_and_tags(shared, tmp_path):
    shutil.copytree(shared / "samples/ground", tmp_path / "photos")
    assert geotag(survey(tmp_path)).errors == []
    originals = sorted((tmp_path / "photos").iterdir())
    copies = [tmp_path / "geotagged" / photo.name for photo in originals]
    layout = ("Offset", "Start", "MediaDataSize", "XMPToolkit", "SourceFile", "Warning")
    for photo, copy, old, new in zip(
        originals, copies, tags(*originals), tags(*copies), strict=True
    ):
        changed = {name for name in old if old[name] != new.get(name) and not name.endswith(layout)}
        assert all(re.search("GPS|PoseHeading|ImageDescription", name) for name in changed), photo
        assert frames(copy) == frames(photo)
        tagged = read_photo(copy)
        assert (tagged.lat, tagged.lon, tagged.heading_deg) == pytest.approx(
            (FIX.lat, FIX.lon, 12.5)
        )
    results = tmp_path / "results.csv"
    before = tags(*originals)
    assert geotag(results, in_place=True).errors == []
    undone = geotag(results, undo=True)
    assert (undone.errors, undone.restored, undone.removed) == ([], len(copies), len(copies))
    for old, new in zip(before, tags(*originals), strict=True):
        # A latitude of 0/0 is read as empty, and comes back absent.
        kept = {name: old[name] for name in old if old[name] != "" and not name.endswith(layout)}
        for name, value in kept.items():
            wanted = pytest.approx(value, rel=1e-8) if isinstance(value, float) else value
            assert new.get(name) == wanted, (old["SourceFile"], name)
        assert not [name for name in new.keys() - old if "GPS" in name or "XMP-r" in name]
