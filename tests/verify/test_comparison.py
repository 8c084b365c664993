from dataclasses import replace

import numpy as np
import pytest
from PIL import Image

from ringmatch.data.evidence import CandidateEvidence
from ringmatch.geo.ring import Ring
from ringmatch.verify.comparison import Comparison
from tests.models.lvlm.fakes import town_evidence

SIDE_PX = 128
PHOTO, ABOVE, RINGS = slice(0, 40), slice(40, 80), slice(80, 128)


def drawn(photo, ground_ring, candidate):
    return np.asarray(Comparison(photo, ground_ring, candidate).drawn(SIDE_PX, True, True), int)


def redness(picture):
    return (picture[RINGS, :, 0] - picture[RINGS, :, 1]).clip(min=0).sum()


@pytest.mark.parametrize("heading_deg", [0, 50, 200])
@pytest.mark.parametrize("fov_deg", [90, 360])
def test_what_lies_along_one_bearing_is_in_one_column(heading_deg, fov_deg):
    azimuth_deg, photo = 30, np.zeros((90, 360, 3), np.uint8)
    photo[:, 180 - fov_deg // 2 : 180 + fov_deg // 2] = 60
    photo[:, 180 + azimuth_deg - 2 : 180 + azimuth_deg + 2] = 255
    north, east = np.mgrid[128:-128:-1, -128:128] + [[[-0.5]], [[0.5]]]
    off_deg = (np.degrees(np.arctan2(east, north)) - heading_deg - azimuth_deg + 180) % 360 - 180
    patch = Image.fromarray(255 * (abs(off_deg) < 2).astype(np.uint8)).convert("RGB")
    ranges_m = np.full(360, 10.0)
    ranges_m[heading_deg + azimuth_deg - 1 : heading_deg + azimuth_deg + 2] = 60
    candidate = CandidateEvidence(patch, Ring(ranges_m), heading_deg, (0, 0))
    picture = drawn(Image.fromarray(photo), Ring(np.full(360, 10.0)), candidate)
    gap = (picture[RINGS, :, 0] - picture[RINGS, :, 1]).clip(min=0)
    for part in picture[PHOTO, :, 0], picture[ABOVE, :, 0], gap:
        strongest = np.flatnonzero(part.sum(0) > 0.8 * part.sum(0).max()).mean()
        assert strongest == pytest.approx(SIDE_PX * (0.5 + azimuth_deg / fov_deg), abs=2)


@pytest.mark.parametrize("true", [0, 1, 2])
def test_the_true_place_has_the_least_gap(true):
    evidence = town_evidence(3, true)
    pictures = [drawn(evidence.photo, evidence.ground_ring, each) for each in evidence.candidates]
    assert np.argmin([*map(redness, pictures)]) == true


def test_the_gap_fades_as_a_ring_grows_unsure():
    evidence = town_evidence()
    rings = [replace(evidence.ground_ring, doubts=np.full(360, each)) for each in (0, 0.3, 1)]
    sure, unsure, lost = (redness(drawn(evidence.photo, r, evidence.candidates[1])) for r in rings)
    assert sure > 1.2 * unsure > 2 * lost
