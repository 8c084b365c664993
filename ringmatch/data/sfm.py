"""Relative camera poses from OpenSfM and COLMAP reconstructions."""

import json
import math
import struct
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

import numpy as np
from scipy.spatial.transform import Rotation

from ringmatch.data.records import Odometry
from ringmatch.errors import InputError

PoseFrame = Literal["unscaled", "metric", "georeferenced"]
"""What relative poses tell: turns only; metres too; or metres east and north, roughly."""

# An image's name, and the rotation and translation from the world into its camera, whose axes are
# right, down and forward.
Extrinsics = tuple[str, Rotation, np.ndarray]
COLMAP_IMAGE = struct.Struct("<I4d3dI")
COLMAP_POINT_BYTES = 24


@dataclass(frozen=True)
class Shot:
    """Poses can be compared only within a cluster."""

    cluster: str
    odometry: Odometry


@dataclass(frozen=True)
class Reconstruction:
    frame: PoseFrame
    shots: dict[str, Shot]


def read_reconstruction(path: Path) -> Reconstruction:
    """OpenSfM's reconstruction.json, or a folder with one or more COLMAP models under it."""
    try:
        found = _read_opensfm(path) if path.suffix.lower() == ".json" else _read_colmap(path)
    except OSError as error:
        raise InputError(f"{path}: {error.strerror}. Name a reconstruction.") from error
    except (ValueError, KeyError, TypeError, AttributeError, struct.error) as error:
        raise InputError(f"{path}: a damaged reconstruction. Export it again.") from error
    if not found.shots:
        raise InputError(
            f"{path}: no camera poses. Name OpenSfM's reconstruction.json, "
            "or the folder that holds COLMAP's images.bin or images.txt."
        )
    return found


def _read_opensfm(path: Path) -> Reconstruction:
    """With GPS, OpenSfM aligns its world to east, north and up; without, only to up."""
    shots, aligned = {}, True
    for number, part in enumerate(json.loads(path.read_bytes())):
        records = part["shots"]
        aligned &= sum(any(shot.get("gps_position", [])) for shot in records.values()) > 1
        for name, shot in records.items():
            rotation = Rotation.from_rotvec(shot["rotation"])
            odometry = _on_ground(rotation, np.array(shot["translation"]), Rotation.identity())
            shots[name] = Shot(f"{number}-{shot.get('merge_cc', 0)}", odometry)
    return Reconstruction("georeferenced" if aligned else "unscaled", shots)


def _read_colmap(path: Path) -> Reconstruction:
    """COLMAP's world has no scale and no up; up is taken to be the cameras' average."""
    if path.is_file():
        models = {path.parent: path}
    else:
        models = {
            file.parent: file
            for name in ("images.txt", "images.bin")
            for file in sorted(path.rglob(name))
        }
    shots = {}
    for number, file in enumerate(models.values()):
        images = list(_binary_images(file) if file.suffix == ".bin" else _text_images(file))
        if images:
            up = np.mean([rotation.inv().apply([0, -1, 0]) for _, rotation, _ in images], 0)
            level = Rotation.align_vectors([0, 0, 1], up)[0]
            for name, rotation, translation in images:
                shots[name] = Shot(str(number), _on_ground(rotation, translation, level))
    return Reconstruction("unscaled", shots)


def _text_images(path: Path) -> Iterator[Extrinsics]:
    with path.open(encoding="utf-8-sig") as lines:
        for line in lines:
            if line.strip() and not line.startswith("#"):
                _, *numbers, _, name = line.strip().split(maxsplit=9)
                yield _extrinsics(name, [float(number) for number in numbers])
                next(lines, None)  # its keypoints, which may be a blank line


def _binary_images(path: Path) -> Iterator[Extrinsics]:
    with path.open("rb") as file:
        for _ in range(*struct.unpack("<Q", file.read(8))):
            _, *numbers, _ = COLMAP_IMAGE.unpack(file.read(COLMAP_IMAGE.size))
            name = b"".join(iter(lambda: file.read(1).strip(b"\0"), b""))
            file.seek(struct.unpack("<Q", file.read(8))[0] * COLMAP_POINT_BYTES, 1)
            yield _extrinsics(name.decode(), numbers)


def _extrinsics(name: str, numbers: list[float]) -> Extrinsics:
    w, x, y, z, *translation = numbers
    return name, Rotation.from_quat([x, y, z, w]), np.array(translation)


def _on_ground(rotation: Rotation, translation: np.ndarray, level: Rotation) -> Odometry:
    to_world = level * rotation.inv()
    right_m, forward_m, _ = to_world.apply(-translation)
    heading_deg, _, _ = attitude_deg(to_world.as_matrix())
    return Odometry(right_m=right_m, forward_m=forward_m, heading_deg=heading_deg)


def attitude_deg(camera_to_world: np.ndarray) -> tuple[float, float, float]:
    """Heading, pitch (up) and roll (right side down), from a rotation into east, north and up."""
    right, down, forward = camera_to_world.T
    heading = math.atan2(forward[0], forward[1])
    pitch = math.atan2(forward[2], math.hypot(*forward[:2]))
    roll = math.atan2(-right[2], -down[2])
    return math.degrees(heading) % 360, math.degrees(pitch), math.degrees(roll)
