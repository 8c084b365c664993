"""A trained matcher on held-out photos, beside the GPS that they came with."""

from pathlib import Path

import torch

from ringmatch.data.records import Truth
from ringmatch.data.settings import Settings
from ringmatch.errors import InputError
from ringmatch.evals.locate.scores import Answer, CaseScore, Scorer
from ringmatch.evals.locate.summary import summarise
from ringmatch.finetune.matcher.data import Example, Examples
from ringmatch.geo.frames import Grid
from ringmatch.progress import track
from ringmatch.scoring.cues import LAST_LEVEL, NamedCue, Poses
from ringmatch.scoring.cues.choice import make_cues
from ringmatch.scoring.cues.rings import RingsCue
from ringmatch.scoring.scene import open_scene
from ringmatch.scoring.scorer import STAGES
from ringmatch.scoring.volume import PoseVolume

SEARCH_RADIUS_M = 32.0
# The keys that `train matcher` prints, and those of the same figures in `eval locate`.
POSITION_KEYS = {"median_m": "median_m"} | {f"within_{m}_m": f"recall_{m}m" for m in (1, 3, 5)}
HEADING_KEYS = {"median_deg": "median_heading_deg", "within_5_deg": "heading_recall_5deg"}


def with_truth(name: str, found: Examples) -> list[Example]:
    """All of them, since dropping any would flatter the score."""
    truths = [example.case.truth for example in found.usable]
    if found.skipped or any(truth.lat is None or truth.lon is None for truth in truths):
        raise InputError(f"{name}: {found.summary()}. All need GPS, true_lat and true_lon.")
    return found.usable


def score_matcher(folder: Path, examples: list[Example]) -> dict[str, float]:
    cues = {cue.name: cue for cue in make_cues(Settings(cues=(folder,)))}
    cue = cues.get("matcher") or cues[RingsCue.NAMES[examples[0].region.against]]
    gps = summarise([_score(each, _gps(each)) for each in examples]).figures
    scores = [_score(each, _best_pose(cue, each)) for each in track(examples, "Scoring")]
    found = summarise(scores).figures
    figures = {"count": len(examples)}
    figures |= {f"gps_{key}": gps[name] for key, name in POSITION_KEYS.items()}
    figures |= {key: found[name] for key, name in (POSITION_KEYS | HEADING_KEYS).items()}
    return {key: round(value, 3) for key, value in figures.items() if value is not None}


def _gps(example: Example) -> Truth:
    lat, lon = example.region.frame.to_lat_lon(example.fix.east_m, example.fix.north_m)
    return Truth(lat=lat, lon=lon)


def _best_pose(cue: NamedCue, example: Example) -> Truth:
    """At any heading, anywhere in a square about the photo's GPS fix."""
    scene = open_scene(example.case.query.model_copy(update={"search_radius_m": SEARCH_RADIUS_M}))
    grid = Grid.covering(scene.box, STAGES[-1].cell_m)
    headings_deg = torch.arange(0, 360, STAGES[-1].step_deg)
    scores = cue.score(scene, Poses(grid, headings_deg, LAST_LEVEL)).nan_to_num(-torch.inf)
    pose, _ = PoseVolume(scores, headings_deg, grid).peak()
    return Truth(**scene.coordinates(pose.east_m, pose.north_m), heading_deg=pose.heading_deg)


def _score(example: Example, pose: Truth) -> CaseScore:
    return Scorer("test", example.case).score("predictions", Answer(pose=pose))
