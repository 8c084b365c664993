"""What the aerial features should look like about the camera, as each view of the photo has it.

Templates face up and are centred on the camera. Their weights sum to 1 over the full circle, so a
score is a mean similarity, and a narrow photo gives less evidence than a panorama.
"""

from dataclasses import replace

import torch
import torch.nn.functional as F
from torch import Tensor

from ringmatch.models.calibration import Calibration
from ringmatch.models.device import best_device
from ringmatch.scoring.aerial_features import TOKEN_M
from ringmatch.scoring.images import sampled, unit_length
from ringmatch.scoring.photo_features import PhotoFeatures, elevation_deg, polar
from ringmatch.scoring.strip import Strip

CELL_M = TOKEN_M / 2
REACH_CELLS = 24
GROUND_REACH_M = 24.0
SURROUNDINGS_REACH_M = 40.0
BLIND_M = 2.0
LIFT_HEIGHTS_M = (0.0, 2.5, 6.0)  # the ground, walls and trunks, upper floors and crowns or sky
# Reach in metres, tokens across, and the view's turn from north: two looks at the same ground.
OVERHEAD_VIEWS = {"overhead": (20.0, 18, 0.0), "close_up": (13.0, 14, 45.0)}
RADIAL_SHARE = 0.5


def template(
    kind: str, photo: PhotoFeatures, calibration: Calibration, heading_deg: float
) -> Tensor:
    """Only the overhead views depend on the heading: they are encoded facing as the image does."""
    if kind == "surroundings":
        lifted, weights = lifted_band(photo.band, calibration.band_basis)
        return _fitted(torch.einsum("kc,crw->krw", calibration.translation, lifted) * weights)
    if kind == "ground":
        range_m, azimuth_deg = _cells(GROUND_REACH_M, CELL_M / 2)
        directions = azimuth_deg, elevation_deg(range_m)
        tokens, seen = photo.band.at(*directions), photo.band.sees(*directions)
        weights = _weights(range_m, GROUND_REACH_M, soft_m=3.0) * seen
    else:
        reach_m, side_tokens, turn_deg = OVERHEAD_VIEWS[kind]
        range_m, azimuth_deg = _cells(reach_m, CELL_M / 2)
        bearing = (azimuth_deg + heading_deg + turn_deg).deg2rad()
        lookup = torch.stack([bearing.sin(), -bearing.cos()], -1) * (range_m / reach_m)[..., None]
        view = photo.overhead(reach_m, side_tokens, heading_deg + turn_deg)
        tokens = sampled(view, lookup, "bilinear", "border")
        seen = photo.sees_ground(range_m, azimuth_deg)
        weights = _weights(range_m, reach_m, soft_m=6.0) * seen.to(range_m)
    axes = calibration.basis[: len(calibration.gains)] * calibration.gains[:, None]
    matched = torch.einsum("kc,crw->krw", axes, _standing_out(tokens, weights, range_m))
    return _fitted(halved(matched * weights))


def lifted_band(band: Strip, band_basis: Tensor) -> tuple[Tensor, Tensor]:
    """For each cell, what the photo shows at several heights over it; and the cells' weights."""
    reduced = replace(band, values=torch.einsum("kc,crw->krw", band_basis, band.values))
    range_m, azimuth_deg = _cells(SURROUNDINGS_REACH_M, CELL_M)
    disc = _weights(range_m, SURROUNDINGS_REACH_M, soft_m=10.0)
    in_view = band.sees(azimuth_deg, torch.full_like(range_m, -3.0))
    layers = [
        _standing_out(
            reduced.at(azimuth_deg, elevation_deg(range_m, height_m)), disc * in_view, range_m
        )
        for height_m in LIFT_HEIGHTS_M
    ]
    return torch.cat(layers), disc * in_view


def halved(templates: Tensor) -> Tensor:
    """Templates on cells twice as wide, with the same centre and the same sum."""
    side = templates.shape[-1]
    fine = torch.arange(side).to(templates) - side // 2
    coarse = torch.arange(-((side + 1) // 4), (side + 1) // 4 + 1).to(templates)
    shares = (1 - (fine / 2 - coarse[:, None]).abs()).clamp(min=0)
    return shares @ templates @ shares.T


def _cells(reach_m: float, cell_m: float) -> tuple[Tensor, Tensor]:
    cells = round(reach_m / cell_m)
    range_m, azimuth_deg = polar(torch.arange(-cells, cells + 1) * cell_m)
    return range_m.to(best_device()), azimuth_deg.to(best_device())


def _weights(range_m: Tensor, reach_m: float, soft_m: float) -> Tensor:
    """Near cells count most: far ones are seen small, and often hidden."""
    weights = ((range_m > BLIND_M) & (range_m < reach_m)) / (range_m + soft_m)
    return weights / weights.sum()


def _standing_out(tokens: Tensor, weights: Tensor, range_m: Tensor) -> Tensor:
    """Unit features less the view's mean, and less part of the mean at their own range.

    Every street has road near the camera and something else further off, which places nothing.
    """
    rings = range_m.div(CELL_M).round().long().flatten()
    in_ring = F.one_hot(rings).to(tokens)
    members, cells = in_ring * weights.flatten()[:, None], tokens.flatten(1)
    sums, counts = cells @ members, members.sum(0)
    mean = sums.sum(1, keepdim=True) / counts.sum().clamp(min=1e-9)
    usual = torch.lerp(mean, sums / counts.clamp(min=1e-9), RADIAL_SHARE)
    return unit_length(cells.addmm(usual, in_ring.T, alpha=-1)).view(tokens.shape)


def _fitted(cells: Tensor) -> Tensor:
    return F.pad(cells, [REACH_CELLS - cells.shape[-1] // 2] * 4)
