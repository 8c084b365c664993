"""A search in words and pictures: its steps, and the tools that only look at it."""

import math
from collections.abc import Callable

import numpy as np
from PIL import ImageDraw

from ringmatch.agent.chat.replies import Picture, Reply
from ringmatch.agent.localizer import OnStep
from ringmatch.agent.locate_graph import State
from ringmatch.agent.search import Search
from ringmatch.data.evidence import PATCH_SIDE_M
from ringmatch.data.records import Branch, Candidate, Pose
from ringmatch.errors import InputError
from ringmatch.geo.frames import Box, Grid
from ringmatch.tools.belief import HIT_M, Belief
from ringmatch.tools.describe import position_text, verdict_text
from ringmatch.tools.plots import crop_picture, heat_map
from ringmatch.tools.ring_plot import radial_scale_m, ring_plot
from ringmatch.tools.zoom import crop_of

VIEW_PX = 768
CROP_PX = 256
CROPS_SHOWN = 4
CLAIM_RADIUS_M = 4.0
CLAIM_COLOUR = "#ffe14d"
POSSIBLE_PROBABILITY = 0.05
CUES = {
    "ground": "ground in the photo",
    "surroundings": "walls and trees",
    "overhead": "street from above",
    "close_up": "ground close by",
    "markings": "road markings",
    "map": "building outlines",
}


def view(
    search: Search, belief: Belief, candidates: list[Candidate], box: Box | None = None
) -> Picture:
    grid = Grid.fitting(box or search.scene.box, VIEW_PX)
    image = heat_map(search.scene, belief, candidates, box, VIEW_PX)
    return Picture(f"Heat map, {grid.box.width_m:.0f} m wide, north up", image, grid.box)


def narrator(tell: Callable[[Reply], None]) -> OnStep:
    """Tells of a search's steps as they happen."""
    tree: list[Branch] = []

    def on_step(node: str, update: State, search: Search) -> None:
        tree.extend(level := update.get("tree", []))
        if node == "sample" and search.dense and tree[-1].level == 0:
            first = view(search, search.sampler.belief(tree), [])
            tell(Reply("Scored the whole region", (first,), kind="step"))
        elif node == "zoom" and (kept := [branch for branch in level if branch.kept]):
            text = f"Zoomed to {kept[0].side_m:.0f} m: kept {len(kept)} of {len(level)} crops"
            tell(
                Reply(text, tuple(_crop(search, each) for each in kept[:CROPS_SHOWN]), kind="step")
            )
        elif node == "rings":
            tell(Reply("Asking the verifier", kind="step"))

    return on_step


def _crop(search: Search, branch: Branch) -> Picture:
    box = crop_of(branch, search.scene.box)
    return Picture(f"{branch.votes} votes", crop_picture(search.scene, box, branch, CROP_PX))


def label(search: Search, pose: Pose) -> str:
    """A candidate's number, or else the position."""
    for number, candidate in enumerate(search.fix.candidates, 1):
        if apart_m(pose, candidate) < 0.01:
            return f"Candidate {number}"
    return _position(search, pose)


def _position(search: Search, pose: Pose) -> str:
    return position_text(
        pose if isinstance(pose, Candidate) else search.candidate(pose, search.found)
    )


def apart_m(one: Pose, other: Pose) -> float:
    return math.hypot(one.east_m - other.east_m, one.north_m - other.north_m)


def sample(search: Search, count: int) -> Reply:
    belief, candidates = search.belief, search.fix.candidates
    weights = np.exp(belief.scores - belief.scores.max())
    rng = np.random.default_rng(search.settings.seed)
    drawn_m = rng.choice(belief.poses[:, :2], count, p=weights / weights.sum())
    picture = view(search, belief, candidates)
    draw = ImageDraw.Draw(picture.image)
    for centre in zip(*Grid.fitting(search.scene.box, VIEW_PX).to_cells(*drawn_m.T), strict=True):
        draw.circle(centre, 1.2, "black")
    lines = [f"{count} samples of where the camera may be, drawn as dots."]
    for number, each in enumerate(candidates, 1):
        near = (np.hypot(*(drawn_m - (each.east_m, each.north_m)).T) < HIT_M).sum()
        lines.append(f"{_listed(number, each)}, {near} of the samples")
    lines.append(f"That the photo is from none of this region: {_share(belief.null_probability)}.")
    return Reply("\n".join(lines), (picture,))


def zoom(search: Search, pose: Pose, side_m: float) -> Reply:
    box, candidates = (
        search.scene.box.crop(pose.east_m, pose.north_m, side_m),
        search.fix.candidates,
    )
    lines = [f"{label(search, pose)}, in a view {box.side_m:.0f} m wide."] + [
        _listed(number, each)
        for number, each in enumerate(candidates, 1)
        if box.contains(each.east_m, each.north_m)
    ]
    plain = Picture("The same view, untinted", crop_picture(search.scene, box, pose, 2 * CROP_PX))
    return Reply("\n".join(lines), (view(search, search.belief, candidates, box), plain))


def rings(search: Search, poses: list[Pose]) -> Reply:
    ground = search.rings.ground
    above = [search.rings.at(pose.east_m, pose.north_m) for pose in poses]
    scale_m = radial_scale_m([ground, *above])
    lines, pictures = ["Distance to the first surface on each bearing: photo against place."], []
    for pose, ring in zip(poses, above, strict=True):
        turned, name = ground.turned(pose.heading_deg), label(search, pose)
        lines.append(f"{name}: ring correlation {turned.correlation(ring):.2f}")
        pictures.append(Picture(name, ring_plot(turned, ring, scale_m)))
    return Reply("\n".join(lines), tuple(pictures))


def compare(search: Search, number: int) -> Reply:
    best, rival = search.fix.candidates[0], search.fix.candidates[number - 1]
    lead = best.score - rival.score
    lines = [
        _listed(1, best),
        f"{_listed(number, rival)}, {apart_m(best, rival):.0f} m away",
        f"The search {'favours' if lead > 0 else 'does not favour'} candidate 1: {lead:+.1f} nats.",
    ]
    if search.dense:
        ours, theirs = best.evidence, search.scorer.explain(rival)[0]
        lines.append(f"{'Cue, in nats':<22}{1:>6}{number:>6}")
        for cue in sorted(ours, key=lambda cue: theirs[cue] - ours[cue]):
            lines.append(f"{CUES.get(cue, cue):<22}{ours[cue]:>6.1f}{theirs[cue]:>6.1f}")
    if verdict := verdict_text(search.fix):
        lines.append(f"The verifier {verdict}.")
    return Reply("\n".join(lines), (_patch(search, best), _patch(search, rival)))


def check_position(search: Search, claimed: Pose) -> tuple[Reply, Pose]:
    """Also gives the pose that fits best there."""
    fix, where = search.fix, _position(search, claimed)
    peak: Candidate | None = search.candidate(claimed, search.found)
    if search.dense:  # a model's votes are on another scale than a closer look's scores
        peak = search.peak_near(claimed.east_m, claimed.north_m, CLAIM_RADIUS_M)
    if peak is None:
        raise InputError(f"{where}: there is no imagery there to compare the photo with")
    best, away_m = fix.candidates[0], apart_m(claimed, fix.candidates[0])
    if fix.status == "no_match" and peak.probability < 0.5:
        answer = "Cannot tell, since nothing in this region fits the photo well"
    elif away_m < HIT_M:
        answer = "Yes, that is the best place" + " so far" * (fix.status != "confident")
    elif peak.probability > 0.5:
        answer = "Yes, on a closer look that fits better than the search's own answer"
    else:
        answer = "Possibly" if peak.probability >= POSSIBLE_PROBABILITY else "Unlikely"
    lines = [
        f"{answer}. {where} is {away_m:.0f} m from candidate 1.",
        f"Best fit there: {position_text(peak)}, facing {peak.heading_deg:.0f}°, "
        f"probability {_share(peak.probability)} by the search alone.",
    ]
    marked = view(search, search.belief, fix.candidates)
    centre = Grid.fitting(search.scene.box, VIEW_PX).to_cells(claimed.east_m, claimed.north_m)
    for colour, radius, width in ("black", 20, 7), (CLAIM_COLOUR, 18, 3):
        ImageDraw.Draw(marked.image).circle(centre, radius, outline=colour, width=width)
    patches = [_patch(search, peak)] + [_patch(search, best)] * (away_m >= HIT_M)
    return Reply("\n".join(lines), (marked, *patches)), peak


def _patch(search: Search, pose: Pose) -> Picture:
    box = Box.about(pose.east_m, pose.north_m, PATCH_SIDE_M / 2)
    return Picture(label(search, pose), crop_picture(search.scene, box, pose, 400))


def _listed(number: int, candidate: Candidate) -> str:
    return f"Candidate {number}: {position_text(candidate)} ({_share(candidate.probability)})"


def _share(probability: float) -> str:
    return "under 1%" if probability < 0.01 else f"{min(probability, 0.99):.0%}"
