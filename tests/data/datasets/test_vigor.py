import csv
import io
import re

import numpy as np
import pytest
from PIL import Image, ImageDraw
from typer.testing import CliRunner

from ringmatch.app.cli import build_app
from ringmatch.data.datasets import note_of, open_cases
from ringmatch.data.datasets.vigor_labels import mercator_px, read_labels, tile_lat_lon
from ringmatch.data.datasets.vigor_pro import LAT_STEP_DEG, LON_STEP_DEG
from ringmatch.data.records import BadRow
from ringmatch.errors import InputError
from ringmatch.geo.aerial import open_aerial
from ringmatch.geo.frames import Grid

CORNERS = {
    "NewYork": (40.72, -74.0),
    "Seattle": (47.6, -122.33),
    "SanFrancisco": (37.77, -122.43),
    "Chicago": (41.87, -87.68),
}
FILES = {
    "same_area_balanced_train": slice(0, 20),
    "same_area_balanced_test": slice(20, 40),
    "pano_label_balanced": slice(0, 40),
}


def write_labels(folder, suffix="", stretch=1.0, hole=False):
    """40 panoramas a city on a 12 x 12 lattice. A stretch of 0.88 imitates the original labels."""
    for number, (city, (lat, lon)) in enumerate(CORNERS.items()):
        rng = np.random.default_rng(number)
        steps = np.array([LAT_STEP_DEG, LON_STEP_DEG[city]])
        names = {
            cell: "satellite_{}_{}.png".format(*((lat, lon) + steps * cell))
            for cell in np.ndindex(12, 12)
        }
        lines = []
        for index in range(40):
            at = rng.uniform(0, 11, 2)
            camera = ((lat, lon) + steps * at).round(6)
            line = "-p_{},{:.6f},{:.6f},.jpg".format(index, *camera)
            for cell in sorted(names, key=lambda cell: np.abs(at - cell).max())[:4]:
                tile = np.array(tile_lat_lon(names[cell]))
                east, south = (mercator_px(camera) - mercator_px(tile)) * stretch
                line += f" {names[cell]} {south:.0f}.0 {-east:.0f}.0"
            lines.append(line)
        (folder / city).mkdir(parents=True)
        listed = [name for cell, name in names.items() if not (hole and cell == (5, 5))]
        (folder / city / "satellite_list.txt").write_text("\n".join(listed))
        for stem, part in FILES.items():
            (folder / city / f"{stem}{suffix}.txt").write_text("\n".join(lines[part]))


def draw_tiles(folder, names, camera_lat_lon, side_px=640):
    """Grey tiles, palette and RGB by turns, with a red marker wherever one shows the camera."""
    folder.mkdir(parents=True, exist_ok=True)
    for index, name in enumerate(names):
        x, y = 320 + mercator_px(camera_lat_lon) - mercator_px(np.array(tile_lat_lon(name)))
        tile = Image.new("P", (side_px, side_px))
        tile.putpalette([90, 90, 90, 255, 0, 0])
        scale = side_px / 640
        ImageDraw.Draw(tile).circle((x * scale - 0.5, y * scale - 0.5), 8 * scale, 1)
        (tile if index % 2 else tile.convert("RGB")).save(folder / name, compress_level=1)


def marker_px(case):
    aerial = open_aerial(case.query.aerial, case.query.metres_per_pixel)
    grid = Grid.covering(aerial.box, 0.25)
    rgb, _ = aerial.read(grid)
    red = (rgb[..., 0] > 170) & (rgb[..., 1] < 45)
    east_m, north_m = grid.centres_m()
    return np.array(aerial.to_pixels(east_m[red].mean(), north_m[red].mean()))


def label_px(case):
    return np.array([case.truth.x_px, case.truth.y_px])


def listing(root, *options):
    result = CliRunner().invoke(build_app(), ["build", "vigor-pro", str(root), *options])
    assert result.exit_code == 0, result.exception
    return list(csv.DictReader(io.StringIO(result.stdout)))


@pytest.fixture(scope="module")
def vigor(tmp_path_factory):
    root = tmp_path_factory.mktemp("vigor")
    write_labels(root / "splits", stretch=0.88)
    write_labels(root / "splits__corrected", "__corrected")
    return root


@pytest.fixture
def seattle(shared, tmp_path):
    (tmp_path / "splits").symlink_to(shared / "samples" / "vigor-labels")
    return tmp_path


def test_offsets_follow_the_published_example(tmp_path):
    tile = "satellite_41.877971796211014_-87.68943505304125.png 23.0 -29.0"
    (tmp_path / "labels.txt").write_text(" ".join(["id,41.877949,-87.689396,.jpg", *[tile] * 4]))
    labels = read_labels(tmp_path / "labels.txt")
    assert labels.camera_px[0, 0].tolist() == [349, 343]
    assert labels.from_names().camera_px[0, 0] == pytest.approx([349.12, 342.83], abs=0.01)


@pytest.mark.parametrize("split", ["same-train", "same-test"])
def test_real_labels_agree_with_names_and_the_known_centre_guess(seattle, split):
    data = f"vigor:{seattle}?cities=Seattle&split={split}"
    cases = open_cases(data)
    labelled, named = (
        np.stack([*map(label_px, c)]) for c in (cases, open_cases(f"{data}&labels=names"))
    )
    assert len(cases) == 500 and "corrected labels" in note_of(cases)
    assert 0 < np.linalg.norm(labelled - named, axis=1).max() < 7
    centre_m = np.linalg.norm(labelled - 320, axis=1) * cases[0].query.metres_per_pixel
    assert 14 <= np.median(centre_m) <= 15.5


@pytest.mark.parametrize(("size_m", "across", "index"), [(100, 2, 5), (100, 2, 22), (200, 5, 43)])
def test_a_marker_on_the_real_lattice_lies_at_the_label(seattle, size_m, across, index):
    row = listing(seattle, "--cities", "Seattle", "--size", size_m)[index]
    north, west = tile_lat_lon(row["north_west_tile"])
    names = [
        name
        for name in (seattle / "splits/Seattle/satellite_list.txt").read_text().split()
        if -0.5 < (north - tile_lat_lon(name)[0]) / LAT_STEP_DEG < across - 0.5
        and -0.5 < (tile_lat_lon(name)[1] - west) / LON_STEP_DEG["Seattle"] < across - 0.5
    ]
    camera = np.array(row["panorama"].split(",")[1:3], float)
    draw_tiles(seattle / "Seattle/satellite", names, camera)
    data = f"vigor-pro:{seattle}?cities=Seattle&size_m={size_m}"
    case, named = open_cases(data)[index], open_cases(f"{data}&labels=names")[index]
    assert case.id == row["id"] and case.truth.x_px == float(row["true_x_px"])
    assert np.abs(marker_px(case) - label_px(case)).max() < 7
    assert np.abs(marker_px(case) - label_px(named)).max() < 1.5


@pytest.mark.parametrize(
    ("split", "cities", "count"),
    [
        ("same-train", set(CORNERS), 80),
        ("same-test", set(CORNERS), 80),
        ("cross-train", {"NewYork", "Seattle"}, 80),
        ("cross-test", {"SanFrancisco", "Chicago"}, 80),
        ("all", set(CORNERS), 160),
    ],
)
def test_splits(vigor, split, cities, count):
    cases = open_cases(f"vigor:{vigor}?split={split}")
    assert len({case.id for case in cases}) == count
    assert {case.id.split("/")[0] for case in cases} == cities
    assert list(cases[-2:]) == [cases[count - 2], cases[-1]]


@pytest.mark.parametrize("folder", ["splits", "splits_new", "splits__corrected"])
@pytest.mark.parametrize(("stretch", "kind"), [(1, "corrected"), (0.88, "original")])
def test_content_and_not_the_name_identifies_labels(tmp_path, folder, stretch, kind):
    write_labels(tmp_path / folder, stretch=stretch)
    assert f"{kind} labels" in note_of(open_cases(f"vigor:{tmp_path}"))


def test_either_label_set_can_be_chosen(vigor):
    default, original = (open_cases(f"vigor:{vigor}{tail}")[0] for tail in ("", "?labels=original"))
    assert label_px(original) - 320 == pytest.approx(0.88 * (label_px(default) - 320), abs=1)


def test_resized_tiles_keep_the_640_pixel_frame(tmp_path):
    write_labels(tmp_path / "splits")
    labels = read_labels(tmp_path / "splits/NewYork/same_area_balanced_test.txt")
    draw_tiles(tmp_path / "NewYork/satellite_resized", labels.tiles[0], labels.lat_lon[0], 512)
    (tmp_path / "NewYork/panorama_resized").mkdir()
    case = open_cases(f"vigor:{tmp_path}")[0]
    assert case.query.photo.parent.name == "panorama_resized"
    assert marker_px(case) == pytest.approx(label_px(case), abs=2)


def test_the_papers_layout_pastes_every_320_pixels(tmp_path):
    write_labels(tmp_path / "splits")
    labels = read_labels(tmp_path / "splits/Seattle/same_area_balanced_test.txt")
    names = (tmp_path / "splits/Seattle/satellite_list.txt").read_text().split()
    draw_tiles(tmp_path / "Seattle/satellite", names, labels.lat_lon[0], 64)
    case = open_cases(f"vigor-pro:{tmp_path}?layout=paper&size_m=200&cities=Seattle")[0]
    panorama, anchor = (int(part) for part in re.search(r"(\d+)/(\d)$", case.id).groups())
    assert 'rasterXSize="1920" rasterYSize="1920"' in case.query.aerial
    x, y = label_px(case) - labels.camera_px[panorama - 20, anchor]
    pasted = re.search(
        f"{labels.tiles[panorama - 20][anchor]}.*?<DstRect ([^>]*)", case.query.aerial
    )
    assert x % 320 == y % 320 == 0 and pasted[1].startswith(f'xOff="{x:.0f}" yOff="{y:.0f}"')


def test_regions_are_seeded_and_the_same_in_every_split(vigor):
    test, everything = (listing(vigor, "--size", 200, "--split", s) for s in ("same-test", "all"))
    assert test and all(row in everything for row in test)
    assert test != listing(vigor, "--size", 200, "--seed", 1)
    cells = {(float(row["true_x_px"]) // 400, float(row["true_y_px"]) // 400) for row in everything}
    assert len(cells) >= 20


def test_a_mosaic_with_a_hole_is_dropped(vigor, tmp_path):
    write_labels(tmp_path / "splits", hole=True)
    assert listing(vigor, "--size", 400) and not listing(tmp_path, "--size", 400)
    assert 0 < len(listing(tmp_path, "--size", 200)) < len(listing(vigor, "--size", 200))


def test_a_recipe_gives_its_cases_until_the_labels_change(tmp_path):
    write_labels(tmp_path / "splits")
    rows = listing(tmp_path, "--size", 100)
    listing(tmp_path, "--size", 100, "--out", tmp_path / "pro.json")
    cases = list(open_cases(tmp_path / "pro.json"))
    assert [case.id for case in cases] == [row["id"] for row in rows]
    assert isinstance(cases[0], BadRow) and "missing or unreadable" in cases[0].error
    (tmp_path / "splits/Chicago/same_area_balanced_test.txt").write_text("")
    with pytest.raises(InputError, match="was built with"):
        open_cases(tmp_path / "pro.json")


@pytest.mark.parametrize(
    ("data", "message"),
    [
        ("vigor:{}/nowhere", "no such folder"),
        ("vigor:{}/splits/Seattle", "no VIGOR labels"),
        ("vigor:{}?split=test", "option split"),
        ("vigor:{}?spilt=all", "option spilt"),
        ("vigor:{}?root=x", "option root"),
        ("vigor:{}?split=cross-test&cities=Seattle", "no city 'Seattle'"),
        ("vigor-pro:{}?size_m=300", "no 300 m regions"),
        ("{}/recipe.json", "not a readable recipe"),
    ],
)
def test_bad_data_arguments_are_named(vigor, data, message):
    with pytest.raises(InputError, match=message):
        open_cases(data.format(vigor))


def test_a_missing_city_or_a_torn_line_is_never_skipped(tmp_path):
    write_labels(tmp_path / "splits")
    path = tmp_path / "splits/Chicago/same_area_balanced_test.txt"
    path.write_text(path.read_text()[:-70])
    with pytest.raises(InputError, match="not a panorama and four tiles"):
        open_cases(f"vigor:{tmp_path}")
    path.unlink()
    with pytest.raises(InputError, match="Chicago: no same_area"):
        open_cases(f"vigor:{tmp_path}")
