import errno
import json
import os
import shutil
import subprocess

import numpy as np
import pytest
from PIL import Image
from typer.testing import CliRunner

from ringmatch.app.cli import build_app
from ringmatch.data.manifest import read_cases
from ringmatch.data.records import Fix
from ringmatch.data.results import Results
from ringmatch.errors import InputError
from ringmatch.geo.photo import read_photo
from ringmatch.geo.pixels import open_photo
from ringmatch.tools.geotag import geotag

pytestmark = pytest.mark.skipif(not shutil.which("exiftool"), reason="ExifTool is not installed")

FIX = Fix(
    lat=-0.0123456,
    lon=-78.4567891,
    x_px=1,
    y_px=2,
    heading_deg=12.5,
    radius_m=1.5,
    status="confident",
    seconds=1,
)
NOISE = Image.fromarray(np.random.default_rng(0).integers(0, 255, (32, 64, 3), np.uint8))


def exiftool(*arguments):
    return subprocess.run(["exiftool", "-n", *arguments], check=True, capture_output=True).stdout


def tags(*paths):
    return json.loads(exiftool("-json", "-G1", "-a", "-e", "--System:all", *paths))


def frames(path):
    with open_photo(path) as image:
        return [
            image.seek(index) or image.tobytes() for index in range(getattr(image, "n_frames", 1))
        ]


def survey(folder, *names, out="results.csv", fixes=None):
    """Results for photos in folder/photos, which are made if they are missing."""
    for photo in (folder / "photos" / name for name in names):
        photo.parent.mkdir(parents=True, exist_ok=True)
        if not photo.exists():
            NOISE.save(photo)
    with Results(folder / out, read_cases(folder / "photos"), folder / "photos") as results:
        for case in results.pending():
            results.add(case, (fixes or {}).get(case.id, FIX))
    return folder / out


def test_copies_are_tagged_and_nothing_else_changes(tmp_path):
    (tmp_path / "photos").mkdir()
    pair, other = tmp_path / "photos/-pair é.jpg", NOISE.rotate(180)
    NOISE.save(pair, "MPO", save_all=True, append_images=[other])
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
        "GPS:GPSLatitude": 0.0123456, "GPS:GPSLatitudeRef": "S",
        "GPS:GPSLongitude": 78.4567891, "GPS:GPSLongitudeRef": "W",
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


def test_only_earlier_copies_are_overwritten(tmp_path):
    results = survey(tmp_path, "x/a.jpg", "y/a.jpg")
    with pytest.raises(InputError, match="holds the originals"):
        geotag(results, tmp_path / "photos")
    assert geotag(results).written == 2
    NOISE.save(precious := tmp_path / "geotagged/x/a.jpg")
    before, again = precious.read_bytes(), geotag(results)
    assert again.written == 1 and "not a tagged copy" in again.errors[0]
    assert precious.read_bytes() == before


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
        assert not {name for name in changed if "GPS" not in name and "PoseHeading" not in name}, (
            photo
        )
        assert frames(copy) == frames(photo)
        tagged = read_photo(copy)
        assert (tagged.lat, tagged.lon, tagged.heading_deg) == pytest.approx(
            (FIX.lat, FIX.lon, 12.5)
        )
