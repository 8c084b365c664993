"""The paper's sampler: a vision-language model writes where in a crop the camera stood."""

from collections import Counter
from pathlib import Path
from typing import Protocol

import numpy as np
from PIL import Image, ImageChops

from ringmatch.geo.frames import Box, Grid
from ringmatch.geo.photo import Photo
from ringmatch.models.lvlm import Lvlm, Reply
from ringmatch.prompts.answers import read_point, write_point
from ringmatch.prompts.render import Prompt, Template
from ringmatch.tools.overhead import laid_flat

BAND_DEG = (45.0, -45.0)
OVERHEAD_BAND_PX = 1024


class Seen(Protocol):
    """What the sampler needs of a scene."""

    @property
    def photo(self) -> Photo: ...

    @property
    def heading_deg(self) -> float | None: ...

    def picture(self, grid: Grid) -> np.ndarray: ...


class LvlmSampler:
    """`outcomes` counts every sample so far, and `problem` is the last failure's cause."""

    def __init__(self, model: Lvlm, prompt: str | Path | None = None) -> None:
        self.model = model
        self.template = Template.load("sampler", prompt or model.default_prompt("sampler"))
        self.outcomes: Counter[str] = Counter()
        self.problem = ""
        self.tokens = 0

    def draw(
        self, scene: Seen, crops: list[Box], count: int, rng: np.random.Generator
    ) -> list[np.ndarray]:
        """For each crop, the valid ones of `count` samples, as rows of east and north."""
        prompts = [sampler_prompt(self.template, scene, crop) for crop in crops]
        drawn = []
        replies = self.model.sample(prompts, count, int(rng.integers(2**31)))
        for crop, answers in zip(crops, replies, strict=True):
            shares = np.array([point for each in answers if (point := self._read(each))])
            scale_m = (crop.width_m, -crop.height_m)
            drawn.append(shares.reshape(-1, 2) * scale_m + (crop.west_m, crop.north_m))
        return drawn

    def _read(self, reply: Reply) -> tuple[float, float] | None:
        self.tokens += reply.tokens
        if reply.outcome != "answered":
            outcome, self.problem = str(reply.outcome), reply.text
        elif (point := read_point(reply.text)) is None:
            outcome, self.problem = "malformed", f"no single point in {reply.text[:80]!r}"
        elif not all(0 <= share <= 1 for share in point):
            outcome, self.problem = "out_of_range", f"{reply.text[:80]!r} is off the scale"
        else:
            self.outcomes["answered"] += 1
            return point
        self.outcomes[outcome] += 1
        return None


def sampler_prompt(template: Template, scene: Seen, crop: Box) -> Prompt:
    heading_deg = scene.heading_deg or 0.0

    def band(width_px: int) -> Image.Image:
        return Image.fromarray(scene.photo.band(width_px, *BAND_DEG)[0])

    def overhead(side_px: int) -> Image.Image:
        return Image.fromarray(laid_flat(band(OVERHEAD_BAND_PX), heading_deg, crop.side_m, side_px))

    return template.render(
        photo=lambda px: ImageChops.offset(band(px), round(heading_deg / 360 * px), 0),
        overhead=overhead,
        crop=lambda side_px: Image.fromarray(scene.picture(Grid.fitting(crop, side_px))),
        side_m=round(crop.side_m),
        heading_known=scene.heading_deg is not None,
    )


def sampler_answer(crop: Box, east_m: float, north_m: float) -> str:
    """What the model should write for a camera at this point."""
    x_share = (east_m - crop.west_m) / crop.width_m
    return write_point(x_share, (crop.north_m - north_m) / crop.height_m)
