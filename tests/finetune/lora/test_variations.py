import numpy as np
import pytest

from ringmatch.finetune.lora.variations import mirrored, panned
from ringmatch.verify.sheets import Sheet
from tests.models.lvlm.fakes import town_evidence

SIDE_PX = 360


def picture(evidence):
    return np.asarray(Sheet(evidence, visual=True, rings=True).comparison(1, SIDE_PX), float)


def test_a_mirrored_world_gives_the_mirrored_picture():
    evidence = town_evidence()
    expected = picture(evidence)[:, ::-1]
    assert abs(picture(mirrored(evidence)) - expected).mean() < 2
    assert abs(picture(evidence) - expected).mean() > 10


@pytest.mark.parametrize("turn_deg", [45, 200])
def test_a_panned_camera_gives_the_shifted_picture(turn_deg):
    evidence = town_evidence()
    expected = np.roll(picture(evidence), -turn_deg, 1)
    assert abs(picture(panned(evidence, turn_deg)) - expected).mean() < 2
