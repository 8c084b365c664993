"""A seeded town, and the files that show it."""

import json
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
import rasterio
import shapely
from PIL import Image, ImageFilter
from rasterio.windows import Window

from ringmatch.data.records import Pose
from ringmatch.data.town.furnish import Furnisher
from ringmatch.data.town.overhead import render_overhead
from ringmatch.data.town.plan import generate_plan
from ringmatch.data.town.scenery import Scenery
from ringmatch.data.town.street import Lens, Shot
from ringmatch.data.town.style import KINDS, SEASONS, Light, Style, pick
from ringmatch.data.town.traced import trace_plan
from ringmatch.errors import InputError
from ringmatch.geo.frames import Box, Grid, LocalFrame
from ringmatch.geo.ring import BEARINGS, MAX_RANGE_M, Ring

CAMERA_HEIGHT_M = 2.5
METRES_PER_PIXEL = 0.2
OUTSKIRTS_M = 80  # built beyond the region, so that views from its edge see a town too
WINDOW_PX = 1024
LENS_BLUR = ImageFilter.GaussianBlur(0.5)


class Town:
    """A square region `side_m` wide about the origin of `frame`.

    A generated plan lies in the open Atlantic; one traced from `street_map` stays where it is.
    `change`, from 0 to 1, is how much differs between the aerial image and the street views.
    """

    def __init__(
        self,
        seed: int = 0,
        side_m: float = 400,
        change: float = 0.3,
        street_map: Path | None = None,
    ) -> None:
        self.seed, self.change = seed, change
        rng = np.random.default_rng(seed)
        self.box = Box.about(0, 0, side_m / 2)
        self.frame = LocalFrame(round(rng.uniform(25, 35), 4), round(rng.uniform(-50, -35), 4))
        self.style = Style.draw(rng, pick(rng, KINDS))
        self.aerial_light = Light.draw(rng, pick(rng, SEASONS))
        season = pick(rng, SEASONS) if rng.random() < change else self.aerial_light.season
        self.street_light = Light.draw(rng, season) if change else self.aerial_light
        built = self.box.padded(OUTSKIRTS_M)
        if street_map:
            self.frame, self.plan = trace_plan(rng, street_map, self.box, built)
        else:
            self.plan = generate_plan(rng, built, self.style)

    @cached_property
    def _from_above(self) -> Scenery:
        return Furnisher(self.plan, self.style, self.aerial_light, self.seed, 0).furnish()

    @cached_property
    def _from_street(self) -> Scenery:
        return Furnisher(self.plan, self.style, self.street_light, self.seed, self.change).furnish()

    def aerial_grid(self, margin_m: float = 0) -> Grid:
        """Aerial pixels over the region: `to_cells` gives a position's x and y among them."""
        return Grid.covering(self.box.padded(margin_m), METRES_PER_PIXEL)

    def aerial(self, grid: Grid) -> Image.Image:
        return Image.fromarray(render_overhead(self._from_above, grid))

    def panorama(
        self, pose: Pose, width_px: int = 1024, height_m: float = CAMERA_HEIGHT_M
    ) -> Image.Image:
        """Equirectangular, with the pose's heading at the centre column."""
        return self._photograph(Lens.equirectangular(width_px), pose, height_m)

    def view(
        self,
        pose: Pose,
        size_px: tuple[int, int] = (512, 384),
        fov_deg: float = 90,
        height_m: float = CAMERA_HEIGHT_M,
    ) -> Image.Image:
        """A level perspective photo."""
        return self._photograph(Lens.pinhole(*size_px, fov_deg), pose, height_m)

    def ring(self, pose: Pose, height_m: float = CAMERA_HEIGHT_M) -> Ring:
        """The exact ring at the camera's height, counted from the pose's heading."""
        lens = Lens(np.radians(np.arange(BEARINGS)), np.zeros((BEARINGS, 1), np.float32))
        return Ring(np.minimum(self._shoot(lens, pose, height_m).ranges_m[:, 0], MAX_RANGE_M))

    def _shoot(self, lens: Lens, pose: Pose, height_m: float) -> Shot:
        position = complex(pose.east_m, pose.north_m)
        return Shot(self._from_street, lens, position, pose.heading_deg, height_m)

    def _photograph(self, lens: Lens, pose: Pose, height_m: float) -> Image.Image:
        return Image.fromarray(self._shoot(lens, pose, height_m).picture()).filter(LENS_BLUR)

    def poses(self, count: int, seed: int = 0) -> list[Pose]:
        """Cameras in the traffic lanes, facing along them. A longer list starts the same way."""
        rng = np.random.default_rng([self.seed, seed])
        lengths_m = np.array([street.line.length for street in self.plan.streets])
        poses = []
        for _ in range(1000 * count):
            street = self.plan.streets[rng.choice(len(lengths_m), p=lengths_m / lengths_m.sum())]
            left_m = rng.uniform(-1, 1) * max(street.width_m / 2 - 3, 0.5)
            point, direction = street.at(rng.uniform(0, street.line.length), left_m)
            if self.is_open(point):
                poses.append(pose_at(point, direction if left_m < 0 else -direction))
            if len(poses) == count:
                return poses
        raise InputError(f"Town {self.seed} has no street in its region. Give a larger --side.")

    def is_open(self, point: complex) -> bool:
        """Whether a camera here is well inside the region and outside every building."""
        indoors = shapely.contains_xy(self._footprints, point.real, point.imag).any()
        return not indoors and self.box.padded(-5).contains(point.real, point.imag)

    @cached_property
    def _footprints(self) -> np.ndarray:
        return shapely.buffer([building.footprint for building in self.plan.buildings], 1)

    def write_aerial(self, path: Path, margin_m: float = 0) -> None:
        """A GeoTIFF, rendered a window at a time."""
        grid = self.aerial_grid(margin_m)
        layout = {"width": grid.columns, "height": grid.rows, "count": 3, "dtype": "uint8"}
        place = {"crs": self.frame.crs, "transform": grid.transform}
        packing = {"tiled": True, "compress": "jpeg", "photometric": "ycbcr", "jpeg_quality": 92}
        with rasterio.open(path, "w", "GTiff", **layout, **place, **packing) as file:
            for top in range(0, grid.rows, WINDOW_PX):
                for left in range(0, grid.columns, WINDOW_PX):
                    window = Window(left, top, WINDOW_PX, WINDOW_PX).crop(*grid.shape)
                    corner_m = grid.to_local(float(left), float(top))
                    part = Grid(*corner_m, grid.cell_m, window.height, window.width)
                    file.write(np.asarray(self.aerial(part)).transpose(2, 0, 1), window=window)

    def write_map(self, path: Path) -> None:
        """GeoJSON with OpenStreetMap's tags, as of the aerial image."""
        plan = self.plan
        tagged: list[tuple[Any, dict[str, str]]] = [
            *((street.line, {"highway": street.highway}) for street in plan.streets),
            *(
                (lot.footprint, {"building": "yes", "building:levels": str(lot.floors)})
                for lot in plan.buildings
            ),
            *((park, {"leisure": "park"}) for park in plan.parks),
            *((car_park, {"amenity": "parking"}) for car_park in plan.car_parks),
            *(
                (shapely.Point(tree.centre.real, tree.centre.imag), {"natural": "tree"})
                for tree in self._from_above.trees
            ),
        ]
        shapes = shapely.transform(
            [shape for shape, _ in tagged],
            lambda points_m: np.c_[self.frame.to_lat_lon(*points_m.T)[::-1]].round(8),
        )
        features = [
            {"type": "Feature", "properties": tags, "geometry": shape.__geo_interface__}
            for shape, (_, tags) in zip(shapes, tagged, strict=True)
        ]
        path.write_text(json.dumps({"type": "FeatureCollection", "features": features}))


def pose_at(point: complex, direction: complex) -> Pose:
    heading_deg = (90 - np.angle(direction, deg=True)) % 360
    return Pose(east_m=point.real, north_m=point.imag, heading_deg=heading_deg)
