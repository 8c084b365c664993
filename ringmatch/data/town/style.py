"""What a seed decides about a town's look: its kind, colours, season and light."""

import math
from dataclasses import dataclass
from typing import Any, Self

import numpy as np

Colour = tuple[float, float, float] | np.ndarray

KINDS = ("downtown", "terraces", "suburb")
LAWNS = {
    "spring": (98, 130, 62),
    "summer": (88, 114, 60),
    "autumn": (122, 124, 70),
    "winter": (122, 118, 88),
}
LEAVES = {
    "spring": [(88, 130, 54), (108, 142, 60), (66, 106, 54), (78, 118, 50), (196, 156, 166)],
    "summer": [(58, 96, 46), (74, 108, 50), (48, 82, 48), (88, 116, 54), (66, 100, 58)],
    "autumn": [(164, 128, 48), (154, 88, 44), (82, 104, 50), (124, 124, 54), (56, 84, 50)],
    "winter": [(104, 94, 80), (116, 104, 86), (50, 76, 52), (96, 90, 74), (56, 80, 58)],
}
SEASONS = tuple(LAWNS)
WALLS = [
    (222, 214, 196), (168, 96, 72), (204, 180, 140), (232, 228, 220), (146, 84, 66),
    (176, 180, 182), (216, 192, 132), (150, 168, 178), (196, 148, 120), (160, 168, 144),
]  # fmt: skip
PITCHED_ROOFS = [(168, 98, 72), (96, 98, 104), (140, 84, 66), (126, 118, 110), (76, 78, 84)]
FLAT_ROOFS = [(196, 194, 188), (150, 150, 150), (222, 222, 218), (112, 112, 116), (170, 160, 146)]
CAR_PAINTS = [
    (232, 232, 232), (226, 226, 222), (176, 180, 184), (40, 42, 46), (96, 100, 106),
    (160, 38, 36), (42, 68, 126), (56, 58, 62), (190, 176, 146), (62, 96, 84),
]  # fmt: skip
WHITE_PAINT = (226, 226, 220)
YELLOW_PAINT = (220, 184, 76)
GLASS = (44, 56, 68)


def pick(rng: np.random.Generator, options: Any) -> Any:
    return options[rng.integers(len(options))]


def vary(rng: np.random.Generator, colour: Colour, spread: float = 0.06) -> np.ndarray:
    """A lighter or darker shade, slightly off in hue."""
    return np.asarray(colour) * (1 + spread * (rng.normal() + 0.2 * rng.normal(size=3)))


@dataclass(frozen=True)
class Light:
    """The season and the weather in which one view was taken."""

    season: str
    sun_bearing_deg: float
    sun_elevation_deg: float
    sunshine: float  # 0 is overcast, with no shadows; 1 is a clear sky

    @classmethod
    def draw(cls, rng: np.random.Generator, season: str) -> Self:
        return cls(season, rng.uniform(110, 250), rng.uniform(42, 68), rng.beta(2.5, 1))

    @property
    def to_sun(self) -> np.ndarray:
        """A unit vector: east, north, up."""
        bearing, elevation = map(math.radians, (self.sun_bearing_deg, self.sun_elevation_deg))
        level = math.cos(elevation)
        return np.array([level * math.sin(bearing), level * math.cos(bearing), math.sin(elevation)])

    @property
    def shadow_per_m(self) -> np.ndarray:
        """How far east and north the shadow of a point falls, for each metre of its height."""
        return -self.to_sun[:2] / self.to_sun[2]

    def brightness(self, normals: np.ndarray) -> np.ndarray:
        """Of surfaces with these unit normals; level ground has 1."""
        direct = np.maximum(normals @ self.to_sun, 0) - self.to_sun[2]
        return 1 + (0.2 + 0.3 * self.sunshine) * direct


@dataclass(frozen=True)
class Style:
    """What a town's streets have in common."""

    kind: str
    asphalt: np.ndarray
    paving: np.ndarray
    centre_line: Colour
    pavement_m: float
    leafiness: float
    parked_share: float

    @classmethod
    def draw(cls, rng: np.random.Generator, kind: str) -> Self:
        return cls(
            kind=kind,
            asphalt=vary(rng, (108, 108, 110), 0.1),
            paving=vary(rng, (180, 175, 165), 0.05),
            centre_line=pick(rng, [WHITE_PAINT, YELLOW_PAINT]),
            pavement_m=rng.uniform(3, 4) if kind == "downtown" else rng.uniform(2, 3),
            leafiness=rng.uniform(0.3, 0.8),
            parked_share=rng.uniform(0.1, 0.3) if kind == "suburb" else rng.uniform(0.3, 0.6),
        )
