"""One synthetic scene, saved in the ways users save theirs, through the whole search."""

import math

import numpy as np
import pytest
import rasterio
from affine import Affine
from PIL import Image
from pyproj import Transformer
from rasterio.enums import Resampling
from rasterio.vrt import WarpedVRT
from scipy.ndimage import map_coordinates
from scipy.spatial.transform import Rotation

from ringmatch import Localizer
from ringmatch.data.town import Town
from ringmatch.geo.frames import LocalFrame

FEET = "+proj=lcc +lat_0={lat} +lat_1={lat} +lon_0={lon} +units=us-ft +datum=WGS84"
XMP = """<r:Description xmlns:r="http://www.w3.org/1999/02/22-rdf-syntax-ns#"
xmlns:G="http://ns.google.com/photos/1.0/panorama/" G:ProjectionType="equirectangular"
G:PoseHeadingDegrees="130" G:PosePitchDegrees="8" G:PoseRollDegrees="-6"
G:FullPanoWidthPixels="{0}" G:FullPanoHeightPixels="{1}" G:CroppedAreaLeftPixels="0"
G:CroppedAreaImageWidthPixels="{0}" G:CroppedAreaImageHeightPixels="{2}"
G:CroppedAreaTopPixels="{3}"/>"""


def aerial_variants(path, folder):
    """Each as a file and the `crs` option that it needs."""
    with rasterio.open(path) as source:
        lon, lat = source.lnglat()
        utm = f"EPSG:{(32601 if lat > 0 else 32701) + int(lon + 180) // 6}"

        def warped(crs, **grid):
            with WarpedVRT(source, crs=crs, resampling=Resampling.cubic, **grid) as view:
                return view.read((1, 2, 3)), crs, view.transform

        def saved(name, bands, crs, transform, driver="GTiff", **options):
            shape = bands.shape[::-1]
            with rasterio.open(
                folder / name, "w", driver, *shape, crs, transform, bands.dtype, **options
            ) as file:
                file.write(bands)
            return folder / name

        bands, _, transform = warped(utm)
        side = round(max(bands.shape) * 1.4)
        centre = Transformer.from_crs(4326, utm, always_xy=True).transform(lon, lat)
        turned = (
            Affine.translation(*centre)
            @ Affine.rotation(30)
            @ Affine.scale(transform.a, transform.e)
        )
        turned @= Affine.translation(-side / 2, -side / 2)
        yield saved("utm.tif", bands, utm, transform), None
        yield saved("degrees.tif", *warped("EPSG:4326")), None
        yield saved("feet.tif", *warped(FEET.format(lat=lat, lon=lon + 3))), None
        yield saved("rotated.tif", *warped(utm, transform=turned, width=side, height=side)), None
        yield saved("deep.tif", bands.astype(np.uint16) * 257, utm, transform), None
        yield saved("infrared.tif", bands[[0, 1, 2, 1]], utm, transform), None
        yield saved("world.jpg", bands, None, transform, "JPEG", worldfile=True, quality=90), utm


def turned_tilted_and_cropped(north_up, path):
    pixels = np.asarray(Image.open(north_up))
    height, width, _ = pixels.shape
    top, rows = height // 8, height * 3 // 4
    x, y = np.meshgrid(np.arange(width) + 0.5, np.arange(top, top + rows) + 0.5)
    azimuth, down = (x / width - 0.5) * math.tau, y / height * math.pi
    rays = np.stack(
        [np.sin(down) * np.sin(azimuth), np.sin(down) * np.cos(azimuth), np.cos(down)], -1
    )
    pose = Rotation.from_euler("ZXY", [-130, 8, -6], degrees=True).as_matrix()
    east, north, up = (rays @ pose.T).transpose(2, 0, 1)
    at = [
        np.arccos(up) / math.pi * height - 0.5,
        (np.arctan2(east, north) / math.tau + 0.5) * width - 0.5,
    ]
    bands = [map_coordinates(pixels[..., band], at, order=1, mode="nearest") for band in range(3)]
    Image.fromarray(np.dstack(bands)).save(
        path, quality=95, xmp=XMP.format(width, height, rows, top).encode()
    )
    return path


def shifts_m(photo, aerial, folder):
    """How far each variant's fix lies from the original's."""
    locate = Localizer(verifier="none").locate
    original = locate(photo, aerial=aerial, heading_deg=0)
    fixes = {
        "tilted": locate(turned_tilted_and_cropped(photo, folder / "tilted.jpg"), aerial=aerial)
    }
    for path, crs in aerial_variants(aerial, folder):
        fixes[path.stem] = locate(photo, aerial=path, crs=crs, heading_deg=0)
    frame = LocalFrame(original.lat, original.lon)
    return {name: math.hypot(*frame.to_local(fix.lat, fix.lon)) for name, fix in fixes.items()}


@pytest.mark.filterwarnings("ignore::PendingDeprecationWarning")
def test_the_position_does_not_depend_on_how_the_files_were_saved(tmp_path):
    town = Town(seed=1, side_m=70)
    town.write_aerial(tmp_path / "town.tif")
    pose = min(town.poses(6), key=lambda pose: math.hypot(pose.east_m, pose.north_m))
    town.panorama(pose.model_copy(update={"heading_deg": 0})).save(tmp_path / "photo.png")
    shifts = shifts_m(tmp_path / "photo.png", tmp_path / "town.tif", tmp_path)
    assert max(shifts.values()) < 2, shifts
