import json
import os
import shutil
import sys
from pathlib import Path

import pytest

# As the command line sets them; the libraries read them once, on import.
os.environ.setdefault("GOMP_SPINCOUNT", "20000")
os.environ.setdefault("HF_HUB_DISABLE_PROGRESS_BARS", "1")

KEPT_ENCODINGS = 100  # about 0.5 GB


@pytest.fixture(scope="session")
def shared():
    """The folder of real cases and samples, which may not be redistributed."""
    folder = Path(__file__).parents[2] / "shared"
    if not (folder / "cases").is_dir():
        pytest.skip("the real cases and samples are not beside the checkout")
    return folder


@pytest.fixture(scope="session", autouse=True)
def private_cache(tmp_path_factory):
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("RINGMATCH_CACHE", str(tmp_path_factory.mktemp("cache")))
        yield


@pytest.fixture(scope="session", autouse=True)
def remembered_tokens():
    """Most tests search for the same few photos, and encoding one is most of a search."""
    from ringmatch.data.cache import content_key
    from ringmatch.models.backbone import Backbone

    blocks, kept = Backbone.blocks, {}

    def remembered(backbone, rgb, depths, pools=None):
        if backbone.device.type != "cpu":
            return blocks(backbone, rgb, depths, pools)
        shown = rgb.detach().contiguous().numpy()
        pooled = "" if pools is None else pools.numpy()
        key = backbone, backbone.dtype, content_key(shown, pooled), depths
        kept[key] = kept.pop(key, None) or blocks(backbone, rgb, depths, pools)
        if len(kept) > KEPT_ENCODINGS:
            del kept[next(iter(kept))]
        return [tokens.clone() for tokens in kept[key]]

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(Backbone, "blocks", remembered)
        yield


@pytest.fixture(scope="session")
def street(tmp_path_factory):
    """A small synthetic town's aerial image, and a north-facing panorama with its true place."""
    from types import SimpleNamespace

    from ringmatch.data.town import Town

    folder = tmp_path_factory.mktemp("street")
    town = Town(seed=7, side_m=120, change=0.1)
    pose = town.poses(3, seed=1)[2].model_copy(update={"heading_deg": 0.0})
    town.write_aerial(folder / "aerial.tif")
    town.panorama(pose).save(folder / "pano.jpg", quality=92)
    lat, lon = town.frame.to_lat_lon(pose.east_m, pose.north_m)

    def error_m(place):
        east_m, north_m = town.frame.to_local(place.lat, place.lon)
        return ((east_m - pose.east_m) ** 2 + (north_m - pose.north_m) ** 2) ** 0.5

    photo, aerial = folder / "pano.jpg", folder / "aerial.tif"
    return SimpleNamespace(
        town=town, pose=pose, photo=photo, aerial=aerial, lat=lat, lon=lon, error_m=error_m
    )


@pytest.fixture(scope="session")
def run():
    """Run a command and give its output, parsed if it is JSON."""
    from typer.testing import CliRunner

    from ringmatch.app.cli import build_app

    def invoke(*words):
        result = CliRunner().invoke(build_app(), [*map(str, words)], catch_exceptions=False)
        assert result.exit_code == 0, result.output
        return json.loads(result.stdout) if "--json" in words else result.stdout

    return invoke


@pytest.fixture(scope="session")
def users_folder(street, tmp_path_factory):
    """The files that the docs' examples name, and a module of parts that fail."""
    from tests import examples

    folder = tmp_path_factory.mktemp("user")
    for name, text in (examples.modules() | {"broken.py": examples.BROKEN}).items():
        (folder / name).write_text(text)
    (folder / "unnamed.py").write_text("open('was loaded', 'w').close()")
    shutil.copy(street.photo, folder / "pano.jpg")
    shutil.copy(street.aerial, folder / "ortho.tif")
    ranges_m = street.town.ring(street.pose).ranges_m.tolist()
    (folder / "pano.ring.json").write_text(json.dumps({"ranges_m": ranges_m}))
    (folder / "labelled.csv").write_text(
        "id,photo,aerial,heading_deg,true_lat,true_lon\n"
        f"pano,pano.jpg,ortho.tif,0,{street.lat},{street.lon}\n"
    )
    return folder


@pytest.fixture
def at_home(users_folder, monkeypatch):
    """Works in that folder, which ringmatch itself must make importable."""
    monkeypatch.chdir(users_folder)
    monkeypatch.setattr(sys, "path", [*sys.path])
    yield users_folder
    assert not (users_folder / "was loaded").exists()
