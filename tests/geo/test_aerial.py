import math
import sqlite3
import threading
import tracemalloc
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

import numpy as np
import pytest
import rasterio
from affine import Affine
from PIL import Image
from pyproj import CRS, Transformer
from rasterio.enums import ColorInterp
from rasterio.errors import RasterioError
from rasterio.windows import Window

from ringmatch.errors import InputError
from ringmatch.geo.aerial import open_aerial
from ringmatch.geo.frames import Box, Grid, LocalFrame
from ringmatch.geo.gdal import reading

# Near a UTM zone's edge, where grid north is 2° from true north.
HERE = LocalFrame(47.6, -120.1)
NEAR = (HERE.lat, HERE.lon)
UTM = "EPSG:32610"
RGB = [ColorInterp.red, ColorInterp.green, ColorInterp.blue]


def scene(east_m, north_m):
    """Smooth waves, steep enough that a shift of 3 cm changes the mean colour by a level."""
    waves = [np.sin(east_m / 1.7), np.sin(north_m / 1.9), np.sin((east_m + north_m) / 7)]
    return 130 + 120 * np.stack(waves, axis=-1)


def render(crs, transform, width, height):
    x, y = transform @ np.meshgrid(np.arange(width) + 0.5, np.arange(height) + 0.5)
    local = Transformer.from_crs(crs, HERE.crs, always_xy=True).transform(x, y)
    return scene(*local).round().astype(np.uint8)


def centred(crs, axes, side=240):
    origin = Transformer.from_crs(4326, crs, always_xy=True).transform(HERE.lon, HERE.lat)
    return Affine.translation(*origin) @ axes @ Affine.translation(-side / 2, -side / 2)


QUARTER = centred(UTM, Affine.scale(0.25, -0.25))
PIXELS = render(UTM, QUARTER, 240, 240)


def write(path, pixels=PIXELS, crs=UTM, transform=QUARTER, roles=None, **options):
    height, width, count = pixels.shape
    with rasterio.open(
        path, "w", "GTiff", width, height, count, crs, transform, pixels.dtype, **options
    ) as file:
        if roles:
            file.colorinterp = roles
        file.write(pixels.transpose(2, 0, 1))
    return str(path)


def write_with_world_file(path, suffix, pixels=PIXELS, transform=QUARTER):
    Image.fromarray(pixels).save(path, quality=98, subsampling=0)
    a, b, c, d, e, f = (transform @ Affine.translation(0.5, 0.5))[:6]
    path.with_suffix(suffix).write_text("\n".join(map(str, (a, d, b, e, c, f))))
    return str(path)


def error(aerial, cell_m=0.25, radius_m=18):
    """The mean difference from the scene, in grey levels."""
    grid = Grid.covering(Box.about(*aerial.frame.to_local(*NEAR), radius_m), cell_m)
    rgb, valid = aerial.read(grid)
    assert valid.all()
    return np.abs(rgb - scene(*HERE.to_local(*aerial.frame.to_lat_lon(*grid.centres_m())))).mean()


@pytest.mark.parametrize(
    ("crs", "axes"),
    [
        (UTM, Affine.scale(0.25, -0.25)),
        (UTM, Affine.scale(0.25, 0.25)),
        (UTM, Affine.rotation(30) @ Affine.scale(0.25, -0.3)),
        (UTM, Affine.rotation(90) @ Affine.scale(0.25, -0.25)),
        ("EPSG:4326", Affine.scale(3e-6, -3e-6)),
        ("EPSG:4326", Affine.scale(3e-6, 3e-6)),
        ("EPSG:3857", Affine.scale(0.4, -0.4)),
        ("EPSG:2285", Affine.scale(0.8, -0.8)),
    ],
)
def test_a_scene_reads_the_same_in_any_projection(tmp_path, crs, axes):
    transform = centred(crs, axes)
    aerial = open_aerial(
        write(tmp_path / "a.tif", render(crs, transform, 240, 240), crs, transform)
    )
    assert (aerial.frame.lat, aerial.frame.lon) == pytest.approx(NEAR, abs=1e-7)
    assert 0.24 < aerial.metres_per_pixel < 0.28
    assert max(error(aerial, 0.08), error(aerial, 0.25)) < 1
    assert error(aerial, 1.1) < 5
    assert aerial.to_pixels(*aerial.to_local(17.0, 203.0)) == pytest.approx((17, 203), abs=1e-3)
    assert (
        aerial.box.padded(1e-6)
        .contains(*aerial.to_local(np.array([0, 240]), np.array([0, 240])))
        .all()
    )


INFRARED = np.random.default_rng(0).integers(0, 200, (240, 240, 1), np.uint8)
OPAQUE = np.full((240, 240, 1), 255, np.uint8)


@pytest.mark.parametrize(
    ("pixels", "roles"),
    [
        (PIXELS.astype(np.uint16) * 257, None),
        (PIXELS.astype(np.uint16) * 16, None),
        (PIXELS.astype(np.uint16), None),
        (PIXELS.astype(np.float32) / 255, None),
        (np.dstack([PIXELS, INFRARED]), [*RGB, ColorInterp.alpha]),
        (np.dstack([PIXELS, INFRARED]), [*RGB, ColorInterp.undefined]),
        (np.dstack([PIXELS[..., ::-1], OPAQUE]), [*RGB[::-1], ColorInterp.alpha]),
        (np.dstack([PIXELS, INFRARED, OPAQUE]), None),
    ],
)
def test_a_scene_reads_the_same_at_any_depth_and_band_order(tmp_path, pixels, roles):
    assert error(open_aerial(write(tmp_path / "a.tif", pixels, roles=roles))) < 1.2


def test_raw_counts_get_one_stretch_for_every_window(tmp_path):
    assert error(open_aerial(write(tmp_path / "a.tif", 7000 + PIXELS.astype(np.uint16) * 9))) < 6
    flat = open_aerial(write(tmp_path / "flat.tif", np.full_like(PIXELS, 10_000, np.uint16)))
    assert np.ptp(flat.read(Grid(0, 0, 1, 4, 4))[0]) == 0


def test_a_palette_is_expanded_before_resampling(tmp_path):
    paletted = Image.fromarray(PIXELS).quantize(dither=Image.Dither.NONE)
    path = write_with_world_file(tmp_path / "a.png", ".pgw")
    paletted.save(path)
    assert error(open_aerial(path, crs=UTM)) < 12


@pytest.mark.parametrize(
    ("name", "suffix"), [("a.jpg", ".jgw"), ("a.png", ".wld"), ("a.tif", ".tfw")]
)
def test_a_world_file_needs_a_coordinate_system(tmp_path, name, suffix):
    path = write_with_world_file(tmp_path / name, suffix)
    with pytest.raises(InputError, match="give --crs"):
        open_aerial(path)
    assert open_aerial(path, 0.25).box == Box(0, -60, 60, 0)
    assert error(open_aerial(path, crs=UTM)) < 1
    (tmp_path / "a.prj").write_text(CRS(UTM).to_wkt("WKT1_ESRI"))
    assert error(open_aerial(path)) < 1


def test_a_georeference_beats_a_stated_scale_and_says_so(tmp_path):
    aerial = open_aerial(write(tmp_path / "a.tif"), 0.5)
    assert error(aerial) < 1
    assert "instead of 0.5" in aerial.warnings[0]


@pytest.mark.parametrize("orientation", [1, 6])
def test_a_plain_image_hangs_from_its_top_left_corner_as_shown(tmp_path, orientation):
    exif = Image.Exif()
    exif[274] = orientation
    stored = np.rot90(PIXELS[:200]) if orientation == 6 else PIXELS[:200]
    Image.fromarray(stored).save(tmp_path / "a.jpg", exif=exif, quality=98, subsampling=0)
    aerial = open_aerial(tmp_path / "a.jpg", 0.5)
    assert (aerial.frame, aerial.box, aerial.to_pixels(10, -20)) == (
        None,
        Box(0, -100, 120, 0),
        (20, 40),
    )
    rgb, valid = aerial.read(Grid(-5, 5, 0.5, 220, 260))
    assert valid[10:210, 10:250].all() and valid.sum() == 200 * 240 and not rgb[~valid].any()
    assert np.abs(rgb[10:210, 10:250].astype(int) - PIXELS[:200]).mean() < 1
    assert not aerial.read(Grid(500, 0, 1, 8, 8))[1].any()


@pytest.mark.parametrize("cell_m", [0.6, 1.3, 3])
@pytest.mark.parametrize("name", ["a.tif", "a.png"])
def test_reducing_does_not_alias(tmp_path, name, cell_m):
    stripes = np.tile(np.uint8([20, 220])[:, None], (240, 120, 3))
    aerial = open_aerial(write_with_world_file(tmp_path / name, ".wld", stripes), crs=UTM)
    assert np.abs(aerial.read(Grid.covering(Box.about(0, 0, 15), cell_m))[0] - 120.0).max() < 6


@pytest.mark.parametrize("kind", ["nodata", "nan", "alpha", "mask", "black", "white"])
def test_a_collar_is_invalid_however_it_is_marked(tmp_path, kind):
    pixels, path = PIXELS.astype(np.float32 if kind == "nan" else np.uint8), tmp_path / "a.tif"
    inside = (OPAQUE * (np.arange(240) >= 100)[:, None]).astype(np.uint8)
    pixels[150:160, 150:160, 0] = 0  # one dark band is not nodata
    if kind not in ("alpha", "mask"):
        pixels[:, :100] = {"white": 255, "nan": np.nan}.get(kind, 0)
    options = {"nodata": {"nodata": 0}, "black": {"compress": "jpeg"}}.get(kind, {})
    write(path, np.dstack([pixels, inside]) if kind == "alpha" else pixels, **options)
    if kind == "mask":
        with rasterio.open(path, "r+") as file:
            file.write_mask(inside[..., 0])
    aerial, grid = open_aerial(path), Grid.covering(Box.about(0, 0, 25), 0.5)
    x_px, valid = aerial.to_pixels(*grid.centres_m())[0], aerial.read(grid)[1]
    fringe_px = 10 if kind == "black" else 2
    assert valid[x_px > 100 + fringe_px].all() and not valid[x_px < 98].any()


def quarters():
    for x in (0, 120):
        for y in (0, 120):
            yield f"{x}-{y}", PIXELS[y : y + 120, x : x + 120], QUARTER @ Affine.translation(x, y)


def test_a_folder_of_tiles_is_one_image(tmp_path):
    for name, pixels, transform in quarters():
        write(tmp_path / f"{name}.tif", pixels.astype(np.uint16) * 257, transform=transform)
    Image.new("RGB", (8, 8)).save(tmp_path / "preview.jpg")
    aerial = open_aerial(tmp_path)
    assert error(aerial) < 1 and error(aerial, 1.1) < 5
    assert aerial.to_pixels(0.0, 0.0) == pytest.approx((120, 120))
    assert "1 of 5" in aerial.warnings[0]

    (tmp_path / "120-120.tif").unlink()
    assert open_aerial(tmp_path).read(Grid(-10, 10, 10, 2, 2))[1].tolist() == [
        [True, True],
        [True, False],
    ]
    next_zone = centred("EPSG:32611", Affine.scale(0.3, -0.3))
    write(
        tmp_path / "zone-11.tif", render("EPSG:32611", next_zone, 240, 240), "EPSG:32611", next_zone
    )
    assert error(open_aerial(tmp_path)) < 1


def vrt(sources, side=240):
    bands = "".join(
        f'<VRTRasterBand dataType="Byte" band="{band}">'
        + "".join(
            f"<SimpleSource><SourceFilename>{path}</SourceFilename><SourceBand>{band}</SourceBand>"
            f'<SrcRect xOff="0" yOff="0" xSize="120" ySize="120"/>'
            f'<DstRect xOff="{x}" yOff="{y}" xSize="120" ySize="120"/></SimpleSource>'
            for path, x, y in sources
        )
        + "</VRTRasterBand>"
        for band in (1, 2, 3)
    )
    placement = f"<SRS>{UTM}</SRS><GeoTransform>{str(QUARTER.to_gdal())[1:-1]}</GeoTransform>"
    return f'<VRTDataset rasterXSize="{side}" rasterYSize="{side}">{placement}{bands}</VRTDataset>'


def test_a_vrt_opens_as_text_or_as_a_file(tmp_path):
    sources = []
    for name, pixels, _ in quarters():
        Image.fromarray(pixels).save(tmp_path / f"{name}.png")
        sources.append((tmp_path / f"{name}.png", *name.split("-")))
    assert error(open_aerial(vrt(sources))) < 1
    relative = vrt(sources).replace(
        f"<SourceFilename>{tmp_path}/", '<SourceFilename relativeToVRT="1">'
    )
    (tmp_path / "a.vrt").write_text(relative)
    assert error(open_aerial(tmp_path / "a.vrt")) < 1
    sources[0][0].unlink()
    with pytest.raises(InputError, match=r"0-0\.png"):
        open_aerial(tmp_path / "a.vrt")


@pytest.fixture(scope="module")
def web_tiles(tmp_path_factory):
    """Zoom 18 about the scene, as zoom/column/row.png."""
    folder, half = tmp_path_factory.mktemp("tiles"), math.pi * 6378137
    world = Affine.translation(-half, half) @ Affine.scale(half / 2**25, -half / 2**25)
    x, y = ~world @ centred("EPSG:3857", Affine.identity(), 0) @ (0, 0)
    for column in {int(x - 60) // 256, int(x + 60) // 256}:
        (folder / f"18/{column}").mkdir(parents=True)
        for row in {int(y - 60) // 256, int(y + 60) // 256}:
            pixels = render(
                "EPSG:3857", world @ Affine.translation(column * 256, row * 256), 256, 256
            )
            Image.fromarray(pixels).save(folder / f"18/{column}/{row}.png")
    return folder


def test_an_xyz_folder_and_mbtiles(web_tiles, tmp_path):
    assert error(open_aerial(web_tiles)) < 1
    with sqlite3.connect(tmp_path / "a.mbtiles") as database:
        database.execute("create table metadata (name text, value text)")
        database.execute(
            "create table tiles (zoom_level int, tile_column int, tile_row int, tile_data blob)"
        )
        for tile in web_tiles.rglob("*.png"):
            place = (int(tile.parent.name), 2**18 - 1 - int(tile.stem))
            database.execute("insert into tiles values (18, ?, ?, ?)", (*place, tile.read_bytes()))
    assert error(open_aerial(tmp_path / "a.mbtiles")) < 1


class RangeHandler(SimpleHTTPRequestHandler):
    def log_message(self, *_):
        self.server.requests.append(self.path)

    def do_GET(self):
        if "Range" not in self.headers:
            return super().do_GET()
        content = Path(self.translate_path(self.path)).read_bytes()
        first, last = map(int, self.headers["Range"].removeprefix("bytes=").split("-"))
        part = content[first : last + 1]
        self.send_response(206)
        self.send_header("Content-Range", f"bytes {first}-{first + len(part) - 1}/{len(content)}")
        self.send_header("Content-Length", len(part))
        self.end_headers()
        return self.wfile.write(part)


@pytest.fixture
def serve():
    servers = []

    def serve(folder):
        server = ThreadingHTTPServer(("127.0.0.1", 0), partial(RangeHandler, directory=folder))
        server.requests = []
        servers.append(server)
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        return f"http://127.0.0.1:{server.server_port}", server.requests

    yield serve
    for server in servers:
        server.shutdown()
        server.server_close()


def test_a_cog_url(serve, tmp_path):
    write(tmp_path / "a.tif", tiled=True, blockxsize=64, blockysize=64)
    url, requests = serve(tmp_path)
    assert error(open_aerial(f"{url}/a.tif?key=secret")) < 1
    assert set(requests) == {"/a.tif?key=secret"}
    with pytest.raises(InputError, match=r"/gone\.tif: could not be read"):
        open_aerial(f"{url}/gone.tif?key=secret")


def test_an_xyz_url_finds_its_zoom_and_shares_a_frame_between_neighbours(serve, web_tiles):
    template = serve(web_tiles)[0] + "/{z}/{x}/{y}.png?a=1&b=2"
    aerial = open_aerial(template, near=NEAR)
    assert error(aerial) < 1
    assert not aerial.read(Grid(500, 0, 0.5, 8, 8))[1].any()
    assert aerial.box.contains(4000, -4000)
    assert open_aerial(template, near=(47.60002, -120.10002)).frame == aerial.frame
    with pytest.raises(InputError, match="--near"):
        open_aerial(template)
    with pytest.raises(InputError, match="has no tile"):
        open_aerial(template, near=(10, 10))


def test_a_file_cannot_send_gdal_to_a_url(serve, tmp_path):
    write(tmp_path / "a.tif")
    url, requests = serve(tmp_path)
    remote = vrt([(f"/vsicurl/{url}/a.tif", 0, 0)])
    service = f"<GDAL_WMTS><GetCapabilitiesUrl>{url}/a.xml</GetCapabilitiesUrl></GDAL_WMTS>"
    overview = f'<Metadata domain="OVERVIEWS"><MDI key="OVERVIEW_FILE">{url}/a.tif</MDI></Metadata>'
    files = {
        "remote.tif": remote,
        "http.vrt": vrt([(f"{url}/a.tif", 0, 0)]),
        "nested.vrt": vrt([(tmp_path / "remote.tif", 0, 0)]),
        "loop.vrt": vrt([(tmp_path / "loop.vrt", 0, 0)]),
        "service.tif": service,
        "serviced.vrt": vrt([(tmp_path / "service.tif", 0, 0)]),
        "b.tif.ovr": remote,
        "c.tif.aux.xml": f"<PAMDataset>{overview}</PAMDataset>",
    }
    write(tmp_path / "b.tif"), write(tmp_path / "c.tif")
    for name, text in files.items():
        (tmp_path / name).write_text(text)
    for source in [remote, *(tmp_path / ".".join(name.split(".")[:2]) for name in files)]:
        with pytest.raises(InputError):
            open_aerial(source).read(Grid(-30, 30, 4, 15, 15))
    # Were a check to miss one, GDAL still could not connect.
    for source in (f"/vsicurl/{url}/a.tif", service):
        with reading("local.tif"), pytest.raises(RasterioError):
            rasterio.open(source)
    assert not requests


def test_a_window_of_a_huge_image_takes_the_memory_of_a_small_one(tmp_path):
    peaks = []
    for side in (1024, 50_176):
        transform = centred(UTM, Affine.scale(0.25, -0.25), side)
        layout = {"tiled": True, "sparse_ok": True, "bigtiff": "yes"}
        with rasterio.open(
            tmp_path / "a.tif", "w", "GTiff", side, side, 3, UTM, transform, "uint8", **layout
        ) as file:
            file.write(
                PIXELS.transpose(2, 0, 1), window=Window(side // 2 - 120, side // 2 - 120, 240, 240)
            )
        assert error(open_aerial(tmp_path / "a.tif")) < 1
        tracemalloc.start()
        open_aerial(tmp_path / "a.tif").read(Grid.covering(Box.about(0, 0, 100), 0.5))
        peaks.append(tracemalloc.get_traced_memory()[1])
        tracemalloc.stop()
    assert peaks[1] < 1.5 * peaks[0]


def test_a_wide_read_follows_the_curvature_of_the_projection(tmp_path):
    transform = Affine(1e-4, 0, 179.9, 0, -2e-5, 70.02)  # it crosses the antimeridian, too
    ramp = np.broadcast_to(
        (np.arange(2000) % 20 * 10 + 30).astype(np.uint8)[:, None, None], (2000, 2000, 1)
    )
    aerial = open_aerial(write(tmp_path / "a.tif", ramp, "EPSG:4326", transform))
    grid = Grid(-3500, 100, 2, 100, 3500)
    (rgb, valid), y_px = aerial.read(grid), aerial.to_pixels(*grid.centres_m())[1]
    smooth = np.abs(y_px % 20 - 10) < 5
    assert valid.all() and np.abs(rgb[..., 0] - (y_px % 20 * 10 + 25))[smooth].max() < 3


def test_bad_files_give_one_line(tmp_path):
    for name in ("cut.tif", "cut.jpg", "cut.png"):
        Image.fromarray(PIXELS).save(tmp_path / name)
        whole = (tmp_path / name).read_bytes()
        (tmp_path / name).write_bytes(whole[: len(whole) // 2])
    (tmp_path / "text.tif").write_text("hello")
    (tmp_path / "empty").mkdir()
    Image.fromarray(PIXELS).save(tmp_path / "plain.jpg")
    write(tmp_path / "coarse.tif", transform=centred(UTM, Affine.scale(30, -30)))
    write(tmp_path / "utm.tif")
    for name, options, cause in [
        *(
            (f"cut.{suffix}", {"metres_per_pixel": 1}, "truncated")
            for suffix in ("tif", "jpg", "png")
        ),
        ("text.tif", {}, "not an image"),
        ("gone.tif", {}, "no such file"),
        ("empty", {}, "no georeferenced tiles"),
        ("plain.jpg", {}, "no georeference or scale"),
        ("plain.jpg", {"metres_per_pixel": -1}, "no scale"),
        ("coarse.tif", {}, "30.0 m are too coarse"),
        ("utm.tif", {"crs": "EPSG:4326"}, "do not fit"),
        ("utm.tif", {"crs": "nonsense"}, "no coordinate system"),
    ]:
        with pytest.raises(InputError, match=rf"^\S*{name}: .*{cause}.*; .+$"):
            open_aerial(tmp_path / name, **options).read(Grid(0, 0, 1, 240, 240))
