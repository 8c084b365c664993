"""One self-contained page on a search: what was found, how, and what the verifier made of it."""

import math
from itertools import groupby
from pathlib import Path
from typing import Any

from ringmatch.data.describe import meaning, position_text, radius_promise, verdict_text
from ringmatch.data.evidence import PATCH_SIDE_M
from ringmatch.errors import InputError
from ringmatch.geo.frames import Box
from ringmatch.prompts.render import Template
from ringmatch.report.pages import check_page_path, render_page, write_page
from ringmatch.report.plots import crop_picture, heat_map
from ringmatch.search.dense import EMPTY_SCORE
from ringmatch.search.state import Search
from ringmatch.search.tree import crop_of
from ringmatch.verify.evidence import evidence_of
from ringmatch.verify.ring_plot import radial_scale_m, ring_plot
from ringmatch.verify.sheets import rotations, verifier_prompts

BRANCHES_SHOWN = 6
RINGS_SHOWN = 4


def check_report_path(path: Path) -> None:
    """Before the search, so that a slip cannot overwrite somebody's file or waste the wait."""
    if path.suffix.lower() not in (".html", ".htm"):
        raise InputError(f"{path}: a report is a web page; end its name in .html")
    check_page_path(path)


def write_report(search: Search, path: Path, truth_m: tuple[float, float] | None = None) -> None:
    check_report_path(path)
    fix, scene = search.fix, search.scene
    judged = fix.verdict.candidates if fix.verdict else []
    ranks = sorted({0, *(judged or range(len(fix.candidates))[:2])})[:RINGS_SHOWN]
    shown = [fix.candidates[rank] for rank in ranks]
    evidence = evidence_of(search, shown)
    scale_m = radial_scale_m([evidence.ground_ring, *(each.ring for each in evidence.candidates)])
    compared = []
    for rank, candidate, seen in zip(ranks, shown, evidence.candidates, strict=True):
        ground = evidence.ground_ring.turned(candidate.heading_deg)
        patch = Box.about(candidate.east_m, candidate.north_m, PATCH_SIDE_M / 2)
        compared.append(
            {
                "number": rank + 1,
                "patch": crop_picture(scene, patch, candidate, 400),
                "plot": ring_plot(ground, seen.ring, scale_m),
                "correlation": ground.correlation(seen.ring),
            }
        )
    levels = [
        [
            (branch, crop_picture(scene, crop_of(branch, scene.box), branch, 200))
            for branch in list(branches)[:BRANCHES_SHOWN]
        ]
        for _, branches in groupby(fix.trace, lambda branch: branch.level)
    ]
    best = fix.candidates[0]
    page = render_page(
        "ringmatch.report",
        "search_page.html",
        name=scene.photo.path.name,
        fix=fix,
        position_text=position_text,
        meaning=meaning(fix),
        radius_promise=radius_promise(fix),
        error_m=truth_m and math.dist(truth_m, (best.east_m, best.north_m)),
        photo=evidence.photo,
        region=heat_map(scene, search.belief, fix.candidates, truth_m=truth_m),
        compared=compared,
        levels=levels,
        empty_score=EMPTY_SCORE,
        verdict=verdict_text(fix),
        orders=_orders(search),
    )
    write_page(path, page)


def _orders(search: Search) -> list[dict[str, Any]]:
    """For each order in which a model met the candidates: its prompt, and what it answered."""
    judged, verdict = search.judged, search.fix.verdict
    if not (judged and judged.template and verdict and verdict.probabilities):
        return []
    if not Path(judged.template).is_file():  # a chat may outlive it
        return []
    count = len(verdict.probabilities)
    evidence, template = (
        evidence_of(search, judged.places[:count]),
        Template.load("verifier", judged.template),
    )
    prompts = verifier_prompts(template, evidence, judged.evidence)
    return [
        {
            "parts": prompt.parts,
            "numbers": [verdict.candidates[index] + 1 for index in order],
            "choice": verdict.choices[turn],
            "probabilities": verdict.orders[turn] if verdict.orders else None,
        }
        for turn, (order, prompt) in enumerate(zip(rotations(count), prompts, strict=True))
    ]
