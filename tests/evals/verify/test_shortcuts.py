from dataclasses import replace

import numpy as np
import pytest
from PIL import Image

from ringmatch.data.evidence import CandidateEvidence, Evidence
from ringmatch.evals.verify.shortcuts import SHORTCUTS, Balance
from ringmatch.geo.ring import Ring

PICTURE = Image.new("RGB", (100, 100), "grey")


def ring_with_streets(*bearings_deg, width_deg=20):
    streets = np.zeros(360)
    for bearing_deg in bearings_deg:
        streets[np.arange(bearing_deg - width_deg // 2, bearing_deg + width_deg // 2) % 360] = 1
    return Ring(np.full(360, 10.0), np.zeros(360), streets)


@pytest.mark.parametrize("bearings_deg", [(), (0,), (0, 180), (0, 90, 180), (10, 100, 190, 280)])
def test_streets_are_counted_across_north_and_without_specks(bearings_deg):
    ring = ring_with_streets(*bearings_deg)
    ring.streets[45:47] = 1
    assert ring.street_arms == ring.turned(77).street_arms == len(bearings_deg)


def test_admitted_pairs_defeat_the_shortcuts_that_solved_the_offered_ones():
    rng, balance, offered, admitted = np.random.default_rng(0), Balance(), [], []
    street = CandidateEvidence(PICTURE, ring_with_streets(0, 180), 0, (0, 0))
    junction = replace(street, ring=ring_with_streets(0, 90, 180))
    for _ in range(1500):
        candidates = tuple(
            replace(junction if rng.random() < share else street, mark_px=rng.normal(50, sigma, 2))
            for share, sigma in [(0.8, 10), (0.4, 20)]
        )
        offered.append(evidence := Evidence(PICTURE, street.ring, PICTURE.copy, candidates))
        if balance.admits(evidence, 0):
            balance.count(evidence, 0)
            admitted.append(evidence)

    def accuracy(name, pairs):
        likings = np.array([*map(SHORTCUTS[name], pairs)], float)
        return (np.sign(likings[:, 0] - likings[:, 1]).mean() + 1) / 2

    assert len(admitted) > 400
    for name in "nearer the centre", "at a junction":
        assert accuracy(name, offered) > 0.65
        assert 0.45 < accuracy(name, admitted) < 0.55
