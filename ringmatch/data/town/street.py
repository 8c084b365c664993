"""The town from a level camera. Each image column is one upright fan of rays."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from ringmatch.data.town.overhead import paint_ground, paint_shadows, shaded
from ringmatch.data.town.props import FLOOR_M
from ringmatch.data.town.scenery import Facade, Scenery
from ringmatch.data.town.textures import BAY_M, TILE_PX, facade_tiles, foliage, mottle, noise
from ringmatch.geo.frames import Box, Grid

SIGHT_M = 160.0
GROUND_LAYERS = ((SIGHT_M, 0.4), (24.0, 0.04))  # reach and cell size, far to near
HORIZON = np.array([206, 218, 230], np.float32)
ZENITH = np.array([78, 132, 208], np.float32)


@dataclass(frozen=True)
class Lens:
    """`bearings` are radians clockwise from ahead; `slopes`, columns x rows, rise per metre."""

    bearings: np.ndarray
    slopes: np.ndarray

    @classmethod
    def equirectangular(cls, width_px: int) -> Self:
        bearings = (np.arange(width_px) + 0.5) * 2 * np.pi / width_px - np.pi
        elevations = np.pi / 2 - (np.arange(width_px // 2) + 0.5) * 2 * np.pi / width_px
        return cls(bearings, np.tile(np.tan(elevations, dtype=np.float32), (width_px, 1)))

    @classmethod
    def pinhole(cls, width_px: int, height_px: int, fov_deg: float) -> Self:
        focal_px = width_px / 2 / np.tan(np.radians(fov_deg) / 2)
        bearings = np.arctan((np.arange(width_px) + 0.5 - width_px / 2) / focal_px)
        rises = (height_px / 2 - 0.5 - np.arange(height_px)) / focal_px
        return cls(bearings, np.outer(np.cos(bearings), rises).astype(np.float32))


class Shot:
    """What each ray of a lens meets. Arrays are columns x rows; ranges are level distances."""

    def __init__(
        self, scenery: Scenery, lens: Lens, position: complex, heading_deg: float, height_m: float
    ) -> None:
        self.scenery, self.position, self.height_m = scenery, position, height_m
        self.slopes = lens.slopes
        self.rays = 1j * np.exp(-1j * (lens.bearings + np.radians(heading_deg)))
        self.ranges_m = np.full(self.slopes.shape, np.inf, np.float32)
        self.colours = np.zeros((*self.slopes.shape, 3), np.float32)
        np.divide(-height_m, self.slopes, self.ranges_m, where=self.slopes < -height_m / SIGHT_M)
        self.solid = np.zeros(self.slopes.shape, bool)
        self._draw_panels()
        self._draw_trees()

    def picture(self) -> np.ndarray:
        """Rows x columns x RGB bytes."""
        sky = np.isinf(self.ranges_m)
        self._draw_ground(np.flatnonzero(~self.solid & ~sky))
        haze = np.minimum(self.ranges_m / (4 * SIGHT_M), 1)[..., None]
        self.colours += haze * (HORIZON - self.colours)
        self._draw_sky(np.flatnonzero(sky))
        return self.colours.clip(0, 255).astype(np.uint8).swapaxes(0, 1)

    def _crossings(self) -> tuple[np.ndarray, ...]:
        """Every panel that a column crosses, nearest first: column, panel, range and share."""
        panels = self.scenery.panels
        start, end = panels["start"] - self.position, panels["end"] - self.position
        facing = (start.conjugate() * end).imag < -1e-9
        nearby = np.flatnonzero(facing & (np.minimum(abs(start), abs(end)) < SIGHT_M))
        start, end = start[nearby], end[nearby]
        order = np.argsort(np.angle(self.rays))
        angles = np.angle(self.rays[order])
        angles = np.r_[angles, angles + 2 * np.pi]
        first = angles.searchsorted(np.angle(end))
        counts = angles.searchsorted(np.angle(end) + np.angle(start / end)) - first
        panel = np.repeat(np.arange(len(nearby)), counts)
        step = np.arange(len(panel)) - (counts.cumsum() - counts)[panel]
        column = order[(first[panel] + step) % len(order)]
        start, end = start[panel] / self.rays[column], end[panel] / self.rays[column]
        share = start.imag / (start.imag - end.imag)
        range_m = start.real + share * (end.real - start.real)
        rank = np.argsort(column * 1e4 + range_m, kind="stable")
        return column[rank], nearby[panel[rank]], range_m[rank], share[rank]

    def _draw_panels(self) -> None:
        column, index, range_m, share = self._crossings()
        if not len(column):
            return
        panels = self.scenery.panels[index]
        top_m = panels["start_height_m"] * (1 - share) + panels["end_height_m"] * share
        # With the columns stacked 4 radians apart, one running maximum and one search find the
        # first panel that is tall enough for every pixel.
        skyline = np.maximum.accumulate(4 * column + np.arctan2(top_m - self.height_m, range_m))
        columns = np.arange(len(self.rays))[:, None]
        hit = skyline.searchsorted(4 * columns + np.arctan(self.slopes[:, ::-1]))[:, ::-1]
        found = np.r_[column, -1][hit] == columns
        foot_m = np.where(panels["facade"] == Facade.RAISED, 0, range_m)
        self.solid = found & (np.r_[foot_m, np.inf][hit] < self.ranges_m)
        hit = hit[self.solid]
        self.ranges_m[self.solid] = ranges_m = range_m.astype(np.float32)[hit]
        up_m = self.height_m + self.slopes[self.solid] * ranges_m

        length_m = abs(panels["end"] - panels["start"])
        bays = np.maximum(np.round(length_m / BAY_M), 1)
        whole_floors = np.minimum(panels["start_height_m"], panels["end_height_m"]) // FLOOR_M
        facade = np.where(length_m > 2, panels["facade"], Facade.PLAIN)[hit]
        floors = np.maximum(up_m / FLOOR_M, 0)
        facade[floors > np.maximum(whole_floors, 1)[hit]] = Facade.PLAIN
        tile_x = ((share * bays * TILE_PX).astype(int) % TILE_PX)[hit]
        tile_y = (floors * TILE_PX).astype(np.int32) % TILE_PX
        texel = ((facade * 2 + (floors >= 1)) * TILE_PX + tile_y) * TILE_PX + tile_x
        tile = facade_tiles().reshape(-1, 4).take(texel, 0)
        roughness = np.where(panels["facade"] == Facade.HEDGE, 0.25, 0.03).astype(np.float32)
        along_m = (share * length_m + index).astype(np.float32)
        gain = 1 + roughness[hit] * noise(along_m[hit], up_m, 0.04, 0.9)
        wall = np.ascontiguousarray(panels["colour"]).take(hit, 0)
        self.colours[self.solid] = tile[:, :3] + (tile[:, 3] * gain)[:, None] * wall

    def _draw_trees(self) -> None:
        """Each crown is a ragged disc that faces the camera."""
        offsets = self.scenery.tree_centres - self.position
        for index in np.flatnonzero(abs(offsets) < SIGHT_M * 0.75).tolist():
            tree, offset = self.scenery.trees[index], offsets[index]
            radius_m, seen = tree.radius_m, offset / self.rays
            columns = np.flatnonzero((abs(seen.imag) < 1.25 * radius_m) & (seen.real > 0))
            ahead_m = seen.real[columns, None].astype(np.float32)
            rise_m = tree.crown_height_m - self.height_m
            if not len(columns):
                continue
            middle = columns[len(columns) // 2]
            in_reach = abs(self.slopes[middle] * abs(offset) - rise_m) < 1.4 * radius_m
            if abs(offset) < 3 * radius_m:
                in_reach |= self.slopes[middle] > 0
            if not len(rows := np.flatnonzero(in_reach)):
                continue
            window = columns, slice(rows[0], rows[-1] + 1)
            range_m = max(abs(offset) - 0.6 * radius_m, 0.5)
            ranges_m = self.ranges_m[window]
            if ranges_m.max() < range_m:
                continue
            slopes = self.slopes[window]
            x = (seen.imag[columns, None] / radius_m).astype(np.float32)
            y = (slopes * ahead_m - rise_m) / (radius_m * np.sqrt(1 + slopes * slopes))
            covered, brightness = foliage(x, y.astype(np.float32), index, 1j)
            across, down = np.nonzero(covered & (range_m < ranges_m))
            pixels = columns[across], rows[0] + down
            self.ranges_m[pixels], self.solid[pixels] = range_m, True
            self.colours[pixels] = brightness[across, down, None] * tree.colour

    def _draw_ground(self, pixels: np.ndarray) -> None:
        ranges_m = self.ranges_m.ravel()[pixels]
        rays = self.rays.astype(np.complex64)[pixels // self.slopes.shape[1]]
        points = self.position + rays * ranges_m
        east_m, north_m = points.real, points.imag
        surface, shadow = np.empty(len(pixels), np.uint32), np.empty(len(pixels), np.uint8)
        for reach_m, cell_m in GROUND_LAYERS:
            box = Box.about(self.position.real, self.position.imag, reach_m + 1)
            grid, inside = Grid.covering(box, cell_m), ranges_m < reach_m + 0.5
            x, y = grid.to_cells(east_m[inside], north_m[inside])
            cells = y.astype(np.int32) * grid.columns + x.astype(np.int32)
            surface[inside] = np.asarray(paint_ground(self.scenery, grid)).view("u4").take(cells)
            shadow[inside] = np.asarray(paint_shadows(self.scenery, grid)).take(cells)
        rgba = surface.view(np.uint8).reshape(-1, 4)
        grit = noise(east_m, north_m, 0.012, 0.5) * 0.1 / (1 + ranges_m / 8)
        gain = 1.05 + rgba[:, 3] * ((mottle(east_m, north_m) + grit) / 255)
        colours = shaded(rgba[:, :3] * gain[:, None], shadow, self.scenery)
        self.colours.reshape(-1, 3)[pixels] = colours

    def _draw_sky(self, pixels: np.ndarray) -> None:
        light = self.scenery.light
        slopes = np.maximum(self.slopes.ravel()[pixels], 0)
        overhead = self.rays.astype(np.complex64)[pixels // self.slopes.shape[1]] / (slopes + 0.25)
        cloud = noise(overhead.real + light.sun_bearing_deg, overhead.imag, 0.008, 2.2)
        cloud = (0.45 * cloud + 0.9 - 1.1 * light.sunshine).clip(0, 1) * np.minimum(slopes * 5, 1)
        clear = HORIZON + (slopes / (slopes + 0.35))[:, None] * (ZENITH - HORIZON)
        self.colours.reshape(-1, 3)[pixels] = clear + cloud[:, None] * (238 - clear)
