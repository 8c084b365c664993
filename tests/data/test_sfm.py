import json
import struct

import numpy as np
import pytest
from scipy.spatial.transform import Rotation

from ringmatch.data.sfm import attitude_deg, read_reconstruction
from ringmatch.errors import InputError
from ringmatch.geo.frames import turn_deg

FACING_NORTH = Rotation.from_matrix([[1, 0, 0], [0, 0, 1], [0, -1, 0]])
CAMERAS = {"a.jpg": (0, 0, 10), "day 2/b.jpg": (3, 4, 100), "c.jpg": (-6, 8, 350)}


def extrinsics(world):
    for name, (east_m, north_m, heading_deg) in CAMERAS.items():
        to_camera = (world * Rotation.from_euler("z", -heading_deg, True) * FACING_NORTH).inv()
        yield name, to_camera, -to_camera.apply(world.apply([east_m, north_m, 2]))


def write_colmap(folder, world, suffix):
    text, binary = "# Image list\n", struct.pack("<Q", len(CAMERAS))
    for points, (name, rotation, translation) in enumerate(extrinsics(world)):
        numbers = [*np.roll(rotation.as_quat(), 1), *translation]
        text += f"{points} {' '.join(map(str, numbers))} 1 {name}\n{'1.5 2.5 -1 ' * points}\n"
        binary += struct.pack("<I7dI", points, *numbers, 1) + name.encode() + b"\0"
        binary += struct.pack("<Q", points) + struct.pack("<2dq", 1.5, 2.5, -1) * points
    folder.mkdir(parents=True)
    (folder / f"images.{suffix}").write_bytes(binary if suffix == "bin" else text.encode())


@pytest.mark.parametrize("suffix", ["txt", "bin"])
@pytest.mark.parametrize("seed", range(3))
def test_colmap_gives_turns_in_any_world(tmp_path, suffix, seed):
    write_colmap(tmp_path / "sparse" / "0", Rotation.random(random_state=seed), suffix)
    found = read_reconstruction(tmp_path)
    a, b, c = (found.shots[name].odometry for name in CAMERAS)
    assert found.frame == "unscaled"
    assert [turn_deg(a.heading_deg, x.heading_deg) for x in (b, c)] == pytest.approx([90, -20])
    assert np.hypot(b.right_m - a.right_m, b.forward_m - a.forward_m) == pytest.approx(5)


def test_opensfm_without_gps_has_no_scale(tmp_path):
    shots = {
        name: {"rotation": rotation.as_rotvec().tolist(), "translation": translation.tolist()}
        for name, rotation, translation in extrinsics(Rotation.identity())
    }
    (path := tmp_path / "reconstruction.json").write_text(json.dumps([{"shots": shots}]))
    found = read_reconstruction(path)
    assert found.frame == "unscaled"
    for name, expected in CAMERAS.items():
        assert tuple(dict(found.shots[name].odometry).values()) == pytest.approx(expected)


def test_real_opensfm_poses_agree_with_their_gps_and_points(shared):
    path = shared / "samples" / "sfm" / "opensfm_reconstruction.json"
    found, raw = read_reconstruction(path), json.loads(path.read_text())[0]
    assert found.frame == "georeferenced"
    assert len({shot.cluster for shot in found.shots.values()}) == 1
    scene_m = np.median([point["coordinates"][:2] for point in raw["points"].values()], 0)
    for name, shot in raw["shots"].items():
        pose = found.shots[name].odometry
        assert [pose.right_m, pose.forward_m] == pytest.approx(shot["gps_position"][:2], abs=6)
        to_scene_deg = np.degrees(np.arctan2(*(scene_m - [pose.right_m, pose.forward_m])))
        assert abs(turn_deg(pose.heading_deg, to_scene_deg)) < 8


def test_attitude_signs():
    turned = Rotation.from_euler("ZXY", [-30, 10, 5], True) * FACING_NORTH
    assert turned.apply([1, 0, 0])[2] < 0 < turned.apply([0, 0, 1])[2]
    assert attitude_deg(turned.as_matrix()) == pytest.approx((30, 10, 5))


@pytest.mark.parametrize(
    ("name", "content"),
    [("r.json", b"[{"), ("r.json", b"{}"), ("images.bin", b"\1" + bytes(20)), ("images.txt", b"x")],
)
def test_damaged_files_are_named(tmp_path, name, content):
    (tmp_path / name).write_bytes(content)
    with pytest.raises(InputError, match=name):
        read_reconstruction(tmp_path / name)
