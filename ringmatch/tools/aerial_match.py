"""Scoring poses by the aerial image's appearance."""

import math
from collections.abc import Callable
from functools import cached_property, lru_cache, partial

import torch
import torch.nn.functional as F
from torch import Tensor

from ringmatch.data.records import Pose
from ringmatch.geo.aerial import Aerial
from ringmatch.geo.frames import Box, Grid
from ringmatch.models.calibration import BAND_KINDS, KINDS, Calibration
from ringmatch.tools import markings, templates
from ringmatch.tools.aerial_features import TOKEN_M, Field, blend, contrasted, unbiased, windows
from ringmatch.tools.correlate import Correlator, Memo, TemplateAt, turning
from ringmatch.tools.photo_features import NOMINAL_HEIGHT_M, PhotoFeatures
from ringmatch.tools.volume import resampled

REACH_M = templates.REACH_CELLS * templates.CELL_M
EVIDENCE_POWER = 0.5
VIEW_STEP_DEG = 30  # searches whose headings round alike share their overhead views


class AerialRegion:
    """The features of a search region, which every photo in it shares."""

    def __init__(self, aerial: Aerial, box: Box, calibration: Calibration) -> None:
        self.aerial, self.box, self.calibration = aerial, box, calibration

    @cached_property
    def field(self) -> Field:
        basis, gains = self.calibration.basis, self.calibration.gains
        grid = Grid.covering(self.box.padded(REACH_M), TOKEN_M)
        parts = (
            unbiased(w, basis, self.calibration.position_bias) for w in windows(self.aerial, grid)
        )
        field = contrasted(blend(parts, grid, len(basis)))
        return Field(field.features[: len(gains)] * gains[:, None, None], field.valid, grid)

    def has_imagery(self, grid: Grid) -> Tensor:
        """Where a camera may stand: on the imagery, or within a token of it."""
        return resampled(self._near_imagery, self.field.grid, grid)[0] > 0.5

    @cached_property
    def _near_imagery(self) -> Tensor:
        return F.max_pool2d(self.field.valid[None].float(), 3, 1, 1)

    @cached_property
    def imagery_share(self) -> float:
        """Of the box; the rest is no-data, where the camera is not looked for."""
        grid = Grid.covering(self.box, TOKEN_M)
        return max(float(self.has_imagery(grid).float().mean()), 1 / (grid.rows * grid.columns))

    def features_about(self, pose: Pose) -> Tensor:
        """The features under a north-up template."""
        about = patch_grid(pose, templates.REACH_CELLS, templates.CELL_M)
        field = self.field.within(Grid.covering(about.box, TOKEN_M))
        return resampled(field.features, field.grid, about)

    @cached_property
    def correlator(self) -> Callable[[Box, float], tuple[Correlator, Grid]]:
        # A cached method would make a cycle, and keep the region until a full garbage collection.
        return lru_cache(maxsize=32)(partial(_correlator, self.field, self.aerial.box))


def _correlator(whole: Field, extent: Box, box: Box, cell_m: float) -> tuple[Correlator, Grid]:
    """For cameras in a box, on tokens or half tokens; and the grid of its scores."""
    needed = box.padded(REACH_M).overlap(extent.padded(TOKEN_M)) or box
    field = whole.within(Grid.covering(needed, TOKEN_M))
    grid = Grid.covering(field.grid.box, cell_m)
    features = F.interpolate(field.features[None], grid.shape, mode="bilinear")[0]
    return Correlator(features, round(REACH_M / cell_m)), grid


class AerialMatcher:
    """Scores one photo. Templates add, so any set of kinds of features costs one correlation."""

    def __init__(
        self, photo: PhotoFeatures, region: AerialRegion, calibration: Calibration
    ) -> None:
        self.photo, self.region, self.calibration = photo, region, calibration
        self.weights = dict(zip(KINDS, calibration.weights.tolist(), strict=True))
        self._built: dict[str, Tensor] = {}
        self._markings: tuple[tuple[Aerial, Grid], Correlator] | None = None  # of the last crop
        self._memos: dict[tuple[object, ...], Memo] = {}

    def scores(
        self, kinds: tuple[str, ...], grid: Grid, headings_deg: Tensor, heights_m: list[float]
    ) -> Tensor:
        """Heights x headings x rows x columns, in nats."""
        scales = [height_m / NOMINAL_HEIGHT_M for height_m in heights_m]
        scores = torch.zeros(len(scales), len(headings_deg), *grid.shape)
        if learned := [kind for kind in kinds if kind != "markings"]:
            scores += self._feature_scores(learned, grid, headings_deg, scales).cpu()
        if "markings" in kinds:
            scores += self._marking_scores(grid, headings_deg, scales)
        return scores

    @property
    def null_score(self) -> float:
        """Bolder templates score higher on wrong ground too, so more is asked of them."""
        return float(self.calibration.null_slope) * float(self.band_products().sum())

    def band_products(self) -> Tensor:
        """The dot products of the band's templates with one another. Their sum is its energy."""
        coarse = [templates.halved(self._template(kind, 0)).flatten() for kind in BAND_KINDS]
        return (torch.stack(coarse) @ torch.stack(coarse).T).cpu()

    def parts(self, pose: Pose, heights_m: list[float]) -> dict[str, Tensor]:
        """What each kind scores at one pose, for each camera height."""
        heading = torch.tensor([pose.heading_deg])
        features = self.region.features_about(pose)
        pixels = markings.aerial_markings(
            self.region.aerial, patch_grid(pose, markings.REACH_CELLS, markings.CELL_M)
        )

        def score(kind: str, height_m: float) -> float:
            turned = _at_scale(self._template(kind, pose.heading_deg), height_m / NOMINAL_HEIGHT_M)
            return float((turned(heading) * (pixels if kind == "markings" else features)).sum())

        return {kind: torch.tensor([score(kind, each) for each in heights_m]) for kind in KINDS}

    def _feature_scores(
        self, kinds: list[str], grid: Grid, headings_deg: Tensor, scales: list[float]
    ) -> Tensor:
        middle_deg = float(headings_deg[len(headings_deg) // 2])
        template = torch.stack([self._template(kind, middle_deg) for kind in kinds]).sum(0)
        coarse = math.isclose(grid.cell_m, TOKEN_M)
        correlator, own = self.region.correlator(grid.box, TOKEN_M if coarse else templates.CELL_M)

        def at_scale(scale: float) -> TemplateAt:
            turned = _at_scale(template, scale)
            return (lambda headings: templates.halved(turned(headings))) if coarse else turned

        scores = [
            correlator.scores(
                at_scale(scale), headings_deg, self._memo(headings_deg, *kinds, coarse, scale)
            )
            for scale in scales
        ]
        return torch.stack([resampled(each, own, grid) for each in scores])

    def _marking_scores(self, grid: Grid, headings_deg: Tensor, scales: list[float]) -> Tensor:
        reach_m = markings.REACH_CELLS * markings.CELL_M
        own = Grid.covering(grid.box.padded(reach_m), markings.CELL_M)
        if not self._markings or self._markings[0] != (self.region.aerial, own):
            details = markings.aerial_markings(self.region.aerial, own)
            self._markings = (self.region.aerial, own), Correlator(details, markings.REACH_CELLS)
        correlator, template = self._markings[1], self._template("markings", 0)
        scores = [
            correlator.scores(
                _at_scale(template, scale), headings_deg, self._memo(headings_deg, scale)
            )
            for scale in scales
        ]
        return torch.stack([resampled(each, own, grid) for each in scores])

    def _memo(self, headings_deg: Tensor, *template: object) -> Memo | None:
        """With a known heading, a level's crops all meet the same turned template."""
        if len(headings_deg) > 1:
            return None
        return self._memos.setdefault((float(headings_deg), *template), {})

    def _template(self, kind: str, heading_deg: float) -> Tensor:
        """Overhead views face as the first, and best, branch does; the rest share them."""
        if kind not in self._built:
            self._built[kind] = self._build(
                kind, round(heading_deg / VIEW_STEP_DEG) * VIEW_STEP_DEG % 360
            )
        return self._built[kind]

    def _build(self, kind: str, heading_deg: float) -> Tensor:
        if kind == "markings":
            return self.weights[kind] * markings.markings_template(self.photo)
        built = templates.template(kind, self.photo, self.calibration, heading_deg)
        return self.weights[kind] * built


def _at_scale(template: Tensor, scale: float) -> TemplateAt:
    """A low camera's template covers fewer tokens, so a given similarity is less evidence."""
    return turning(template * min(scale, 1.0) ** EVIDENCE_POWER, scale)


def patch_grid(pose: Pose, reach_cells: int, cell_m: float) -> Grid:
    """The cells that a template covers when the camera is at a pose."""
    reach_m, side = (reach_cells + 0.5) * cell_m, 2 * reach_cells + 1
    return Grid(pose.east_m - reach_m, pose.north_m + reach_m, cell_m, side, side)
