"""Evidence with its meaning taken out, on which a verifier that really looks must fail."""

from dataclasses import replace

import numpy as np
from PIL import Image

from ringmatch.data.evidence import Evidence
from ringmatch.data.pairs import Pair
from ringmatch.errors import InputError
from ringmatch.geo.ring import BEARINGS, Ring

BLANK, OTHER_PHOTO = "pictures blanked", "another place's photo"
UNSEEN = Ring(np.full(BEARINGS, np.nan))


def blanked(evidence: Evidence) -> Evidence:
    def grey(image: Image.Image) -> Image.Image:
        return Image.new("RGB", image.size, "grey")

    candidates = (
        replace(each, patch=grey(each.patch), ring=UNSEEN) for each in evidence.candidates
    )
    return Evidence(grey(evidence.photo), UNSEEN, lambda: grey(evidence.region), (*candidates,))


def with_other_photos(pairs: list[Pair]) -> dict[str, Pair]:
    """By fingerprint: each pair with the photo and ground ring of the next from another place."""
    if len({pair.place for pair in pairs}) < 2:
        raise InputError("--control needs pairs from two places or more")
    donor = next(pair for pair in pairs if pair.place != pairs[-1].place)
    swapped, after = {}, pairs[-1]
    for pair in reversed(pairs):
        donor = after if after.place != pair.place else donor
        photo = donor.model_dump(include={"photo", "ground_ring"})
        swapped[pair.fingerprint], after = pair.model_copy(update=photo), pair
    return swapped
