"""The weights that make the labels, and the wrong regions, most likely."""

from dataclasses import dataclass

import torch
from torch import Tensor

from ringmatch.errors import InputError
from ringmatch.finetune.calibration.trials import Evidence, Trial
from ringmatch.finetune.labelled import Labelled
from ringmatch.models.trust import Trust
from ringmatch.scoring.appearance.matcher import KINDS, kinds_at

WRONG_REGION_ODDS = 0.25  # how often, against the right region, a photo is sought in a wrong one
WEIGHT_PENALTY = 10.0
BAND_KINDS = len(kinds_at(0))
# Where the rings' weight, slope and offset start, and how far a few photos may pull them.
USUAL_TRUST, TRUST_SIGMAS = (0.8, 0.7, 0.0), (0.3, 0.3, 4.0)
# Wrong regions in other towns flatter the slope: a neighbouring region needs about this much.
LEAST_SLOPE = 0.6


@dataclass(frozen=True)
class Fitted:
    trust: Trust
    weights: Tensor  # of the kinds of appearance
    null_slope: Tensor


def fit_weights(trials: list[Trial], first: Labelled) -> Fitted:
    if all(trial.wrong is None for trial in trials):
        raise InputError(
            f"{first.scene.photo.path.parent}: every photo is sought in the same region, so "
            "no wrong region can be tried; give near_lat, near_lon and search_radius_m"
        )
    spread = torch.stack([trial.right.spread for trial in trials]).mean(0)[:-1]
    # The kinds that look at the flattened ground see the same things, so they share one weight.
    flat = len(KINDS) - BAND_KINDS
    sharing = torch.block_diag(torch.eye(BAND_KINDS), torch.full((flat, 1), 1 / flat))
    scaled = torch.ones(BAND_KINDS + 1, requires_grad=True)
    log_slope = torch.tensor(-2.0, requires_grad=True)
    trust = torch.tensor(USUAL_TRUST, requires_grad=True)
    optimizer = torch.optim.LBFGS(
        [scaled, log_slope, trust], line_search_fn="strong_wolfe", max_iter=40
    )

    def weights() -> Tensor:
        return sharing[: len(spread)] @ scaled / spread

    def posterior(seen: Evidence, products: Tensor | None) -> tuple[Tensor, Tensor]:
        nats = seen.scores @ torch.cat([weights(), trust[:1]]) + seen.log_prior
        nowhere = trust[0] * trust[1].clamp(min=LEAST_SLOPE) * seen.boldness + trust[2]
        if products is not None:
            band = weights()[:BAND_KINDS]
            nowhere = nowhere + log_slope.exp() * (band @ products @ band)
        total = nats.logsumexp(0).logaddexp(nowhere)
        return nats - total, nowhere - total

    def loss() -> Tensor:
        optimizer.zero_grad()
        # A few photos cannot tell overlapping kinds apart, so their weights are kept alike.
        total = WEIGHT_PENALTY * (scaled - scaled.mean()).square().sum()
        pulls = (trust - torch.tensor(USUAL_TRUST)) / torch.tensor(TRUST_SIGMAS)
        total += pulls.square().sum() / 2
        for trial in trials:
            poses, nowhere = posterior(trial.right, trial.band_products)
            anywhere = poses.logaddexp(nowhere + trial.right.log_prior)
            total = total - (anywhere + trial.right.label).logsumexp(0)
            if trial.wrong is not None:
                total = total - WRONG_REGION_ODDS * posterior(trial.wrong, trial.band_products)[1]
        total.backward()
        return total

    optimizer.step(loss)
    weight, slope, offset = trust.tolist()
    fitted = Trust(weight=max(weight, 0), slope=max(slope, LEAST_SLOPE), offset=offset)
    return Fitted(fitted, weights().detach().clamp(min=0), log_slope.detach().exp())
