"""KITTI's localization splits, with the test protocol of OrienterNet and AutoCompass."""

import math
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import Literal

import numpy as np
from scipy.spatial.transform import Rotation

from ringmatch.data.datasets.lazy import LazyCases, read_lines
from ringmatch.data.records import Case, Odometry, Query, Truth
from ringmatch.data.sfm import attitude_deg
from ringmatch.errors import InputError
from ringmatch.geo.frames import LocalFrame

CAMERA_HEIGHT_M = 1.65
SHIFT_M, SEARCH_RADIUS_M, TURN_DEG = 20, 22, 10
KARLSRUHE = LocalFrame(49.01, 8.41)


@dataclass(frozen=True)
class Camera:
    """The left colour camera in the GPS unit's frame. Its axis is the image centre's ray."""

    centre_m: np.ndarray
    rotation: Rotation
    fov_deg: float


def load(
    root: Path,
    split: Literal["train", "test1", "test2"] = "test2",
    heading_prior: bool = False,
    map: Path = Path("karlsruhe.osm"),
) -> LazyCases:
    """`map` is an OpenStreetMap extract of Karlsruhe, absolute or under the root."""
    path = root / f"{split}_files.txt"
    rows = [line.split() for line in read_lines(path)]
    if not (root / map).exists():
        raise InputError(
            f"{root / map}: no such map. Name an OpenStreetMap extract with ?map=FILE."
        )

    def make(at: int) -> Case:
        try:
            return _case(root, rows[at], root / map, heading_prior)
        except (ValueError, KeyError, IndexError) as error:
            if isinstance(error, InputError):
                raise
            raise InputError(
                f"{path}: the line, pose or calibration of {rows[at][0]} is damaged. Copy it again."
            ) from error

    prior = f"a ±{TURN_DEG}° heading prior" if heading_prior else "no heading prior"
    return LazyCases([row[0] for row in rows], make, f"KITTI {split}, {prior}")


def _case(root: Path, row: list[str], street_map: Path, heading_prior: bool) -> Case:
    date, drive, name = row[0].split("/")
    forward, left, turn = [float(number) for number in row[1:]] or (0, 0, 0)
    folder, camera = root / date / drive, _camera(root / date)
    fields = read_lines((folder / "oxts" / "data" / name).with_suffix(".txt"))[0].split()
    gps_lat, gps_lon, _, roll, pitch, yaw = (float(field) for field in fields[:6])
    to_world, here = Rotation.from_euler("ZYX", [yaw, pitch, roll]), LocalFrame(gps_lat, gps_lon)
    position = complex(*to_world.apply(camera.centre_m)[:2])
    heading_deg, pitch_deg, roll_deg = attitude_deg((to_world * camera.rotation).as_matrix())
    ahead = 1j * np.exp(-1j * math.radians(heading_deg))
    near = position + SHIFT_M * complex(forward, left) * ahead
    near_lat, near_lon = here.to_lat_lon(near.real, near.imag)
    lat, lon = here.to_lat_lon(position.real, position.imag)
    east_m, north_m = KARLSRUHE.to_local(lat, lon)
    query = Query(
        photo=folder / "image_02" / "data" / name,
        map=street_map,
        heading_deg=(heading_deg + TURN_DEG * turn) % 360 if heading_prior else "unknown",
        heading_tolerance_deg=TURN_DEG if heading_prior else None,
        fov_deg=camera.fov_deg,
        pitch_deg=pitch_deg,
        roll_deg=roll_deg,
        camera_height_m=CAMERA_HEIGHT_M,
        near_lat=near_lat,
        near_lon=near_lon,
        search_radius_m=SEARCH_RADIUS_M,
    )
    truth = Truth(lat=lat, lon=lon, heading_deg=heading_deg)
    case = Case(id=row[0], query=query, place=drive, truth=truth)
    if row[1:]:  # test frames are located one at a time
        return case
    odometry = Odometry(right_m=east_m, forward_m=north_m, heading_deg=heading_deg)
    return case.model_copy(update={"sequence": drive, "odometry": odometry})


@cache
def _camera(folder: Path) -> Camera:
    to_lidar, to_camera, cameras = (
        _calibration(folder / f"calib_{name}.txt")
        for name in ("imu_to_velo", "velo_to_cam", "cam_to_cam")
    )
    rotation, shift = np.eye(3), np.zeros(3)
    for step in (to_lidar, to_camera, {"R": cameras["R_rect_00"], "T": np.zeros(3)}):
        turn = step["R"].reshape(3, 3)
        rotation, shift = turn @ rotation, turn @ shift + step["T"]
    projection = cameras["P_rect_02"].reshape(3, 4)
    shift += projection[:, 3] / projection.diagonal()
    middle = np.linalg.solve(projection[:, :3], [*(cameras["S_rect_02"] - 1) / 2, 1])
    to_middle = Rotation.align_vectors(middle, [0, 0, 1])[0]
    fov_deg = 2 * math.degrees(math.atan(cameras["S_rect_02"][0] / 2 / projection[0, 0]))
    return Camera(-rotation.T @ shift, Rotation.from_matrix(rotation.T) * to_middle, fov_deg)


def _calibration(path: Path) -> dict[str, np.ndarray]:
    entries = (line.partition(":") for line in read_lines(path))
    return {key: np.array(text.split(), float) for key, _, text in entries if key != "calib_time"}
