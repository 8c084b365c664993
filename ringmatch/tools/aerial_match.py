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
from ringmatch.tools.volume import cropped, resampled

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
        left, top = self.field.grid.to_cells(grid.west_m, grid.north_m)
        rows, columns = (
            (edge + (torch.arange(count) + 0.5) * grid.cell_m / TOKEN_M).long().clamp(0, size - 1)
            for edge, count, size in zip(
                (top, left), grid.shape, self.field.grid.shape, strict=True
            )
        )
        return self._near_imagery[rows[:, None], columns]

    @cached_property
    def _near_imagery(self) -> Tensor:
        return F.max_pool2d(self.field.valid[None].float(), 3, 1, 1)[0].cpu() > 0

    @cached_property
    def imagery_share(self) -> float:
        """Of the box; the rest is no-data, where the camera is not looked for."""
        grid = Grid.covering(self.box, TOKEN_M)
        return max(float(self.has_imagery(grid).float().mean()), 1 / (grid.rows * grid.columns))

    def features_about(self, pose: Pose) -> Tensor:
        """The features under a north-up template."""
        about = patch_grid(pose, templates.REACH_CELLS, templates.CELL_M)
        tokens = Grid.covering(about.box, TOKEN_M)
        return resampled(cropped(self.field.features, self.field.grid, tokens), tokens, about)

    def correlator(self, kinds: tuple[str, ...], grid: Grid) -> tuple[Correlator, Grid]:
        """What these kinds of template are slid over, for cameras on a grid; and its own grid."""
        if kinds == ("markings",):
            own, reach = Grid.covering(grid.box, markings.CELL_M), markings.REACH_CELLS
            details = markings.aerial_markings(self.aerial, own.padded(reach))
            return Correlator(details, reach, reach), own
        cell_m = TOKEN_M if math.isclose(grid.cell_m, TOKEN_M) else templates.CELL_M
        if kinds == BAND_KINDS:  # the first level, which is the same for every photo
            return self._kept_correlator(grid.box, cell_m)
        return _correlator(self.field, self.aerial.box, grid.box, cell_m)

    @cached_property
    def _kept_correlator(self) -> Callable[[Box, float], tuple[Correlator, Grid]]:
        # A cached method would make a cycle, and keep the region until a full garbage collection.
        return lru_cache(maxsize=32)(partial(_correlator, self.field, self.aerial.box))


def _correlator(whole: Field, extent: Box, box: Box, cell_m: float) -> tuple[Correlator, Grid]:
    """For cameras in a box, on tokens or half tokens; and the grid of its scores."""
    cells_per_token = round(TOKEN_M / cell_m)
    # Scores that will be interpolated are needed a little beyond the box.
    scored = Grid.covering(box, TOKEN_M).padded(cells_per_token - 1)
    imagery_beyond_m = max(
        box.west_m - extent.west_m,
        box.south_m - extent.south_m,
        extent.east_m - box.east_m,
        extent.north_m - box.north_m,
        0,
    )
    margin_tokens = math.ceil(min(imagery_beyond_m, REACH_M) / TOKEN_M)
    features = cropped(whole.features, whole.grid, scored.padded(margin_tokens))
    if cells_per_token > 1:
        features = F.interpolate(features[None], scale_factor=cells_per_token, mode="bilinear")[0]
    correlator = Correlator(features, round(REACH_M / cell_m), margin_tokens * cells_per_token)
    return correlator, Grid.covering(scored.box, cell_m)


class AerialMatcher:
    """Scores one photo. Templates add, so any set of kinds of features costs one correlation."""

    def __init__(
        self, photo: PhotoFeatures, region: AerialRegion, calibration: Calibration
    ) -> None:
        self.photo, self.region, self.calibration = photo, region, calibration
        self.weights = dict(zip(KINDS, calibration.weights.tolist(), strict=True))
        self._built: dict[str, Tensor] = {}
        self._memos: dict[tuple[object, ...], Memo] = {}

    def scores(
        self, kinds: tuple[str, ...], grid: Grid, headings_by_height: dict[float, Tensor]
    ) -> list[Tensor]:
        """For each camera height in metres, its headings x rows x columns, in nats."""
        totals = [torch.zeros(len(each), *grid.shape) for each in headings_by_height.values()]
        first_deg = next(iter(headings_by_height.values()))
        middle_deg = float(first_deg[len(first_deg) // 2])
        learned = tuple(kind for kind in kinds if kind != "markings")
        for group in filter(None, (learned, ("markings",) * ("markings" in kinds))):
            template = torch.stack([self._template(kind, middle_deg) for kind in group]).sum(0)
            correlator, own = self.region.correlator(group, grid)
            for total, (height_m, headings_deg) in zip(
                totals, headings_by_height.items(), strict=True
            ):
                turned = _at_height(template, height_m, halve=own.cell_m == TOKEN_M)
                memo = self._memos.setdefault((group, own.cell_m, height_m), {})
                # With a known heading, a level's crops all meet the same turned template.
                found = correlator.scores(
                    turned, headings_deg, memo if len(first_deg) == 1 else None
                )
                total += resampled(found, own, grid).cpu()
        return totals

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
            turned = _at_height(self._template(kind, pose.heading_deg), height_m)
            return float((turned(heading) * (pixels if kind == "markings" else features)).sum())

        return {kind: torch.tensor([score(kind, each) for each in heights_m]) for kind in KINDS}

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


def _at_height(template: Tensor, height_m: float, halve: bool = False) -> TemplateAt:
    """A low camera's template covers fewer tokens, so a given similarity is less evidence."""
    scale = height_m / NOMINAL_HEIGHT_M
    turned = turning(template * min(scale, 1.0) ** EVIDENCE_POWER, scale)
    return (lambda headings_deg: templates.halved(turned(headings_deg))) if halve else turned


def patch_grid(pose: Pose, reach_cells: int, cell_m: float) -> Grid:
    """The cells that a template covers when the camera is at a pose."""
    own_cell = Grid(pose.east_m - cell_m / 2, pose.north_m + cell_m / 2, cell_m, 1, 1)
    return own_cell.padded(reach_cells)
