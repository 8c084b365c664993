"""Each training photo encoded several ways, so that a head cannot learn few places by heart.

A view is turned or tilted, mirrored and recoloured. Half of a panorama's views are cut down to an
ordinary photo, and half of an ordinary photo's are encoded as coarsely as a panorama, so that each
kind teaches the other. A search reads a panorama more finely than this; a head that is also trained
on those finer tokens does worse in other streets.
"""

import math
from collections.abc import Callable
from dataclasses import replace
from functools import cache, partial
from pathlib import Path

import numpy as np

from ringmatch.data.cache import content_key
from ringmatch.data.records import Query
from ringmatch.finetune.colours import recoloured
from ringmatch.finetune.store import Stored, Tensors
from ringmatch.geo.photo import Photo
from ringmatch.models.backbone import Backbone
from ringmatch.scoring.bands import BAND_BLOCKS, BAND_DEG, band_width_px, encoded_band
from ringmatch.scoring.scene import query_photo
from ringmatch.scoring.strip import Strip, photo_strip

TILT_SIGMA_DEG = 0.8
GREY_SHARE = 0.15
CUT_FOV_DEG = (55.0, 110.0)
CUT_HEIGHT_DEG = (26.0, 60.0)  # from a dashcam's strip to a phone's photo
CROPPED_SHARE = 0.35  # of the views of ordinary photos
CAMERA_FIELDS = {"fov_deg", "pitch_deg", "roll_deg"}


def stored_views(query: Query, count: int, backbone: Backbone, folder: Path) -> list[Stored]:
    """Each has the tokens, where they are seen, and their directions in the photo as it was."""
    photo = cache(partial(query_photo, query))
    name = content_key(query.photo.read_bytes(), query.model_dump_json(include=CAMERA_FIELDS))
    return [
        Stored.of(
            folder,
            content_key(name, str(number), backbone.fingerprint, repr(BAND_BLOCKS)),
            partial(_view, photo, number, int(content_key(name, str(number)), 16), backbone),
        )
        for number in range(count)
    ]


def _view(opened: Callable[[], Photo], number: int, seed: int, backbone: Backbone) -> Tensors:
    photo, rng = opened(), np.random.default_rng(seed)
    whole, other_kind = photo.fov_deg == 360, number % 2 == 1
    pitch_deg, roll_deg = rng.normal((photo.pitch_deg, photo.roll_deg), TILT_SIGMA_DEG)
    if not whole:  # a level panorama is cut several times as fast
        photo = replace(photo, pitch_deg=pitch_deg, roll_deg=roll_deg)
    own_fov_deg = photo.picture.width_px / photo.px_per_deg
    fov_deg = rng.uniform(*CUT_FOV_DEG) if whole and other_kind else own_fov_deg
    width_px = band_width_px(360 if other_kind and not whole else fov_deg)
    strip, turn_deg = photo_strip(photo, width_px, BAND_DEG, -BAND_DEG), 0.0
    if whole:
        turn_px = int(rng.integers(width_px))
        values, seen = (each.roll(-turn_px, -1) for each in (strip.values, strip.seen))
        strip, turn_deg = replace(strip, values=values, seen=seen), turn_px * 360 / width_px
    if other_kind if whole else rng.random() < CROPPED_SHARE:
        strip = _cut(strip, fov_deg, rng.uniform(*CUT_HEIGHT_DEG))
    strip = replace(strip, values=recoloured(strip.values, rng, GREY_SHARE))
    mirrored = rng.random() < 0.5
    band = encoded_band(strip.flipped() if mirrored else strip, backbone)
    azimuths_deg, elevations_deg = band.centres_deg()
    return {
        "tokens": band.values,
        "seen": band.seen,
        "azimuths_deg": (azimuths_deg.flip(0) if mirrored else azimuths_deg) + turn_deg,
        "elevations_deg": elevations_deg,
    }


def _cut(strip: Strip, fov_deg: float, height_deg: float) -> Strip:
    """What a level camera with these fields of view would have seen of it."""
    azimuths, elevations = (each.deg2rad() for each in strip.centres_deg())
    ahead = azimuths.cos() * math.tan(math.radians(height_deg / 2))
    seen = strip.seen & (elevations.tan().abs()[:, None] < ahead)
    seen &= azimuths.abs() < math.radians(fov_deg / 2)
    return replace(strip, seen=seen).trimmed() if seen.any() else strip
