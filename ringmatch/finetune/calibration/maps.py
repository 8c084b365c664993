"""Fitting how far rings are believed in a map."""

import torch

from ringmatch.finetune.calibration.trials import (
    Evidence,
    Trial,
    evidence,
    sought_in,
    wrong_region,
)
from ringmatch.finetune.calibration.weights import fit_weights
from ringmatch.finetune.labelled import Labelled
from ringmatch.geo.frames import Grid
from ringmatch.geo.layout import CELL_M
from ringmatch.models.trust import Trust
from ringmatch.progress import track
from ringmatch.scoring.cues import Poses
from ringmatch.scoring.cues.rings import RingsCue
from ringmatch.scoring.scorer import STAGES
from ringmatch.scoring.walls.reader import Reader


def fit_map(examples: list[Labelled], reader: Reader) -> Trust:
    """Each photo is tried with its heading given, and with it searched."""
    cue, trials = RingsCue("map", reader, None), list[Trial]()
    for index, example in enumerate(track(examples, "Scoring maps")):
        right, other = _both_ways(example, example, cue), wrong_region(examples, index)
        wrong = [None, None] if other is None else _both_ways(example, examples[other], cue)
        trials += map(Trial, right, wrong, strict=True)
    return fit_weights(trials, examples[0]).trust


def _both_ways(example: Labelled, other: Labelled, cue: RingsCue) -> list[Evidence]:
    scene = sought_in(example, other)
    grid, given_deg = Grid.covering(scene.box, CELL_M), torch.tensor([example.truth.heading_deg])
    ways = given_deg, torch.arange(0, 360, STAGES[0].step_deg)
    return [evidence(example, scene, cue, Poses(grid, headings_deg), []) for headings_deg in ways]
