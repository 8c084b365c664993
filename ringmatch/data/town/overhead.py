"""The town from above."""

import numpy as np
from PIL import Image, ImageDraw, ImageFilter

from ringmatch.data.town.scenery import Scenery, bounds
from ringmatch.data.town.textures import foliage, mottle, noise
from ringmatch.geo.frames import Grid

SHADE_LOSS = np.array([0.52, 0.48, 0.38], np.float32)  # shadows are lit by the sky, so bluish
LONGEST_SHADOW_M = 40
HAZE = np.array([150, 158, 165], np.float32)


def paint_ground(scenery: Scenery, grid: Grid) -> Image.Image:
    """The ground's colour, with its grain in the fourth channel."""
    image = Image.new("RGBA", grid.shape[::-1], (112, 120, 84, 255))
    draw = ImageDraw.Draw(image)
    for index in _within(scenery.patch_bounds, grid):
        patch = scenery.patches[index]
        draw.polygon(_pixels(patch.points, grid), _ink(*patch.colour, patch.grain * 255))
    return image


def paint_shadows(scenery: Scenery, grid: Grid) -> Image.Image:
    """255 where a wall or a tree hides the sun from the ground."""
    image = Image.new("L", grid.shape[::-1])
    draw, cast = ImageDraw.Draw(image), complex(*scenery.light.shadow_per_m)
    walls, near = scenery.wall_panels, grid.box.padded(LONGEST_SHADOW_M)
    start, end = walls["start"], walls["end"]
    tips = end + cast * walls["end_height_m"], start + cast * walls["start_height_m"]
    unlit = ((end - start) / cast).imag > 0
    wanted = unlit & (near.contains(start.real, start.imag) | near.contains(end.real, end.imag))
    for quad in _pixels(np.stack([start, end, *tips], 1)[wanted], grid):
        draw.polygon(quad, 255)
    centres, turns = scenery.tree_centres, np.exp(2j * np.pi * np.arange(24) / 24)
    for index in np.flatnonzero(near.contains(centres.real, centres.imag)).tolist():
        tree = scenery.trees[index]
        rim = turns * tree.radius_m * (0.95 + 0.09 * noise(np.arange(24), index, 1, 0))
        draw.polygon(_pixels(tree.centre + cast * tree.crown_height_m + rim, grid), 215)
    return image.filter(ImageFilter.BoxBlur(0.12 / grid.cell_m))


def shaded(colours: np.ndarray, shadow: np.ndarray, scenery: Scenery) -> np.ndarray:
    return colours * (1 - shadow[..., None] * (SHADE_LOSS * (scenery.light.sunshine / 255)))


def render_overhead(scenery: Scenery, grid: Grid) -> np.ndarray:
    """An orthophoto: rows x columns x RGB bytes."""
    fine = Grid(grid.west_m, grid.north_m, grid.cell_m / 2, grid.rows * 2, grid.columns * 2)
    image, shadows = paint_ground(scenery, fine), paint_shadows(scenery, grid)
    draw, unshade = ImageDraw.Draw(image), ImageDraw.Draw(shadows)
    for index in _within(bounds([roof.points for roof in scenery.roofs]), grid):
        roof = scenery.roofs[index]
        draw.polygon(_pixels(roof.points, fine), _ink(*scenery.roof_colours[index], 80))
        if np.max(roof.heights_m) > 3:
            unshade.polygon(_pixels(roof.points, grid), 0)
    # As CMYK, the fourth channel is averaged like the others instead of being taken for opacity.
    surface = np.asarray(Image.frombytes("CMYK", image.size, image.tobytes()).reduce(2))
    east_m, north_m = grid.to_local(
        np.arange(grid.columns, dtype=np.float32) + 0.5,
        np.arange(grid.rows, dtype=np.float32)[:, None] + 0.5,
    )
    gain = 1 + surface[..., 3] * (mottle(east_m, north_m) / 255)
    colours = shaded(surface[..., :3] * gain[..., None], np.asarray(shadows), scenery)
    to_sun = complex(*scenery.light.to_sun[:2]) * 1.6
    for index, tree in enumerate(scenery.trees):
        x = (east_m - tree.centre.real) / tree.radius_m
        y = (north_m - tree.centre.imag) / tree.radius_m
        columns = slice(*x.searchsorted([-1.25, 1.25]))
        rows = slice(*(-y[:, 0]).searchsorted([-1.25, 1.25]))
        covered, brightness = foliage(x[columns], y[rows], index, to_sun)
        colours[rows, columns][covered] = brightness[covered, None] * tree.colour
    return (0.92 * colours + 0.08 * HAZE).clip(0, 255).astype(np.uint8)


def _within(boxes: np.ndarray, grid: Grid) -> np.ndarray:
    box = grid.box
    reaches = (boxes[:, 2:] >= (box.west_m, box.south_m)) & (
        boxes[:, :2] <= (box.east_m, box.north_m)
    )
    return np.flatnonzero(reaches.all(1))


def _pixels(points: np.ndarray, grid: Grid) -> list:
    """x, y, x, y, ... along the last axis."""
    cells = (points - complex(grid.west_m, grid.north_m)).conjugate() / grid.cell_m
    return cells.view(float).tolist()


def _ink(*channels: float) -> tuple[int, ...]:
    return tuple(min(int(channel), 255) for channel in channels)
