from dataclasses import replace

import numpy as np
import pytest
from PIL import Image, ImageChops

from ringmatch.errors import InputError
from ringmatch.geo.ring import Ring
from ringmatch.prompts.render import Template
from ringmatch.verify.sheets import Sheet, verifier_prompts
from tests.models.lvlm.fakes import town_evidence

LAYOUTS = ["paper", "pictures", "compact"]


def prompts(layout, evidence, kind="visual+ring"):
    return verifier_prompts(Template.load("verifier", layout), evidence, kind)


@pytest.mark.parametrize(("kind", "count"), [("visual", 4), ("ring", 2), ("visual+ring", 6)])
def test_the_papers_images(kind, count):
    assert len(prompts("paper", town_evidence(), kind)[0].images) == count


@pytest.mark.parametrize("layout", LAYOUTS)
def test_the_second_order_is_the_first_with_the_candidates_swapped(layout):
    evidence = town_evidence()
    first, second = prompts(layout, evidence)
    swapped = prompts(layout, replace(evidence, candidates=evidence.candidates[::-1]))
    assert swapped == [second, first]
    assert first != second


@pytest.mark.parametrize("layout", LAYOUTS)
def test_withheld_evidence_does_not_reach_the_prompt(layout):
    evidence, other = town_evidence(), town_evidence(true=1)
    other_ring = replace(evidence, ground_ring=other.ground_ring)
    other_photo = replace(evidence, photo=other.photo)
    assert prompts(layout, other_ring, "visual") == prompts(layout, evidence, "visual")
    assert prompts(layout, other_photo, "ring") == prompts(layout, evidence, "ring")


def test_the_text_of_the_pictures_prompt_tells_nothing_about_the_pair():
    texts = {
        tuple(part for part in prompt.parts if isinstance(part, str))
        for true in (0, 1)
        for kind in ("visual", "visual+ring")
        for prompt in prompts("pictures", town_evidence(true=true), kind)
    }
    assert len(texts) == 1


def test_a_users_prompt_cannot_show_withheld_rings(tmp_path):
    (tmp_path / "p").write_text("{{ candidates[0].ring_plot(64) }}")
    with pytest.raises(InputError, match="if rings"):
        prompts(tmp_path / "p", town_evidence(), "visual")


@pytest.mark.parametrize("true", [0, 1, 2])
def test_the_true_place_has_the_best_grades_however_the_photo_is_turned(true):
    evidence = town_evidence(3, true)
    turned = replace(
        evidence,
        photo=ImageChops.offset(evidence.photo, -evidence.photo.width // 4, 0),
        ground_ring=evidence.ground_ring.turned(-90),
        candidates=[replace(c, heading_deg=c.heading_deg + 90) for c in evidence.candidates],
    )
    grades = Sheet(evidence, visual=True, rings=True).grades
    assert grades[true] == {"ground": 9, "colour": 9, "ring": 9, "range": 9}
    assert all(sum(each.values()) < 30 for index, each in enumerate(grades) if index != true)
    assert Sheet(turned, visual=True, rings=True).grades[true] == grades[true]


@pytest.mark.filterwarnings("error")
def test_a_photo_that_sees_nothing_favours_nobody():
    blind = replace(
        town_evidence(), photo=Image.new("RGB", (512, 128)), ground_ring=Ring(np.full(360, np.nan))
    )
    first, second = Sheet(blind, visual=True, rings=True).grades
    assert first == second
