"""Fitting what is learned for aerial images: appearance, and its weight beside the rings'."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from functools import lru_cache
from itertools import repeat

import torch
import torch.nn.functional as F
from torch import Tensor

from ringmatch.finetune.calibration.trials import (
    Evidence,
    Trial,
    evidence,
    searched,
    sought_in,
    wrong_region,
)
from ringmatch.finetune.calibration.weights import fit_weights
from ringmatch.finetune.labelled import Labelled
from ringmatch.geo.frames import Grid
from ringmatch.models.calibration import Calibration
from ringmatch.models.trust import Trust
from ringmatch.progress import track
from ringmatch.scoring.aerial_features import (
    TOKEN_M,
    WINDOW_TOKENS,
    Window,
    blend,
    contrasted,
    unbiased,
    windows,
)
from ringmatch.scoring.appearance import templates
from ringmatch.scoring.appearance.matcher import KINDS, AerialMatcher
from ringmatch.scoring.appearance.region import AerialRegion
from ringmatch.scoring.correlator import turning
from ringmatch.scoring.cues import Poses
from ringmatch.scoring.cues.rings import RingsCue
from ringmatch.scoring.photo_features import NOMINAL_HEIGHT_M
from ringmatch.scoring.walls.reader import Reader

AXES, CHANNELS, BAND_CHANNELS = 128, 48, 48
WHITENING = 0.125
RIDGE = 0.2
SAMPLE_SIDE_M = 130.0
# From the labelled heading, which is in the middle, as a branch's is. They stand for all others.
TURNS_DEG, AHEAD = torch.arange(-180.0, 180.0, 22.5), slice(8, 9)


def fit_aerial(examples: list[Labelled], reader: Reader) -> tuple[Calibration, Trust]:
    # Without labels: the axes that features are matched along.
    spread = list({example.place: example for example in examples}.values())
    tokens = torch.cat([example.photo.band.values.flatten(1) for example in spread], 1)
    band_basis = _principal_axes(tokens.cov())[1][:BAND_CHANNELS]
    unset = torch.zeros(())
    draft = Calibration(
        spread[0].photo.backbone,
        dict.fromkeys(KINDS, 1.0),
        *_aerial_axes(spread),
        band_basis,
        unset,
        unset,
    )
    region_of = lru_cache(maxsize=None)(AerialRegion)
    regions = [region_of(each.scene.aerial, searched(each), draft) for each in examples]
    # With them: the translation, and then the weights, for which each place's own is left out.
    photos = Counter(example.place for example in examples)
    moments: dict[str, Tensor] = {}
    for example, region in zip(examples, regions, strict=True):
        share = _moments(example, region) / photos[example.place]
        moments[example.place] = moments.get(example.place, 0) + share
    total = torch.stack(list(moments.values())).sum(0)
    cue, trials = RingsCue("aerial", reader, None), list[Trial]()
    for index, example in enumerate(track(examples, "Scoring images")):
        blind = replace(draft, translation=_translation(total - moments[example.place]))
        matcher = AerialMatcher(example.photo, regions[index], blind)
        right = _both_ways(example, example, matcher, cue)
        wrong: Sequence[Evidence | None] = [None, None]
        if (other := wrong_region(examples, index)) is not None:
            matcher.region = regions[other]
            wrong = _both_ways(example, examples[other], matcher, cue)
        trials += map(Trial, right, wrong, repeat(matcher.band_products()))
    fitted = fit_weights(trials, examples[0])
    weights = dict(zip(KINDS, fitted.weights.tolist(), strict=True))
    whole = replace(
        draft, weights=weights, translation=_translation(total), null_slope=fitted.null_slope
    )
    return whole, fitted.trust


def _principal_axes(covariance: Tensor) -> tuple[Tensor, Tensor]:
    variances, axes = torch.linalg.eigh(covariance.cpu())
    return variances.flip(0).to(covariance), axes.T.flip(0).to(covariance)


def _aerial_axes(examples: list[Labelled]) -> tuple[Tensor, Tensor, Tensor]:
    """The basis, gains and position bias."""

    def sample(example: Labelled) -> tuple[Grid, list[Window]]:
        assert example.scene.aerial
        grid = Grid.covering(searched(example, SAMPLE_SIDE_M), TOKEN_M)
        return grid, list(windows(example.scene.aerial, grid, example.photo.backbone))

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
    shares = variances[:CHANNELS] / variances[:CHANNELS].mean()
    gains = shares.clamp(min=1e-3) ** -WHITENING  # a narrow backbone's last axis has no variance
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


def _both_ways(
    example: Labelled, other: Labelled, matcher: AerialMatcher, cue: RingsCue
) -> list[Evidence]:
    """In the other example's region, with the heading given and with it searched."""
    scene, grid = sought_in(example, other), Grid.covering(matcher.region.box, templates.CELL_M)
    poses = Poses(grid, example.truth.heading_deg + TURNS_DEG)
    given = replace(poses, headings_deg=poses.headings_deg[AHEAD])
    kinds = [matcher.scores([kind], poses, scene.camera_height_m) for kind in KINDS]
    return [
        evidence(example, scene, cue, given, [kind[AHEAD] for kind in kinds]),
        evidence(example, scene, cue, poses, kinds),
    ]
