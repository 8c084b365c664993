"""Drives through a town, and the GPS and odometry that a vehicle would record."""

from collections.abc import Iterator
from itertools import islice

import numpy as np

from ringmatch.data.records import Odometry, Pose
from ringmatch.data.town.plan import Street
from ringmatch.data.town.style import pick
from ringmatch.data.town.town import Town, pose_at
from ringmatch.errors import InputError

FRAME_SPACING_M = 5.0
# Shares of the GPS error's variance: constant over a drive, wandering, and new in every fix.
BIAS, WANDER, JITTER = 0.7, 0.25, 0.05
WANDER_MEMORY = 0.9


def drive(town: Town, rng: np.random.Generator, frames: int) -> list[Pose]:
    """Poses a few metres apart in the right-hand lane, turning at random at junctions."""
    for _ in range(1000):
        poses = list(islice(_wander(town, rng), frames))
        if len(poses) == frames:
            return poses
    raise InputError(
        f"Town {town.seed} has no drive of {frames} frames. Give fewer --frames or a larger --side."
    )


def _wander(town: Town, rng: np.random.Generator) -> Iterator[Pose]:
    street = pick(rng, town.plan.streets)
    if rng.random() < 0.5:
        street = street.reversed()
    along_m, lane = rng.uniform(0, street.line.length), rng.uniform(0.4, 1)
    while True:
        while along_m > street.line.length:
            along_m -= street.line.length
            street = _turn(town, rng, street)
        point, direction = street.at(along_m, -lane * max(street.width_m / 2 - 3, 0.5))
        if not town.is_open(point):
            return
        yield pose_at(point, direction * np.exp(1j * rng.normal(0, 0.04)))
        along_m += FRAME_SPACING_M * rng.uniform(0.8, 1.2)


def _turn(town: Town, rng: np.random.Generator, street: Street) -> Street:
    """A street onward that ends inside the region; failing that, the way back."""
    onward = [
        leaving
        for leaving in town.plan.junctions[street.line.coords[-1]]
        if leaving != street.reversed() and town.is_open(complex(*leaving.line.coords[-1]))
    ]
    return pick(rng, onward or [street.reversed()])


def gps_errors_m(rng: np.random.Generator, frames: int, sigma_m: float) -> np.ndarray:
    """East and north errors along one drive, each with this standard deviation over all drives."""
    wander = rng.normal(size=(frames, 2))
    for frame in range(1, frames):
        wander[frame] *= np.sqrt(1 - WANDER_MEMORY**2)
        wander[frame] += WANDER_MEMORY * wander[frame - 1]
    bias, jitter = rng.normal(size=2), rng.normal(size=(frames, 2))
    return sigma_m * (BIAS**0.5 * bias + WANDER**0.5 * wander + JITTER**0.5 * jitter)


def odometry(start: Pose, pose: Pose) -> Odometry:
    """Exact, in the frame of the drive's first pose."""
    offset = complex(pose.east_m - start.east_m, pose.north_m - start.north_m)
    offset *= np.exp(1j * np.radians(start.heading_deg))
    heading_deg = (pose.heading_deg - start.heading_deg) % 360
    return Odometry(right_m=offset.real, forward_m=offset.imag, heading_deg=heading_deg)
