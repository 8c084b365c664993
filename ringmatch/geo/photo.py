"""Street photos, seen by direction.

Directions are in a levelled frame: azimuth is clockwise from the centre column, and elevation is up
from the horizon. A perspective photo is a panorama most of whose directions are unseen.
"""

import math
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

import numpy as np
from numpy.typing import ArrayLike
from PIL import Image

from ringmatch.errors import InputError
from ringmatch.geo.frames import turn_deg
from ringmatch.geo.lens import Lens, find_lens
from ringmatch.geo.photo_position import stated_position
from ringmatch.geo.pixels import Picture, open_photo, picture_of, upright_size
from ringmatch.geo.tags import Tags, number

CIRCLE_PX = (2048, 4096)
PERSPECTIVE_PX = (1200, 1600)


@dataclass(frozen=True)
class Photo:
    path: Path
    lens: Lens
    picture: Picture
    lat: float | None = None
    lon: float | None = None
    heading_deg: float | None = None
    gps_error_m: float | None = None
    pitch_deg: float = 0.0  # positive when the camera looks up
    roll_deg: float = 0.0  # positive when its right side dips
    warnings: tuple[str, ...] = ()

    @property
    def kind(self) -> Literal["panorama", "perspective"]:
        return self.lens.kind

    @property
    def fov_deg(self) -> float | None:
        """Horizontal."""
        return self.lens.fov_deg

    @property
    def pixels(self) -> np.ndarray:
        """Upright RGB, decoded on first use, and reduced if the file is large."""
        return self.picture.array[..., :3]

    @property
    def px_per_deg(self) -> float:
        """The resolution of `pixels` at their centre."""
        if self.fov_deg is None:
            raise InputError(
                f"{self.path}: its tags give no field of view; give --fov (360 for a panorama)"
            )
        if self.kind == "panorama":
            return self.picture.width_px / self.fov_deg
        return math.radians(self.picture.width_px / 2 / math.tan(math.radians(self.fov_deg / 2)))

    def shows_the_same(self, other: Photo) -> bool:
        """While its picture is held, an unchanged file is read as the same object."""
        views = [(each.lens, each.pitch_deg, each.roll_deg) for each in (self, other)]
        return self.picture is other.picture and views[0] == views[1]

    @property
    def _level(self) -> bool:
        return self.pitch_deg == self.roll_deg == 0

    def project(
        self, azimuth_deg: ArrayLike, elevation_deg: ArrayLike
    ) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Where directions fall in `pixels`, whose first centre is (0.5, 0.5), and which do."""
        azimuth_deg, elevation_deg = np.asarray(azimuth_deg), np.asarray(elevation_deg)
        lens, width_px, height_px = self.lens, self.picture.width_px, self.picture.height_px
        if self.kind == "perspective":
            right, ahead, up = self._in_camera(azimuth_deg, elevation_deg)
            scale = math.degrees(self.px_per_deg) / np.maximum(ahead, 1e-9)
            x, y = width_px / 2 + right * scale, height_px / 2 - up * scale
        else:
            if not self._level:
                right, ahead, up = self._in_camera(azimuth_deg + lens.yaw_deg, elevation_deg)
                azimuth_deg = np.degrees(np.arctan2(right, ahead)) - lens.yaw_deg
                elevation_deg = np.degrees(np.arcsin(up.clip(-1, 1)))
            x = width_px / 2 + turn_deg(0.0, azimuth_deg) * self.px_per_deg
            y = lens.share_from_top(elevation_deg) * height_px
        x, y = np.broadcast_arrays(x, y)
        seen = (y >= 0) & (y <= height_px)
        if self.fov_deg != 360:
            seen &= (x >= 0) & (x <= width_px)
        if self.kind == "perspective":
            seen &= ahead > 0
        return x, y, seen

    def look(
        self, azimuth_deg: ArrayLike, elevation_deg: ArrayLike
    ) -> tuple[np.ndarray, np.ndarray]:
        """The colour in each direction, black where unseen, and which directions are seen."""
        return self._sample(self.picture.array, azimuth_deg, elevation_deg)

    def band(
        self, width_px: int, top_deg: float, bottom_deg: float
    ) -> tuple[np.ndarray, np.ndarray]:
        """An equirectangular strip of square pixels over 360°, the centre column in its middle."""
        height_px = max(1, round((top_deg - bottom_deg) * width_px / 360))
        edges_deg = np.linspace(top_deg, bottom_deg, height_px + 1)
        elevation_deg = (edges_deg[:-1] + edges_deg[1:]) / 2
        equirectangular = self.fov_deg == 360 and not self.lens.cylindrical
        if equirectangular and self._level and self.picture.image.mode == "RGB":
            return self._level_band(width_px, edges_deg, self.project(0, elevation_deg)[2])
        azimuth_deg = (np.arange(width_px) + 0.5) * 360 / width_px - 180
        return self._sample(self._smoothed(width_px / 360), azimuth_deg, elevation_deg[:, None])

    def view(
        self, azimuth_deg: float, fov_deg: float, width_px: int, height_px: int
    ) -> tuple[np.ndarray, np.ndarray]:
        """What a level pinhole camera with this horizontal field of view would see."""
        focal_px = width_px / 2 / math.tan(math.radians(fov_deg / 2))
        right = np.arange(width_px) + 0.5 - width_px / 2
        up = (height_px / 2 - 0.5 - np.arange(height_px))[:, None]
        return self._sample(
            self._smoothed(width_px / fov_deg),
            azimuth_deg + np.degrees(np.arctan2(right, focal_px)),
            np.degrees(np.arctan2(up, np.hypot(right, focal_px))),
        )

    def _in_camera(self, azimuth_deg: np.ndarray, elevation_deg: np.ndarray) -> list[np.ndarray]:
        """Unit vectors along the tilted camera's right, forward and up axes."""
        azimuth, elevation = np.radians(azimuth_deg), np.radians(elevation_deg)
        right, ahead = np.cos(elevation) * np.sin(azimuth), np.cos(elevation) * np.cos(azimuth)
        up, pitch, roll = (
            np.sin(elevation),
            math.radians(self.pitch_deg),
            math.radians(self.roll_deg),
        )
        ahead, up = _rotated(ahead, up, pitch)
        up, right = _rotated(up, right, roll)
        return [right, ahead, up]

    def _smoothed(self, px_per_deg: float) -> np.ndarray:
        """The pixels, reduced if need be so that sampling at this resolution does not alias."""
        scale, image = 1.25 * px_per_deg / self.px_per_deg, self.picture.image
        if scale > 0.8:
            return self.picture.array
        size = (math.ceil(image.width * scale), math.ceil(image.height * scale))
        return np.asarray(image.resize(size, Image.Resampling.BICUBIC))

    def _sample(
        self, source: np.ndarray, azimuth_deg: ArrayLike, elevation_deg: ArrayLike
    ) -> tuple[np.ndarray, np.ndarray]:
        x, y, seen = self.project(azimuth_deg, elevation_deg)
        rows, columns, channels = source.shape
        x = x[seen] * (columns / self.picture.width_px) - 0.5
        y = y[seen] * (rows / self.picture.height_px) - 0.5
        colour = np.zeros((*seen.shape, channels), np.uint8)
        colour[seen] = _bilinear(source, x, y, wrap=self.fov_deg == 360)
        if channels == 4:
            seen = colour[..., 3] > 127
            colour = colour[..., :3] * seen[..., None]
        return colour, seen

    def _level_band(
        self, width_px: int, edges_deg: np.ndarray, seen_rows: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray]:
        """To the nearest row of the photo. Torch resizes several times as fast as Pillow."""
        import torch  # reading a photo's tags should not wait for it

        rgb = np.zeros((len(seen_rows), width_px, 3), np.uint8)
        if len(rows := np.flatnonzero(seen_rows)):
            top, bottom = self.project(0, edges_deg[[rows[0], rows[-1] + 1]])[1].round().astype(int)
            top = np.clip(top, 0, self.picture.height_px - 1)
            strip = torch.from_numpy(self.picture.array[top : max(bottom, top + 1)])
            resized = torch.nn.functional.interpolate(
                strip.permute(2, 0, 1)[None], (len(rows), width_px), mode="bicubic", antialias=True
            )
            rgb[rows[0] : rows[-1] + 1] = resized[0].permute(1, 2, 0).numpy()
        return rgb, np.repeat(seen_rows[:, None], width_px, axis=1)


def _rotated(first: np.ndarray, second: np.ndarray, angle: float) -> tuple[np.ndarray, np.ndarray]:
    """Coordinates along two axes after the first has turned toward the second."""
    cos, sin = math.cos(angle), math.sin(angle)
    return cos * first + sin * second, cos * second - sin * first


def _bilinear(source: np.ndarray, x: np.ndarray, y: np.ndarray, wrap: bool) -> np.ndarray:
    rows, columns, channels = source.shape
    flat, left, top = source.reshape(-1, channels), np.floor(x), np.floor(y)
    across, down = (x - left).astype(np.float32)[:, None], (y - top).astype(np.float32)[:, None]
    sides = [left.astype(np.intp) + step for step in (0, 1)]
    sides = [side % columns if wrap else side.clip(0, columns - 1) for side in sides]
    total = np.float32(0.5)
    for step, weight in enumerate((1 - down, down)):
        start = (top.astype(np.intp) + step).clip(0, rows - 1) * columns
        first, second = (flat.take(start + side, axis=0) for side in sides)
        total = total + weight * (first * (1 - across) + second * across)
    return np.asarray(total).astype(np.uint8)


def _reduction(side_px: float, least_px: int, most_px: int) -> float:
    """No change, a power of two (which JPEG decodes directly), or else a fit to the upper bound."""
    scale = 1.0
    while side_px * scale > most_px:
        scale /= 2
    return scale if scale == 1 or side_px * scale >= least_px else most_px / side_px


def read_photo(path: Path | str, fov_deg: float | None = None) -> Photo:
    """Read a photo's tags. `fov_deg` overrides them; 180 or more means a panorama."""
    path = Path(path)
    with open_photo(path) as image:
        tags = Tags.of(image)
        size = upright_size(image)
    lens = find_lens(path, tags, size, fov_deg)
    pitch_deg = roll_deg = 0.0
    if lens.kind == "panorama":
        scale = _reduction(size[0] * 360 / (lens.fov_deg or 360), *CIRCLE_PX)
        pitch_deg = number(tags.gpano("PosePitchDegrees")) or 0.0
        roll_deg = number(tags.gpano("PoseRollDegrees")) or 0.0
    else:
        scale = _reduction(max(size), *PERSPECTIVE_PX)
    picture = picture_of(path, max(1, round(size[0] * scale)), max(1, round(size[1] * scale)))
    position = stated_position(path, tags)
    heading_deg = tags.heading_deg(position, lens.yaw_deg)
    lat, lon = position or (None, None)
    error_m = tags.gps_error_m() if position else None
    return Photo(
        path, lens, picture, lat, lon, heading_deg, error_m, pitch_deg, roll_deg, (*tags.warnings,)
    )
