"""A photo's ground laid flat, and how well it lies on a picture from above."""

import numpy as np
import torch
from PIL import Image
from torch import Tensor

from ringmatch.scoring.appearance.markings import CELL_M, REACH_CELLS, marking_details
from ringmatch.scoring.correlator import Correlator, turning
from ringmatch.scoring.images import as_tensor
from ringmatch.scoring.photo_features import NOMINAL_HEIGHT_M, ground_directions, polar
from ringmatch.scoring.strip import Strip


def laid_flat(
    band: Image.Image,
    heading_deg: float,
    side_m: float,
    side_px: int,
    camera_height_m: float = NOMINAL_HEIGHT_M,
) -> Image.Image:
    """North up about the camera, from a 360° band centred on the horizon; black is unseen."""
    rgb, half_deg = as_tensor(np.asarray(band)), 180 * band.height / band.width
    strip = Strip(rgb, rgb.any(0), -180, 180, half_deg, -half_deg)
    bearing_deg, down_deg = ground_directions(side_m / 2, side_px, camera_height_m)
    directions = bearing_deg - heading_deg, down_deg
    flat = (255 * strip.at(*directions) * strip.sees(*directions)).round().byte().permute(1, 2, 0)
    return Image.fromarray(flat.numpy()).reduce(2)


def ground_match(
    band: Image.Image, headings_deg: Tensor, above: np.ndarray, camera_height_m: float
) -> Tensor:
    """Rows x columns: how the photo's road paint, kerbs and colours correlate with those about
    each cell of `above`, at the best of the headings. Cells are CELL_M wide.
    """
    side = 2 * REACH_CELLS + 1
    flat = np.asarray(laid_flat(band, 0, side * CELL_M, side, camera_height_m))
    range_cells, _ = polar(torch.arange(side) - float(REACH_CELLS))
    weights = (range_cells < REACH_CELLS) / (range_cells + REACH_CELLS / 2)
    template = _markings(flat) * weights / weights.sum()
    scores = Correlator(_markings(above), REACH_CELLS).scores(turning(template), headings_deg)
    return scores.amax(0)


def _markings(rgb: np.ndarray) -> Tensor:
    return marking_details(as_tensor(rgb), torch.tensor(rgb.any(2)))
