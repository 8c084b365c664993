"""From a belief to a fix, for a single photo, a chat turn and a fused frame alike."""

import math
from collections.abc import Iterator

from ringmatch.data.describe import position_text
from ringmatch.data.records import Candidate, Fix, Pose, Reason, Status, Truth
from ringmatch.geo.frames import turn_deg
from ringmatch.scoring.bands import is_wide
from ringmatch.scoring.prior import Slip
from ringmatch.scoring.scene import Scene
from ringmatch.search.belief import HIT_M, Belief

CONFIDENT_PROBABILITY = 0.92
MAX_CONFIDENT_RADIUS_M = 10.0
NO_MATCH_PROBABILITY = 0.7
NOTED_SLIP_PROBABILITY = 0.1
OVERRULED_DEG = 25.0
OVERRULED_GPS_ERRORS = 4.0
STATUSES: dict[Reason, Status] = {"one_place": "confident", "nothing_fits": "no_match"}
SLIPS: dict[Slip, str] = {
    "outside": "outside the area searched, at {position}",
    "heading": "facing {heading_deg:.0f}°, which is not the heading given, at {position}",
    "mirrored": "flipped left to right, at {position}",
}


def conclude(
    scene: Scene,
    belief: Belief,
    candidates: list[Candidate],
    notes: list[str],
    telling: bool = False,
) -> Fix:
    """The first candidate is the answer. The caller adds the time, and how it was reached."""
    best = candidates[0]
    reason = reason_for(best, belief, scene, telling)
    failed = [
        f"{part} failed ({cause}), and the search went on without it"
        for part, cause in scene.failures.items()
    ]
    return Fix(
        **scene.coordinates(best.east_m, best.north_m),
        heading_deg=best.heading_deg,
        radius_m=belief.radius_m(best),
        status=STATUSES.get(reason, "ambiguous"),
        reason=reason,
        seconds=0,
        candidates=candidates,
        notes=[*scene.notes, *notes, *failed],
        failures=dict(scene.failures),
    )


def candidate_at(
    pose: Pose, scene: Scene, found: Belief, weighed: Belief | None = None
) -> Candidate:
    """Its score is by the search alone, and its probability with any verdict."""
    return Candidate(
        **pose.model_dump(include=set(Pose.model_fields)),
        **scene.coordinates(pose.east_m, pose.north_m),
        score=found.score_near(pose),
        probability=(weighed or found).probability_near(pose),
    )


def reason_for(pose: Pose, belief: Belief, scene: Scene, telling: bool = False) -> Reason:
    """What makes a pose sure, or else the greatest doubt about it.

    A panorama is `telling`, and so is a whole track: that nothing fits it means something.
    """
    right, near = belief.probability_right(pose), belief.probability_near(pose)
    if right >= CONFIDENT_PROBABILITY and belief.radius_m(pose) <= MAX_CONFIDENT_RADIUS_M:
        if not scene.box.contains(pose.east_m, pose.north_m):
            return "slip"
        return "edge" if scene.near_the_edge(pose.east_m, pose.north_m) else "one_place"
    telling |= is_wide(scene.photo)  # narrower photos often match nothing where they were taken
    if telling and belief.null_probability >= NO_MATCH_PROBABILITY:
        return "nothing_fits"
    doubts: dict[Reason, float] = {
        "little_evidence": belief.null_probability,
        "other_places": float(belief.probabilities.sum()) - near,
        "other_headings": near - right,
        "slip": sum(map(belief.slip_probability, belief.slips)),
    }
    return max(doubts, key=doubts.__getitem__)


def notes_on(pose: Pose, belief: Belief, scene: Scene) -> Iterator[str]:
    """Where the evidence goes against what was stated or tagged."""
    for slip, slipped in belief.slips.items():
        probability = belief.slip_probability(slip)
        if probability >= NOTED_SLIP_PROBABILITY:
            [best] = slipped.modes(1)
            yield _slip_note(slip, best, scene, better=probability > belief.probability_right(pose))
    prior = belief.prior
    tagged_deg = prior.tagged_heading_deg
    if tagged_deg is not None and abs(turn_deg(tagged_deg, pose.heading_deg)) > OVERRULED_DEG:
        yield f"the evidence overruled the photo's heading tag of {tagged_deg:.0f}°"
    if prior.near_m and prior.gps_error_m:
        moved_m = math.dist(prior.near_m, (pose.east_m, pose.north_m))
        if moved_m > max(OVERRULED_GPS_ERRORS * prior.gps_error_m, HIT_M):
            yield f"the evidence overruled the GPS position, which is {moved_m:.0f} m away"


def _slip_note(slip: Slip, pose: Pose, scene: Scene, better: bool) -> str:
    position = position_text(Truth(**scene.coordinates(pose.east_m, pose.north_m)))
    how = SLIPS[slip].format(position=position, heading_deg=pose.heading_deg)
    return f"the photo {'fits better' if better else 'may also fit'} {how}"
