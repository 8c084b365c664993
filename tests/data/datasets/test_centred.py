import numpy as np
import pytest
from PIL import Image, ImageDraw
from scipy.io import savemat

from ringmatch.data.datasets import note_of, open_cases
from ringmatch.data.records import BadRow
from ringmatch.errors import InputError
from ringmatch.geo.aerial import open_aerial
from ringmatch.geo.frames import Box, Grid


def write_marked(path, side_px):
    path.parent.mkdir(parents=True, exist_ok=True)
    image = Image.new("RGB", (side_px, side_px), "grey")
    ImageDraw.Draw(image).circle((side_px / 2, side_px / 2), side_px / 100, "red")
    image.save(path)


def is_red_at_truth(case):
    aerial = open_aerial(case.query.aerial, case.query.metres_per_pixel)
    spot = Box.about(*aerial.to_local(case.truth.x_px, case.truth.y_px), 0.2)
    red, green, _ = aerial.read(Grid.fitting(spot, 2))[0].mean((0, 1))
    return red > 200 and green < 60


@pytest.fixture
def cvusa(tmp_path):
    (tmp_path / "splits").mkdir()
    rows = [
        f"bingmap/19/{k:07}.jpg,streetview/panos/{k:07}.jpg,annotations/x.png" for k in (1, 2, 3)
    ]
    (tmp_path / "splits/val-19zl.csv").write_text("\r\n".join(rows))
    for k in (1, 2):
        write_marked(tmp_path / f"bingmap/19/{k:07}.jpg", 750)
    return tmp_path


def test_cvusa_is_cropped_off_centre_and_keeps_the_truth(cvusa):
    first, second, third = open_cases(f"cvusa:{cvusa}")
    assert first.query.photo == cvusa / "streetview/panos/0000001.jpg"
    assert first.truth.x_px != second.truth.x_px
    assert is_red_at_truth(first) and is_red_at_truth(second)
    assert isinstance(third, BadRow) and third.id == "0000003"
    assert open_cases(f"cvusa:{cvusa}?crop=1")[0].truth.x_px == 375


def test_cvusa_is_scaled_by_each_pairs_latitude(cvusa):
    (cvusa / "split_locations").mkdir()
    (cvusa / "split_locations/all.csv").write_text("0,-90,0,-90,1\n60,-90,60,-90,1\n")
    scales = [case.query.metres_per_pixel for case in open_cases(f"cvusa:{cvusa}")[:2]]
    assert scales == pytest.approx([0.2986, 0.1493], abs=1e-4)


@pytest.mark.parametrize("id_type", [str, object])
def test_cvact_counts_from_one_and_skips_ids_without_images(tmp_path, id_type):
    index = {
        "panoIds": np.array(["a_1", "b_2", "-c_3"], id_type),
        "utm": np.array([[690000.0, 6090000], [690010, 6090010], [695000, 6090000]]),
        "trainSet": {"trainInd": np.array([[1]])},
        "valSet": {"valInd": np.array([[2], [3]])},
    }
    savemat(tmp_path / "ACT_data.mat", index)
    for name in ("a_1", "-c_3"):
        write_marked(tmp_path / f"ANU_data_small/satview_polish/{name}_satView_polish.jpg", 1200)
        write_marked(tmp_path / f"ANU_data_small/streetview/{name}_grdView.jpg", 8)
    train, val = (open_cases(f"cvact:{tmp_path}?split={split}") for split in ("train", "val"))
    assert [case.id for case in [*train, *val]] == ["a_1", "-c_3"]
    assert "1 listed ids without images" in note_of(val)
    assert is_red_at_truth(val[0]) and train[0].place != val[0].place


def test_a_damaged_cvact_index_is_named(tmp_path):
    (tmp_path / "ACT_data.mat").write_text("<html>Access denied</html>" * 10)
    with pytest.raises(InputError, match=r"ACT_data\.mat"):
        open_cases(f"cvact:{tmp_path}")
