"""Fitting the aerial matcher's calibration to labelled photos."""

import math
from collections import Counter
from dataclasses import replace
from functools import lru_cache
from pathlib import Path

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

from ringmatch.errors import InputError
from ringmatch.finetune.labelled import Labelled
from ringmatch.geo.frames import Box, Grid
from ringmatch.models.calibration import KINDS, WHOLE, Calibration
from ringmatch.progress import track
from ringmatch.tools import templates
from ringmatch.tools.aerial_features import (
    TOKEN_M,
    WINDOW_TOKENS,
    Window,
    blend,
    contrasted,
    unbiased,
    windows,
)
from ringmatch.tools.aerial_match import AerialMatcher, AerialRegion
from ringmatch.tools.correlate import turning
from ringmatch.tools.photo_features import NOMINAL_HEIGHT_M

MAX_PHOTOS = 300
MIN_PLACES = 10
AXES, CHANNELS, BAND_CHANNELS = 128, 48, 48
WHITENING = 0.125
RIDGE = 0.2
SAMPLE_SIDE_M = 130.0
MAX_REGION_M = 400.0
LABEL_ERROR_M = 2.0
WRONG_REGION_ODDS = 0.25  # how often, against the right region, a photo is sought in a wrong one
WEIGHT_PENALTY = 5.0


def calibrate(examples: list[Labelled], out: Path, folds: int) -> Calibration:
    """Write a calibration fitted on all places, and one for each fold with its places left out."""
    places = sorted({example.place for example in examples})
    if len(places) < MIN_PLACES:
        raise InputError(
            f"{out}: {len(places)} places are too few to calibrate on; give {MIN_PLACES} or more, "
            "each with an aerial image, a true position and a heading"
        )
    out.mkdir(parents=True, exist_ok=True)
    for stale in out.glob("fold-*.safetensors"):
        stale.unlink()
    for fold in track(range(folds), "Fitting folds"):
        held_out = places[fold::folds]
        kept = [example for example in examples if example.place not in held_out]
        fit_calibration(kept).save(out / f"fold-{fold}.safetensors", held_out)
    whole = fit_calibration(examples)
    whole.save(out / WHOLE, [])
    return whole


def fit_calibration(examples: list[Labelled]) -> Calibration:
    # Without labels: the axes that features are matched along.
    spread = list({example.place: example for example in examples}.values())
    tokens = torch.cat([example.photo.band.values.flatten(1) for example in spread], 1)
    band_basis = _principal_axes(tokens.cov())[1][:BAND_CHANNELS]
    unset = torch.zeros(())
    draft = Calibration(*_aerial_axes(spread), band_basis, unset, torch.ones(len(KINDS)), unset)
    region_of = lru_cache(maxsize=None)(AerialRegion)
    regions = [region_of(each.scene.aerial, _searched(each), draft) for each in examples]
    # With them: the translation, and then the weights, for which each place's own is left out.
    photos = Counter(example.place for example in examples)
    moments: dict[str, Tensor] = {}
    for example, region in zip(examples, regions, strict=True):
        share = _moments(example, region) / photos[example.place]
        moments[example.place] = moments.get(example.place, 0) + share
    total = torch.stack(list(moments.values())).sum(0)
    right, wrong = [], []
    for index, example in enumerate(track(examples, "Scoring regions")):
        blind = replace(draft, translation=_translation(total - moments[example.place]))
        matcher = AerialMatcher(example.photo, regions[index], blind)
        right.append(_evidence(matcher, example))
        later = [*range(index, len(examples)), *range(index)]
        matcher.region = next(
            regions[i]
            for i in later
            if regions[i] is not regions[index] and examples[i].place != example.place
        )
        wrong.append(_evidence(matcher, example)[0])
    weights, null_score = _weights(right, wrong)
    return replace(draft, translation=_translation(total), weights=weights, null_score=null_score)


def _searched(example: Labelled, side_m: float = MAX_REGION_M) -> Box:
    return example.scene.box.crop(example.truth.east_m, example.truth.north_m, side_m)


def _principal_axes(covariance: Tensor) -> tuple[Tensor, Tensor]:
    variances, axes = torch.linalg.eigh(covariance.cpu())
    return variances.flip(0).to(covariance), axes.T.flip(0).to(covariance)


def _aerial_axes(examples: list[Labelled]) -> tuple[Tensor, Tensor, Tensor]:
    """The basis, gains and position bias."""

    def sample(example: Labelled) -> tuple[Grid, list[Window]]:
        assert example.scene.aerial
        grid = Grid.covering(_searched(example, SAMPLE_SIDE_M), TOKEN_M)
        return grid, list(windows(example.scene.aerial, grid))

    channels, count = len(examples[0].photo.band.values), 0
    bias = examples[0].photo.band.values.new_zeros(channels, WINDOW_TOKENS, WINDOW_TOKENS)
    for example in examples:
        for window in sample(example)[1]:
            if window.valid.sum() == WINDOW_TOKENS**2:
                bias, count = bias + window.tokens, count + 1
    bias = (bias - bias.mean((1, 2), keepdim=True)) / max(count, 1)
    identity = torch.eye(channels).to(bias)
    covariance = torch.zeros_like(identity)
    for grid, parts in map(sample, examples):
        field = contrasted(
            blend([unbiased(part, identity, bias) for part in parts], grid, channels)
        )
        covariance += field.features[:, field.valid].cov()
    variances, axes = _principal_axes(covariance)
    gains = (variances[:CHANNELS] / variances[:CHANNELS].mean()) ** -WHITENING
    return axes[:AXES], gains, torch.einsum("kc,crw->krw", axes[:AXES], bias)


def _moments(example: Labelled, region: AerialRegion) -> Tensor:
    """The lifted photo's weighted products with itself and with the aerial features under it."""
    lifted, weights = templates.lifted_band(example.photo.band, region.calibration.band_basis)
    scale = example.scene.camera_height_m / NOMINAL_HEIGHT_M
    turned = turning(torch.cat([lifted, weights[None]]), scale)
    north_up = turned(torch.tensor([example.truth.heading_deg]))[0].flatten(1)
    reach = (templates.REACH_CELLS - lifted.shape[-1] // 2,) * 4
    aerial = F.pad(region.features_about(example.truth), [-cells for cells in reach]).flatten(1)
    inputs, weights = north_up[:-1] * scale**2, north_up[-1] * (aerial.norm(dim=0) > 0.1)
    return (inputs * weights / weights.sum().clamp(min=1e-9)) @ torch.cat([inputs, aerial]).T


def _translation(moments: Tensor) -> Tensor:
    """Ridge regression."""
    inputs = len(moments)
    gram = moments[:, :inputs].cpu() + RIDGE * torch.eye(inputs)
    return torch.linalg.solve(gram, moments[:, inputs:].cpu()).T.to(moments)


def _evidence(matcher: AerialMatcher, example: Labelled) -> tuple[Tensor, Tensor]:
    """Cells x kinds of unweighted score, and each cell's log-likelihood of giving the label."""
    grid, truth = Grid.covering(matcher.region.box, templates.CELL_M), example.truth
    heading, heights_m = torch.tensor([truth.heading_deg]), [example.scene.camera_height_m]
    scores = torch.stack(
        [matcher.scores((kind,), grid, heading, heights_m)[0, 0] for kind in KINDS]
    )
    east_m, north_m = grid.centres_m()
    off = torch.tensor(np.hypot(east_m - truth.east_m, north_m - truth.north_m) / LABEL_ERROR_M)
    possible = matcher.region.has_imagery(grid).cpu()
    return scores[:, possible].T, -0.5 * off[possible].float() ** 2


def _weights(right: list[tuple[Tensor, Tensor]], wrong: list[Tensor]) -> tuple[Tensor, Tensor]:
    """The weights and null score that make the labels, and the wrong regions, most likely."""
    spread = torch.stack([scores.std(0) for scores, _ in right]).mean(0)
    scaled = torch.full((len(KINDS),), 0.5, requires_grad=True)
    null = torch.tensor(3.0, requires_grad=True)
    optimizer = torch.optim.LBFGS([scaled, null], max_iter=25, line_search_fn="strong_wolfe")

    def posterior(scores: Tensor) -> tuple[Tensor, Tensor]:
        nats = scores @ (scaled / spread) - math.log(len(scores))
        total = nats.logsumexp(0).logaddexp(null)
        return nats - total, null - total

    def loss() -> Tensor:
        optimizer.zero_grad()
        # The kinds overlap, so few photos cannot tell them apart: keep their weights alike.
        total = WEIGHT_PENALTY * (scaled - scaled.mean()).square().sum()
        for scores, label in right:
            cells, nowhere = posterior(scores)
            total = total - (cells.logaddexp(nowhere - math.log(len(cells))) + label).logsumexp(0)
        total = total - WRONG_REGION_ODDS * sum(posterior(scores)[1] for scores in wrong)
        total.backward()
        return total

    optimizer.step(loss)
    return (scaled / spread).detach().clamp(min=0), null.detach()
