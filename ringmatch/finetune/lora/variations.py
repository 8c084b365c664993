"""Other evidence that is just as true of a pair, so that a model cannot learn photos by heart."""

from dataclasses import replace

import numpy as np
from PIL import ImageChops, ImageEnhance, ImageOps

from ringmatch.data.evidence import Evidence

TONE_SIGMA = 0.15


def varied(evidence: Evidence, rng: np.random.Generator) -> Evidence:
    if rng.random() < 0.5:
        evidence = mirrored(evidence)
    if np.isfinite(evidence.ground_ring.ranges_m).all():
        evidence = panned(evidence, int(rng.integers(360)))
    photo = evidence.photo
    for enhancer in ImageEnhance.Brightness, ImageEnhance.Color:
        photo = enhancer(photo).enhance(float(np.exp(rng.normal(0, TONE_SIGMA))))
    return replace(evidence, photo=photo)


def mirrored(evidence: Evidence) -> Evidence:
    """The same scene in a world with east and west exchanged."""
    candidates = tuple(
        replace(
            each,
            patch=ImageOps.mirror(each.patch),
            ring=each.ring.mirrored(),
            heading_deg=-each.heading_deg % 360,
            mark_px=(evidence.region.width - each.mark_px[0], each.mark_px[1]),
        )
        for each in evidence.candidates
    )
    photo, ring = ImageOps.mirror(evidence.photo), evidence.ground_ring.mirrored()
    return Evidence(photo, ring, lambda: ImageOps.mirror(evidence.region), candidates)


def panned(evidence: Evidence, turn_deg: int) -> Evidence:
    """A panorama whose camera was turned clockwise."""
    photo = ImageChops.offset(evidence.photo, -round(turn_deg * evidence.photo.width / 360), 0)
    candidates = tuple(
        replace(each, heading_deg=(each.heading_deg + turn_deg) % 360)
        for each in evidence.candidates
    )
    return Evidence(photo, evidence.ground_ring.turned(-turn_deg), evidence.draw_region, candidates)
