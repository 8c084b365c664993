"""The shapes that both renderers draw. Points are complex: east + i north, in metres."""

from dataclasses import dataclass, field
from enum import IntEnum
from functools import cached_property

import numpy as np

from ringmatch.data.town.style import Colour, Light

# How strongly a ground material is mottled.
PAINT, PAVING, ASPHALT, GRASS = 0.25, 0.3, 0.42, 1.0

PANEL = np.dtype(
    [
        ("start", "c16"),
        ("end", "c16"),
        ("start_height_m", "f4"),
        ("end_height_m", "f4"),
        ("colour", "f4", 3),
        ("facade", "i4"),
    ]
)


class Facade(IntEnum):
    PLAIN = 0
    HOUSE = 1
    FLATS = 2
    SHOPS = 3
    OFFICES = 4
    CAR = 5
    HEDGE = 6
    RAISED = 7  # plain, and not standing on the ground


@dataclass(frozen=True)
class Patch:
    """A polygon of ground. Later patches cover earlier ones."""

    points: np.ndarray
    colour: Colour
    grain: float


@dataclass(frozen=True)
class Outline:
    """An anticlockwise polygon with a height at each corner: a roof, or the top edge of walls."""

    points: np.ndarray
    heights_m: np.ndarray | float
    colour: Colour
    facade: Facade = Facade.PLAIN

    def normal(self) -> np.ndarray:
        if isinstance(self.heights_m, float):
            return np.array([0.0, 0.0, 1.0])
        first, second = self.points[1:3] - self.points[0]
        first_rise_m, second_rise_m = self.heights_m[1:3] - self.heights_m[0]
        level = 1j * (first_rise_m * second - second_rise_m * first)
        normal = np.array([level.real, level.imag, (first.conjugate() * second).imag])
        return normal / np.linalg.norm(normal)


@dataclass(frozen=True)
class Tree:
    centre: complex
    radius_m: float
    crown_height_m: float  # of the crown's middle
    colour: Colour


@dataclass
class Scenery:
    """A town at the moment of one view. Later roofs cover earlier ones when seen from above."""

    light: Light
    patches: list[Patch] = field(default_factory=list)
    walls: list[Outline] = field(default_factory=list)
    roofs: list[Outline] = field(default_factory=list)
    trees: list[Tree] = field(default_factory=list)

    def add_prism(
        self,
        points: np.ndarray,
        height_m: float,
        wall: Colour,
        roof: Colour,
        facade: Facade = Facade.PLAIN,
    ) -> None:
        self.walls.append(Outline(points, float(height_m), wall, facade))
        self.roofs.append(Outline(points, float(height_m), roof))

    def add_slopes(
        self, eaves: np.ndarray, top: np.ndarray, heights_m: tuple[float, float], colour: Colour
    ) -> None:
        """The faces that rise from each edge of `eaves` to the same edge of `top`."""
        for this in range(len(eaves)):
            points = np.array([eaves[this - 1], eaves[this], top[this], top[this - 1]])
            self.roofs.append(Outline(points, np.repeat(heights_m, 2), colour))

    @cached_property
    def roof_colours(self) -> np.ndarray:
        colours = np.array([roof.colour for roof in self.roofs]).reshape(-1, 3)
        normals = np.array([roof.normal() for roof in self.roofs]).reshape(-1, 3)
        return colours * self.light.brightness(normals)[:, None]

    @cached_property
    def wall_panels(self) -> np.ndarray:
        panels = _edges(self.walls, np.array([wall.colour for wall in self.walls]))
        outward = -1j * np.sign(panels["end"] - panels["start"])
        normals = np.c_[outward.real, outward.imag, np.zeros(len(panels))]
        panels["colour"] *= 1.12 * self.light.brightness(normals)[:, None]
        return panels

    @cached_property
    def panels(self) -> np.ndarray:
        """Upright panels, each visible from its right, that stand for everything solid.

        A ray that clears a wall but not the far edge of the roof behind has hit that roof, so a
        roof is drawn as the inside of its own outline.
        """
        far = _edges(self.roofs, self.roof_colours)
        far["facade"] = Facade.RAISED
        swapped = ["end", "start", "end_height_m", "start_height_m", "colour", "facade"]
        return np.concatenate([self.wall_panels, far[swapped].astype(PANEL)])

    @cached_property
    def patch_bounds(self) -> np.ndarray:
        return bounds([patch.points for patch in self.patches])

    @cached_property
    def tree_centres(self) -> np.ndarray:
        return np.array([tree.centre for tree in self.trees], complex)


def bounds(shapes: list[np.ndarray]) -> np.ndarray:
    """West, south, east and north of each shape."""
    starts = np.cumsum([0] + [len(points) for points in shapes[:-1]])
    points = np.concatenate(shapes).view(float).reshape(-1, 2)
    return np.c_[np.minimum.reduceat(points, starts), np.maximum.reduceat(points, starts)]


def _edges(outlines: list[Outline], colours: np.ndarray) -> np.ndarray:
    counts = np.array([len(outline.points) for outline in outlines])
    following = np.arange(counts.sum()) + 1
    following[counts.cumsum() - 1] -= counts
    panels = np.empty(counts.sum(), PANEL)
    panels["start"] = np.concatenate([outline.points for outline in outlines])
    panels["start_height_m"] = np.concatenate(
        [np.full(len(outline.points), outline.heights_m) for outline in outlines]
    )
    panels["end"] = panels["start"][following]
    panels["end_height_m"] = panels["start_height_m"][following]
    panels["colour"] = np.repeat(colours, counts, 0)
    panels["facade"] = np.repeat([outline.facade for outline in outlines], counts)
    return panels
