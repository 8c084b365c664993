"""Fusing the frames of a sequence along their odometry, or along their GPS track."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass

import numpy as np
import torch
import torch.nn.functional as F
from scipy.interpolate import make_smoothing_spline
from scipy.ndimage import gaussian_filter
from torch import Tensor

from ringmatch.data.records import Odometry, Pose
from ringmatch.geo.frames import Grid, turn_deg
from ringmatch.progress import track
from ringmatch.tools.chain import Lattice, Link, Posterior, smooth
from ringmatch.tools.volume import PoseVolume

TURNS_DEG = np.arange(0.0, 360, 2)  # of the odometry's forward axis
CELL_M, MAX_CELLS = 1.0, 256
DRIFT_M2_PER_M = 0.02  # 1.4 m in 100 m
DRIFT_DEG2_PER_M, DRIFT_DEG2_PER_DEG = 0.02, 0.02
FRESH_VIEW_M, FRESH_VIEW_DEG = 8.0, 40.0  # frames closer than this share their errors
HEADING_SIGMA_DEG = 1.5
MODE_M, MODE_DEG = 5.0, 20.0
REGISTRATION_M = 2.0  # maps and aerial images are themselves off; no number of frames undoes that

GPS_BIAS_M = 30.0
GPS_JITTER_M = 2.0
GPS_DRIFT_M2_PER_M = 0.1
GPS_OPENING_M = 150.0  # of the track, over which odometry and GPS are compared


@dataclass(frozen=True)
class Frame:
    volume: Callable[[], PoseVolume]  # called once; without a GPS prior, in one shared LocalFrame
    odometry: Odometry | None = None
    gps_m: tuple[float, float] | None = None  # east and north


@dataclass(frozen=True)
class Fused:
    pose: Pose
    radius_m: float  # holds the camera 90% of the time
    probability: float  # that the camera is within 5 m of the pose


def fuse(frames: Sequence[Frame]) -> list[Fused]:
    """Frames with odometry form one chain, those with only GPS another; the rest stand alone."""
    driven = [index for index, frame in enumerate(frames) if frame.odometry]
    tracked = [index for index, frame in enumerate(frames) if frame.gps_m and not frame.odometry]
    fused: dict[int, Fused] = {}
    for indices, follow in (driven, _along_odometry), (tracked, _along_gps):
        if indices:
            fused.update(zip(indices[::-1], follow([frames[i] for i in indices]), strict=True))
    return [fused.get(index) or _alone(frame.volume()) for index, frame in enumerate(frames)]


def _along_odometry(frames: list[Frame]) -> Iterator[Fused]:
    poses = [frame.odometry for frame in frames if frame.odometry]
    track_m = np.array([pose.right_m + 1j * pose.forward_m for pose in poses])
    headings_deg = np.array([pose.heading_deg for pose in poses])
    steps_m = np.abs(np.diff(track_m, prepend=track_m[0]))
    swings_deg = np.abs(turn_deg(0, np.diff(headings_deg, prepend=headings_deg[0])))
    weights = _freshness(steps_m / FRESH_VIEW_M + swings_deg / FRESH_VIEW_DEG)
    turned_m = np.exp(-1j * np.radians(TURNS_DEG))  # positions are east + i north

    def links() -> Iterator[tuple[Link, Tensor]]:
        for index, (volume, cell_m) in enumerate(_volumes(frames)):
            lattice = _lattice(volume.grid, cell_m, track_m[index] * turned_m)
            likelihood = _at_headings(volume, TURNS_DEG + headings_deg[index])
            likelihood = _sampled(likelihood, volume.grid, lattice) ** weights[index]
            if index == 0:
                likelihood *= _gps_prior(frames, track_m, steps_m, lattice)
            drift_deg2 = DRIFT_DEG2_PER_M * steps_m[index] + DRIFT_DEG2_PER_DEG * swings_deg[index]
            drift_m2 = DRIFT_M2_PER_M * steps_m[index]
            yield Link(lattice, drift_m2, drift_deg2, headings_deg[index]), likelihood

    for posterior in smooth(links()):
        east_m, north_m = posterior.link.lattice.places_m(*posterior.states)
        heading_deg = TURNS_DEG[posterior.states[0]] + posterior.link.note
        yield _summary(east_m + 1j * north_m, heading_deg, posterior.probabilities)


def _along_gps(frames: list[Frame]) -> Iterator[Fused]:
    """The state is the track's bias, which wanders slowly. Each frame jitters about it."""
    track_m, jitter_m = _smoothed(np.array([complex(*frame.gps_m or ()) for frame in frames]))
    steps_m = np.abs(np.diff(track_m, prepend=track_m[0]))
    if not steps_m.any():  # one prior for them all is not a track
        yield from (_alone(frame.volume()) for frame in reversed(frames))
        return
    weights = _freshness(steps_m / FRESH_VIEW_M)

    def links() -> Iterator[tuple[Link, Tensor]]:
        for index, (volume, cell_m) in enumerate(_volumes(frames)):
            lattice = _lattice(volume.grid, cell_m, track_m[index : index + 1])
            own = _sampled(volume.position_probabilities()[None], volume.grid, lattice)[0].numpy()
            likelihood = gaussian_filter(own, jitter_m / cell_m) ** weights[index]
            places_m = _places_m(lattice)[0]
            rows, columns = _cells(volume.grid, places_m)
            headings_deg = volume.headings_deg[volume.scores.argmax(0)].numpy()[rows, columns]
            if index == 0:
                likelihood *= _bell(np.abs(places_m - track_m[0]) / GPS_BIAS_M)
            link = Link(lattice, GPS_DRIFT_M2_PER_M * steps_m[index], 0, (own, headings_deg))
            yield link, torch.from_numpy(likelihood).float()[None]

    for posterior in smooth(links()):
        yield _off_the_track(posterior, jitter_m)


def _off_the_track(posterior: Posterior, jitter_m: float) -> Fused:
    """Share each track position's probability among the places about it, as the photo has them."""
    lattice, (own, headings_deg) = posterior.link.lattice, posterior.link.note
    on_track = np.zeros(lattice.shape)
    on_track[posterior.states[1:]] = posterior.probabilities
    sigma = jitter_m / lattice.cell_m
    here = own * gaussian_filter(on_track / gaussian_filter(own, sigma), sigma)
    return _summary(_places_m(lattice).ravel(), headings_deg.ravel(), here.ravel() / here.sum())


def _alone(volume: PoseVolume) -> Fused:
    east_m, north_m = volume.grid.centres_m()
    headings_deg = volume.headings_deg[volume.scores.argmax(0)].numpy()
    probabilities = volume.position_probabilities().numpy()
    return _summary((east_m + 1j * north_m).ravel(), headings_deg.ravel(), probabilities.ravel())


def _summary(places_m: np.ndarray, headings_deg: np.ndarray, probabilities: np.ndarray) -> Fused:
    """The mean of the best mode."""
    best = probabilities.argmax()
    place_m, turns_deg = places_m[best], turn_deg(headings_deg[best], headings_deg)
    for _ in range(3):
        in_mode = (np.abs(places_m - place_m) <= MODE_M) & (np.abs(turns_deg) <= MODE_DEG)
        place_m = np.average(places_m[in_mode], weights=probabilities[in_mode])
    heading_deg = headings_deg[best] + np.average(turns_deg, weights=probabilities * in_mode)
    distances_m = np.abs(places_m - place_m)
    radius_m = np.quantile(distances_m, 0.9, weights=probabilities, method="inverted_cdf")
    return Fused(
        Pose(east_m=place_m.real, north_m=place_m.imag, heading_deg=heading_deg % 360),
        float(np.hypot(radius_m, REGISTRATION_M)),
        min(1.0, float(probabilities[distances_m <= MODE_M].sum())),
    )


def _freshness(change: np.ndarray) -> list[float]:
    """How much of each frame's evidence is new. A camera at rest adds next to none."""
    return [1.0, *change[1:].clip(0.01, 1).tolist()]


def _volumes(frames: list[Frame]) -> Iterator[tuple[PoseVolume, float]]:
    """Each frame's volume, and the cell size of the whole chain."""
    cell_m = 0.0
    for frame in track(frames, "Fusing frames"):
        volume = frame.volume()
        cell_m = cell_m or max(CELL_M, volume.grid.box.side_m / MAX_CELLS)
        yield volume, cell_m


def _lattice(grid: Grid, cell_m: float, track_m: np.ndarray) -> Lattice:
    """The states that fall in a grid, for a track that has got to these places."""
    first_m = complex(grid.west_m + cell_m / 2, grid.north_m - cell_m / 2)
    corner = (first_m - track_m) / cell_m
    shape = max(1, round(grid.box.height_m / cell_m)), max(1, round(grid.box.width_m / cell_m))
    corner_cells = np.rint(np.c_[corner.real, corner.imag]).astype(int)
    return Lattice(np.c_[track_m.real, track_m.imag], corner_cells, shape, cell_m)


def _places_m(lattice: Lattice) -> np.ndarray:
    east_m, north_m = lattice.places_m(*_every_state(lattice))
    return east_m + 1j * north_m


def _every_state(lattice: Lattice) -> tuple[np.ndarray, ...]:
    return np.indices((len(lattice.track_m), *lattice.shape), sparse=True)


def _cells(grid: Grid, places_m: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    x, y = grid.to_cells(places_m.real, places_m.imag)
    return y.astype(int).clip(0, grid.rows - 1), x.astype(int).clip(0, grid.columns - 1)


def _at_headings(volume: PoseVolume, headings_deg: np.ndarray) -> Tensor:
    """The volume as likelihoods at other headings. Beyond a partial sweep, they fade."""
    own_deg = volume.headings_deg.numpy()
    step_deg = np.diff(np.sort(own_deg)).min() if len(own_deg) > 1 else 0
    sigmas = turn_deg(headings_deg[:, None], own_deg) / max(HEADING_SIGMA_DEG, step_deg / 2)
    weights = torch.from_numpy(_bell(sigmas)).float()
    likelihood = (volume.scores - volume.scores.max()).clamp(min=-30).exp()
    return torch.tensordot(weights, likelihood, 1)


def _sampled(values: Tensor, grid: Grid, lattice: Lattice) -> Tensor:
    """Turns x rows x columns of values on a grid, read at a lattice's states."""
    if grid.cell_m < lattice.cell_m:
        values = F.adaptive_avg_pool2d(values, lattice.shape)
    x, y = grid.to_cells(*lattice.places_m(*_every_state(lattice)))
    lookup = [torch.from_numpy(2 * at - 1).float() for at in (x / grid.columns, y / grid.rows)]
    at = torch.stack(torch.broadcast_tensors(*lookup), 3)
    sampled = F.grid_sample(values[:, None], at, padding_mode="border", align_corners=False)
    return sampled[:, 0].clamp(min=1e-15)


def _gps_prior(
    frames: list[Frame], track_m: np.ndarray, steps_m: np.ndarray, lattice: Lattice
) -> Tensor:
    """Where the GPS track lays the first frame, and at which turn. Its bias counts only once."""
    opening = np.flatnonzero(steps_m.cumsum() < GPS_OPENING_M)
    opening = opening[[frames[index].gps_m is not None for index in opening]]
    gps_m = np.array([complex(*frames[index].gps_m or ()) for index in opening])
    if len(opening) < 3 or (spread_m := track_m[opening].std()) < FRESH_VIEW_M:
        return torch.ones(1)
    centre_m = track_m[opening].mean()
    fit = np.mean((gps_m - gps_m.mean()) * (track_m[opening] - centre_m).conj()) / spread_m**2
    if not 0.5 < abs(fit) < 2:  # the fixes do not follow the camera
        return torch.ones(1)
    sigma_deg = 5 + np.degrees(2 * GPS_JITTER_M / spread_m)
    turning = 0.01 + _bell(turn_deg(-np.angle(fit, deg=True), TURNS_DEG) / sigma_deg)
    start_m = gps_m.mean() + (track_m[0] - centre_m) * fit / abs(fit)
    placing = 0.01 + _bell(np.abs(_places_m(lattice)[0] - start_m) / GPS_BIAS_M)
    return torch.from_numpy(turning[:, None, None] * placing).float()


def _smoothed(gps_m: np.ndarray) -> tuple[np.ndarray, float]:
    """The track without its noise, and how far the camera may still lie from it."""
    if len(gps_m) < 5 or not np.ptp(np.abs(gps_m - gps_m[0])):
        return gps_m, 2 * GPS_JITTER_M
    order = np.arange(len(gps_m))
    east_m, north_m = (
        make_smoothing_spline(order, axis)(order) for axis in (gps_m.real, gps_m.imag)
    )
    smooth_m = east_m + 1j * north_m
    noise_m = (gps_m - smooth_m).std() / np.sqrt(2)
    return smooth_m, float(np.hypot(GPS_JITTER_M, noise_m / 2))


def _bell(sigmas: np.ndarray) -> np.ndarray:
    return np.exp(-0.5 * sigmas.clip(-6, 6) ** 2)
