"""The page of a verification run, with the pairs that each verifier got most wrong."""

from collections.abc import Sequence
from contextlib import suppress
from itertools import zip_longest
from pathlib import Path

from ringmatch.data.pairs import Pair, PairFolder
from ringmatch.errors import InputError
from ringmatch.evals import page
from ringmatch.evals.page import Card, Mark, Picture
from ringmatch.evals.runs import Run, Summary
from ringmatch.evals.stats import grouped
from ringmatch.evals.verify.run import PairScore
from ringmatch.evals.verify.summary import RING_ROW, by_row
from ringmatch.verify.ring_plot import radial_scale_m, ring_plot

PLOT_PX = 256


def render(run: Run, scores: Sequence[PairScore], summary: Summary) -> str:
    shown = [s for s in scores if s.row.revision and not s.row.control] or [
        s for s in scores if s.row == RING_ROW
    ]
    misses = [
        sorted((score for score in own if score.credit < 1), key=_belief_in_truth)
        for own in by_row(shown).values()
    ]
    by_turns = [score for turn in zip_longest(*misses) for score in turn if score]
    pairs = {
        pair.fingerprint: pair
        for folder in {score.folder for score in by_turns}
        for pair in PairFolder(Path(folder)).pairs()
    }
    by_photo = grouped(by_turns, lambda score: pairs[score.fingerprint].photo)
    worst = [own[0] for own in by_photo.values()][: page.GALLERY_SIZE]
    cards = [_card(score, pairs[score.fingerprint]) for score in worst]
    return page.render(run, summary, cards, {})


def _belief_in_truth(score: PairScore) -> float:
    return score.verdict.probabilities[score.answer] if score.verdict.probabilities else 0.5


def _card(score: PairScore, pair: Pair) -> Card:
    verdict = score.verdict
    said = (
        f"{_belief_in_truth(score):.0%} for the truth" if verdict.probabilities else verdict.outcome
    )
    title, text = f"{pair.id} · {score.group}", f"{score.row.label}: {said}. {verdict.reason or ''}"
    with suppress(InputError):  # the verdict says what is unreadable
        evidence = PairFolder(Path(score.folder)).evidence(pair)
        ground = evidence.ground_ring
        scale_m = radial_scale_m([ground, *(each.ring for each in evidence.candidates)])
        pictures = []
        for index, kind in ((pair.answer, "truth"), (1 - pair.answer, "answer")):
            own, error_m = evidence.candidates[index], pair.candidates[index].error_m
            plot = ring_plot(ground.turned(own.heading_deg), own.ring, scale_m, PLOT_PX, bare=True)
            caption = "True place" if kind == "truth" else f"{error_m:.0f} m away"
            pictures += [
                Picture(own.patch, caption, [Mark(kind, 0.5, 0.5)]),
                Picture(plot, "Rings"),
            ]
        return Card(title, text, Picture(evidence.photo, "Photo"), pictures)
    return Card(title, text)
